#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace cimc::inline support {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

File open_input(const std::filesystem::path& path);
std::string read_file(const std::filesystem::path& path);

/// A regular file's bytes, without a copy.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

/// The extension in lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);

/// A file that is written whole or not at all. The bytes go to a hidden file beside it, which takes
/// its name on `commit` and is removed otherwise. A device or a pipe is written in place.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  const std::filesystem::path& path() const { return path_; }
  void write(std::string_view bytes);
  void seek(int64_t offset, int whence);
  int64_t position() const;

  /// Room on the same disk, which has no name and so vanishes when it is closed.
  File scratch() const;

  /// Writes out what is buffered. Close all of a command's files before committing any, so that a
  /// full disk replaces none of them.
  void close();
  void commit();

  /// Throws the Error that `errno` stands for.
  [[noreturn]] void fail() const;

 private:
  std::filesystem::path path_, destination_;
  std::string temporary_;  // Empty if the file is written in place, or committed.
  File file_;
};

void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Makes the signals that end a process first remove the files that it has not committed.
void remove_unfinished_files_on_signals();

}  // namespace cimc::inline support
