#include "support/data/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "support/range.h"

namespace cimc::inline support {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeaderBytes = 1 << 16, kMaxRank = 64;
constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"f2", DType::kFloat16}, {"f4", DType::kFloat32}, {"f8", DType::kFloat64},
    {"i1", DType::kInt8},    {"i2", DType::kInt16},   {"i4", DType::kInt32},
    {"i8", DType::kInt64},   {"u1", DType::kUint8},   {"u2", DType::kUint16},
    {"u4", DType::kUint32},  {"u8", DType::kUint64},  {"b1", DType::kBool}};

int64_t row_bytes(const TensorInfo& info) {
  const Shape row(info.shape.begin() + (info.shape.empty() ? 0 : 1), info.shape.end());
  return element_count(row) * byte_size(info.type);
}

class TensorReader final : public ArrayReader {
 public:
  TensorReader(std::string name, std::shared_ptr<const Tensor> tensor)
      : info_{std::move(name), tensor->type, tensor->shape}, tensor_(std::move(tensor)) {}

  const TensorInfo& info() const override { return info_; }

  void read(int64_t rows, std::vector<std::byte>& bytes) override {
    const int64_t size = rows * row_bytes(info_);
    bytes.append_range(std::span(tensor_->bytes).subspan(std::exchange(at_, at_ + size), size));
  }

 private:
  TensorInfo info_;
  std::shared_ptr<const Tensor> tensor_;
  int64_t at_ = 0;
};

class NpyReader final : public ArrayReader {
 public:
  NpyReader(std::function<ByteStream()> open, int64_t size, std::string name, std::string where,
            int64_t window_bytes)
      : open_(std::move(open)), where_(std::move(where)), window_bytes_(window_bytes) {
    info_.name = std::move(name);
    parse(start());
    int64_t bytes = byte_size(info_.type);
    for (const int64_t dim : info_.shape) {
      if (__builtin_mul_overflow(bytes, std::max<int64_t>(dim, 1), &bytes)) damaged("is too large");
    }
    if (rows() * row_bytes(info_) > size - header_bytes_) damaged("is cut short");
  }

  const TensorInfo& info() const override { return info_; }

  void read(int64_t rows, std::vector<std::byte>& bytes) override {
    const int64_t size = rows * row_bytes(info_);
    if (size > kMaxReadBytes) {
      throw Error(where_, fmt::format("has {} bytes in a sample, over the limit of 2 GiB", size),
                  "use smaller samples");
    }
    if (size == 0) return;
    bytes.resize(bytes.size() + size);
    const std::span<std::byte> out = std::span(bytes).last(size);
    if (fortran_) {
      if (next_ + rows > window_rows_.end) load_window(rows);
      std::memcpy(out.data(), &window_[(next_ - window_rows_.begin) * row_bytes(info_)], size);
    } else {
      fill(out);
    }
    next_ += rows;
    // Reading past the end is what makes an archive check its checksum.
    if (std::byte extra[1]; next_ == this->rows()) stream_(extra);
    for (int64_t at = 0, width = byte_size(info_.type); big_endian_ && at < size; at += width) {
      std::ranges::reverse(out.subspan(at, width));
    }
  }

 private:
  [[noreturn]] void damaged(std::string_view cause) const {
    throw Error(where_, cause, "save the array again with numpy.save or numpy.savez");
  }

  void fill(std::span<std::byte> bytes) {
    if (!bytes.empty() && stream_(bytes) != bytes.size()) damaged("is cut short");
  }

  /// Opens the stream, and reads it up to the first element. Returns the header's dictionary.
  std::string start() {
    stream_ = open_();
    std::string lead(kMagic.size() + 2, '\0');
    stream_(std::as_writable_bytes(std::span(lead)));
    const char version = lead[kMagic.size()];
    if (!lead.starts_with(kMagic) || version < 1 || version > 3) damaged("is not a NumPy array");
    uint32_t length = 0;
    const size_t length_bytes = version == 1 ? 2 : 4;
    fill(std::as_writable_bytes(std::span(&length, 1)).first(length_bytes));
    if (length > kMaxHeaderBytes) damaged("has a damaged header");
    std::string header(length, '\0');
    fill(std::as_writable_bytes(std::span(header)));
    header_bytes_ = static_cast<int64_t>(lead.size() + length_bytes + length);
    return header;
  }

  /// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
  void parse(std::string header) {
    std::erase(header, ' ');
    std::ranges::replace(header, '"', '\'');
    const auto value = [&](std::string_view key, std::string_view ends) {
      const size_t at = header.find(key);
      const size_t end = at == header.npos ? at : header.find_first_of(ends, at + key.size());
      if (end == header.npos) damaged("has a damaged header");
      return std::string_view(header).substr(0, end).substr(at + key.size());
    };
    const std::string_view descr = value("'descr':", ",}");
    const auto* code = std::ranges::find_if(kTypeCodes, [&](const auto& entry) {
      return descr.size() == 5 && descr.substr(2, 2) == entry.first;
    });
    if (code == std::end(kTypeCodes)) {
      throw Error(where_, fmt::format("has the type {}, which is not plain numbers", descr),
                  "save it as one float32 array");
    }
    info_.type = code->second;
    big_endian_ = descr[1] == '>';
    for (std::string_view dims = value("'shape':(", ")"); !dims.empty();) {
      int64_t dim = -1;
      std::from_chars(dims.data(), dims.data() + dims.size(), dim);
      if (dim < 0 || info_.shape.size() == kMaxRank) damaged("has a damaged header");
      info_.shape.push_back(dim);
      dims.remove_prefix(std::min(dims.find(','), dims.size() - 1) + 1);
    }
    fortran_ = value("'fortran_order':", ",}") == "True" && info_.shape.size() > 1;
  }

  /// In Fortran order the first axis runs fastest, so each row is spread over the whole array.
  void load_window(int64_t least_rows) {
    const int64_t row = row_bytes(info_), width = byte_size(info_.type);
    window_rows_ = {next_, std::min(rows(), next_ + std::max(least_rows, window_bytes_ / row))};
    window_.resize(window_rows_.size() * row);
    if (next_ > 0) start();
    std::vector<std::byte> chunk(std::min<int64_t>(rows() * row, 1 << 20));
    Shape index(info_.shape.size()), strides(info_.shape.size(), width);
    for (size_t axis = strides.size() - 1; axis > 0; --axis) {
      strides[axis - 1] = strides[axis] * info_.shape[axis];
    }
    int64_t offset = -window_rows_.begin * row;
    for (int64_t left = rows() * row; left > 0; left -= std::ssize(chunk)) {
      chunk.resize(std::min(left, std::ssize(chunk)));
      fill(chunk);
      for (size_t at = 0; at < chunk.size(); at += width) {
        if (window_rows_.contains(index[0])) std::memcpy(&window_[offset], &chunk[at], width);
        for (size_t axis = 0; axis < index.size(); ++axis) {
          offset += strides[axis];
          if (++index[axis] < info_.shape[axis]) break;
          offset -= std::exchange(index[axis], 0) * strides[axis];
        }
      }
    }
  }

  std::function<ByteStream()> open_;
  ByteStream stream_;
  std::string where_;
  TensorInfo info_;
  bool fortran_ = false, big_endian_ = false;
  int64_t header_bytes_ = 0, next_ = 0, window_bytes_;
  Range window_rows_;
  std::vector<std::byte> window_;
};

}  // namespace

Tensor ArrayReader::read_all() {
  Tensor tensor{.type = info().type, .shape = info().shape};
  read(rows(), tensor.bytes);
  return tensor;
}

std::unique_ptr<ArrayReader> tensor_reader(std::string name, std::shared_ptr<const Tensor> tensor) {
  return std::make_unique<TensorReader>(std::move(name), std::move(tensor));
}

std::unique_ptr<ArrayReader> npy_reader(std::function<ByteStream()> open, int64_t size,
                                        std::string name, std::string where, int64_t window_bytes) {
  return std::make_unique<NpyReader>(std::move(open), size, std::move(name), std::move(where),
                                     window_bytes);
}

std::unique_ptr<ArrayReader> open_npy(const std::filesystem::path& path) {
  const std::shared_ptr<std::FILE> file = open_input(path);
  const auto open = [file]() -> ByteStream {
    std::rewind(file.get());
    return [file](std::span<std::byte> out) {
      return std::fread(out.data(), 1, out.size(), file.get());
    };
  };
  fseeko(file.get(), 0, SEEK_END);
  const int64_t size = ftello(file.get());
  if (size < 0) throw Error(path.string(), "is not a regular file", "save the array to a file");
  return npy_reader(open, size, path.stem(), path.string());
}

std::string npy_header(DType type, const Shape& shape) {
  const auto* code = std::ranges::find(kTypeCodes, type, [](const auto& c) { return c.second; });
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 byte_size(type) == 1 ? '|' : '<', code->first,
                                 fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  constexpr int64_t kLead = kMagic.size() + 4, kAlignment = 64;
  text.resize(round_up(kLead + std::ssize(text) + 1, kAlignment) - kLead, ' ');
  text.back() = '\n';
  const char version_and_length[] = {1, 0, static_cast<char>(text.size() & 0xFF),
                                     static_cast<char>(text.size() >> 8)};
  return std::string(kMagic).append(version_and_length, 4) + text;
}

}  // namespace cimc::inline support
