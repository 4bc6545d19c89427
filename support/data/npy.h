#pragma once

// NumPy's .npy format, versions 1 to 3.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "support/tensor.h"

namespace cimc::inline support {

/// An array that is read a few rows of its first axis at a time. A scalar has one row.
class ArrayReader {
 public:
  virtual ~ArrayReader() = default;
  virtual const TensorInfo& info() const = 0;
  /// Appends the next `rows` rows to `bytes`, row-major and little-endian.
  virtual void read(int64_t rows, std::vector<std::byte>& bytes) = 0;

  int64_t rows() const { return info().shape.empty() ? 1 : info().shape[0]; }
  Tensor read_all();
};

/// Reads from memory.
std::unique_ptr<ArrayReader> tensor_reader(std::string name, std::shared_ptr<const Tensor> tensor);

/// Fills its argument with the next bytes, and returns how many there were.
using ByteStream = std::function<size_t(std::span<std::byte>)>;

/// The most bytes that are read at once: one sample, or one list of labels.
inline constexpr int64_t kMaxReadBytes = int64_t{1} << 31;

/// Reads the `size` bytes of an .npy. `open` starts a stream at the first: an array in Fortran
/// order takes a pass for each `window_bytes` of rows. `where` names it in errors.
std::unique_ptr<ArrayReader> npy_reader(std::function<ByteStream()> open, int64_t size,
                                        std::string name, std::string where,
                                        int64_t window_bytes = int64_t{128} << 20);

/// The array is named after the file.
std::unique_ptr<ArrayReader> open_npy(const std::filesystem::path& path);

/// All that precedes the elements.
std::string npy_header(DType type, const Shape& shape);

}  // namespace cimc::inline support
