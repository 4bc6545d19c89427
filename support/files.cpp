#include "support/files.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <cerrno>
#include <csignal>
#include <random>
#include <system_error>

#include "support/error.h"

namespace cimc::inline support {
namespace {

namespace fs = std::filesystem;

// A signal handler may take no lock, so the names sit in a fixed table of atomics.
std::array<std::atomic<const char*>, 4096> unfinished;

void replace_unfinished(const char* from, const char* to) {
  for (auto& slot : unfinished) {
    if (const char* expected = from; slot.compare_exchange_strong(expected, to)) return;
  }
}

void remove_unfinished_and_die(int signal) {
  for (const auto& slot : unfinished) {
    if (const char* name = slot.load()) unlink(name);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

std::string last_error() { return std::generic_category().message(errno); }

std::string hidden_name(const fs::path& folder) {
  std::random_device random;
  return folder / fmt::format(".cimc-{:08x}{:08x}.tmp", random(), random());
}

[[noreturn]] void fail_to_read(const fs::path& path) {
  throw Error(path.string(), fmt::format("cannot be read ({})", last_error()),
              "check the path and its permissions");
}

}  // namespace

File open_input(const fs::path& path) {
  File file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail_to_read(path);
  if (fs::is_directory(path)) throw Error(path.string(), "is a folder", "name a file");
  return file;
}

std::string read_file(const fs::path& path) {
  const File file = open_input(path);
  struct stat status{};
  fstat(fileno(file.get()), &status);
  std::string bytes;
  // One byte past the size finds the end in one call. A pipe has no size, and takes more.
  for (size_t room = status.st_size + 1; !std::feof(file.get()); room = 2 * room + 4096) {
    bytes.resize_and_overwrite(room, [&, size = bytes.size()](char* data, size_t) {
      return size + std::fread(data + size, 1, room - size, file.get());
    });
    if (std::ferror(file.get())) fail_to_read(path);
  }
  return bytes;
}

MappedFile::MappedFile(const fs::path& path) {
  const File file = open_input(path);
  if (!fs::is_regular_file(path)) {
    throw Error(path.string(), "is not a regular file", "save it to one first");
  }
  struct stat status{};
  fstat(fileno(file.get()), &status);
  if (status.st_size == 0) return;
  size_ = status.st_size;
  data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
  if (data_ == MAP_FAILED) fail_to_read(path);
}

MappedFile::~MappedFile() {
  if (size_ > 0) munmap(data_, size_);
}

std::string extension_of(const fs::path& path) {
  std::string extension = path.extension();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  return extension;
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)), destination_(path_) {
  struct stat old{};
  const bool exists = stat(path_.c_str(), &old) == 0;
  if ((exists && !S_ISREG(old.st_mode)) || !path_.has_filename()) {
    file_.reset(std::fopen(path_.c_str(), "wbe"));
    if (!file_) fail();
    return;
  }
  if (exists) {
    if (access(path_.c_str(), W_OK) != 0) fail();
    destination_ = fs::canonical(path_);  // A link stays a link.
  }
  temporary_ = hidden_name(destination_.parent_path());
  replace_unfinished(nullptr, temporary_.c_str());
  file_.reset(std::fopen(temporary_.c_str(), "wbxe"));
  if (!file_) {
    replace_unfinished(temporary_.c_str(), nullptr);
    fail();
  }
  if (exists) fchmod(fileno(file_.get()), old.st_mode & ACCESSPERMS);
}

OutputFile::~OutputFile() {
  if (temporary_.empty()) return;
  unlink(temporary_.c_str());
  replace_unfinished(temporary_.c_str(), nullptr);
}

void OutputFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) fail();
}

void OutputFile::seek(int64_t offset, int whence) {
  if (fseeko(file_.get(), offset, whence) != 0) fail();
}

int64_t OutputFile::position() const { return ftello(file_.get()); }

File OutputFile::scratch() const {
  const std::string name =
      hidden_name(temporary_.empty() ? fs::temp_directory_path() : destination_.parent_path());
  replace_unfinished(nullptr, name.c_str());
  File file(std::fopen(name.c_str(), "w+bxe"));
  if (file) unlink(name.c_str());
  replace_unfinished(name.c_str(), nullptr);
  if (!file) fail();
  return file;
}

void OutputFile::close() {
  if (file_ && std::fclose(file_.release()) != 0) fail();
}

void OutputFile::commit() {
  close();
  if (temporary_.empty()) return;
  if (std::rename(temporary_.c_str(), destination_.c_str()) != 0) fail();
  replace_unfinished(temporary_.c_str(), nullptr);
  temporary_.clear();
}

void OutputFile::fail() const {
  const bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
  throw Error(path_.string(), fmt::format("cannot be written ({})", last_error()),
              full ? "free some space, or write elsewhere"
                   : "name a file that you may write, in a folder that exists");
}

void write_file(const fs::path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

void remove_unfinished_files_on_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU, SIGABRT}) {
    // What the caller ignores, as nohup does, stays ignored.
    if (std::signal(signal, remove_unfinished_and_die) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // The write then fails, and is reported as a full disk is.
}

}  // namespace cimc::inline support
