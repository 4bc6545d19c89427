#include "support/data/npz.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace cimc::inline support {
namespace {

constexpr std::string_view kSuffix = ".npy";

[[noreturn]] void unreadable(std::string_view where, zip_error_t* error) {
  throw Error(where, fmt::format("is not a readable .npz ({})", zip_error_strerror(error)),
              "save it again with numpy.savez");
}

ByteStream open_member(const std::shared_ptr<zip_t>& archive, int64_t index,
                       const std::string& where) {
  zip_file_t* opened = zip_fopen_index(archive.get(), index, 0);
  if (opened == nullptr) unreadable(where, zip_get_error(archive.get()));
  const std::shared_ptr<zip_file_t> member(opened, [archive](zip_file_t* m) { zip_fclose(m); });
  return [member, where](std::span<std::byte> out) -> size_t {
    const zip_int64_t count = zip_fread(member.get(), out.data(), out.size());
    if (count < 0) unreadable(where, zip_file_get_error(member.get()));
    return count;
  };
}

/// An .npy in the making: its header, then a stretch of a spool.
struct Member {
  std::string name, header;
  std::FILE* spool = nullptr;
  int64_t offset = 0, data_bytes = 0;
  int64_t at = 0;

  int64_t size() const { return std::ssize(header) + data_bytes; }

  /// Returns the count, which is 0 at the end, or -1 if the spool fails.
  int64_t read(char* out, int64_t room) {
    int64_t count = std::min(room, size() - at);
    if (at < std::ssize(header)) {
      count = static_cast<int64_t>(header.copy(out, count, at));
      if (fseeko(spool, offset, SEEK_SET) != 0) return -1;
    } else if (std::cmp_not_equal(std::fread(out, 1, count, spool), count)) {
      return -1;
    }
    at += count;
    return count;
  }
};

/// libzip's view of a Member.
zip_int64_t serve_member(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
  Member& member = *static_cast<Member*>(state);
  switch (command) {
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_READABLE;
    case ZIP_SOURCE_READ:
      return member.read(static_cast<char*>(data), static_cast<int64_t>(length));
    case ZIP_SOURCE_STAT:
      *static_cast<zip_stat_t*>(data) = {.valid = ZIP_STAT_SIZE,
                                         .size = static_cast<zip_uint64_t>(member.size())};
      return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
      std::ranges::copy(std::array{ZIP_ER_READ, errno}, static_cast<int*>(data));
      return 2 * sizeof(int);
    default:
      return 0;
  }
}

struct Sink {
  OutputFile& file;
  std::exception_ptr failure;  // It cannot pass through libzip's C frames.
};

/// libzip's view of an OutputFile: an empty archive that it may replace.
zip_int64_t serve_sink(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
  Sink& sink = *static_cast<Sink*>(state);
  try {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT:
        *static_cast<zip_stat_t*>(data) = {.valid = ZIP_STAT_SIZE};
        return sizeof(zip_stat_t);
      case ZIP_SOURCE_WRITE:
        sink.file.write({static_cast<const char*>(data), length});
        return static_cast<zip_int64_t>(length);
      case ZIP_SOURCE_SEEK_WRITE: {
        const auto& to = *static_cast<zip_source_args_seek_t*>(data);
        sink.file.seek(to.offset, to.whence);
        return 0;
      }
      case ZIP_SOURCE_TELL_WRITE:
        return sink.file.position();
      case ZIP_SOURCE_ERROR:
        std::ranges::copy(std::array{ZIP_ER_WRITE, errno}, static_cast<int*>(data));
        return 2 * sizeof(int);
      default:
        return 0;
    }
  } catch (const Error&) {
    sink.failure = std::current_exception();
    return -1;
  }
}

void write_npz(OutputFile& file, std::vector<Member>& members) {
  Sink sink{file};
  zip_source_t* target = zip_source_function_create(serve_sink, &sink, nullptr);
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open_from_source(target, ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  ensure(archive != nullptr, "libzip cannot start an archive");
  for (Member& member : members) {
    zip_source_t* source = zip_source_function(archive.get(), serve_member, &member);
    const std::string name = printable(member.name).append(kSuffix);
    const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) {
      zip_source_free(source);
      throw Error(file.path().string(),
                  fmt::format("cannot hold '{}' ({})", member.name, zip_strerror(archive.get())),
                  "rename that tensor");
    }
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
    constexpr zip_uint16_t kFirstDay = 1 << 5 | 1;  // Equal arrays then make equal files.
    zip_file_set_dostime(archive.get(), index, 0, kFirstDay, 0);
  }
  if (zip_close(archive.get()) == 0) {
    std::ignore = archive.release();
    return;
  }
  if (sink.failure) std::rethrow_exception(sink.failure);
  file.fail();
}

void write_npy(OutputFile& file, std::vector<Member>& members) {
  if (members.size() != 1) {
    throw Error(file.path().string(), fmt::format("cannot hold {} arrays", members.size()),
                "name an .npz instead");
  }
  std::string buffer(1 << 20, '\0');
  while (const int64_t count = members[0].read(buffer.data(), std::ssize(buffer))) {
    if (count < 0) file.fail();
    file.write(std::string_view(buffer).substr(0, count));
  }
}

}  // namespace

ArrayFile open_npz(const std::filesystem::path& path) {
  File file = open_input(path);
  zip_error_t error{};
  zip_source_t* source = zip_source_filep_create(file.get(), 0, ZIP_LENGTH_TO_END, &error);
  if (source == nullptr) unreadable(path.string(), &error);
  std::ignore = file.release();
  zip_t* opened = zip_open_from_source(source, ZIP_RDONLY, &error);
  if (opened == nullptr) {
    zip_source_free(source);
    unreadable(path.string(), &error);
  }
  const std::shared_ptr<zip_t> archive(opened, zip_discard);
  ArrayFile arrays;
  for (int64_t i = 0; i < zip_get_num_entries(opened, 0); ++i) {
    zip_stat_t member{};
    if (zip_stat_index(opened, i, 0, &member) != 0)
      unreadable(path.string(), zip_get_error(opened));
    std::string name = member.name;
    if (!name.ends_with(kSuffix)) continue;
    name.resize(name.size() - kSuffix.size());
    const std::string where = fmt::format("{}, array '{}'", path.string(), name);
    const auto size = static_cast<int64_t>(std::min<zip_uint64_t>(member.size, INT64_MAX));
    arrays[name] = [=] {
      return npy_reader([=] { return open_member(archive, i, where); }, size, name, where);
    };
  }
  return arrays;
}

struct ArrayWriter::Spool {
  struct Run {
    Shape shape;
    int64_t count = 0;
  };
  std::string name;
  DType type;
  File file;
  std::vector<Run> runs;

  /// The shape of all tensors joined, if they can be.
  std::optional<Shape> joined() const {
    Shape whole;
    for (const Run& run : runs) {
      Shape part = run.shape.empty() ? Shape{1} : run.shape;
      const int64_t rows = part[0] * run.count + (whole.empty() ? 0 : whole[0]);
      part[0] = rows;
      if (!whole.empty() && (whole[0] = rows, whole != part)) return std::nullopt;
      whole = part;
    }
    return whole;
  }

  void add_members(std::vector<Member>& members) const {
    int64_t offset = 0, index = 0;
    const auto add = [&](std::string key, const Shape& shape) {
      const int64_t bytes = element_count(shape) * byte_size(type);
      members.push_back({std::move(key), npy_header(type, shape), file.get(), offset, bytes});
      offset += bytes;
    };
    if (const auto whole = joined()) return add(name, *whole);
    for (const Run& run : runs) {
      for (int64_t i = 0; i < run.count; ++i) add(fmt::format("{}/{}", name, index++), run.shape);
    }
  }
};

ArrayWriter::ArrayWriter(OutputFile& file) : file_(file) {}
ArrayWriter::~ArrayWriter() = default;

void ArrayWriter::append(const std::string& name, const Tensor& tensor) {
  auto spool = std::ranges::find(spools_, name, &Spool::name);
  if (spool == spools_.end()) spool = spools_.insert(spool, {name, tensor.type, file_.scratch()});
  if (spool->runs.empty() || spool->runs.back().shape != tensor.shape) {
    spool->runs.push_back({tensor.shape});
  }
  ++spool->runs.back().count;
  const size_t size = tensor.bytes.size();
  if (size > 0 && std::fwrite(tensor.bytes.data(), 1, size, spool->file.get()) != size)
    file_.fail();
}

void ArrayWriter::finish() {
  std::vector<Member> members;
  for (const Spool& spool : spools_) {
    if (std::fflush(spool.file.get()) != 0) file_.fail();
    spool.add_members(members);
  }
  extension_of(file_.path()) == kSuffix ? write_npy(file_, members) : write_npz(file_, members);
  spools_.clear();
}

}  // namespace cimc::inline support
