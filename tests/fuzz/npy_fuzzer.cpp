#include <algorithm>
#include <cstdint>

#include "support/data/npy.h"
#include "support/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cimc;
  const auto open = [&]() -> ByteStream {
    return [rest = std::as_bytes(std::span(data, size))](std::span<std::byte> out) mutable {
      const size_t count = std::min(out.size(), rest.size());
      std::copy_n(rest.begin(), count, out.begin());
      rest = rest.subspan(count);
      return count;
    };
  };
  try {
    const auto length = static_cast<int64_t>(size);
    const Tensor whole = npy_reader(open, length, "x", "fuzz")->read_all();
    cast(whole, DType::kFloat32);

    constexpr int64_t kWindowBytes = 64;  // So small that Fortran order takes several passes.
    const auto reader = npy_reader(open, length, "x", "fuzz", kWindowBytes);
    std::vector<std::byte> rows;
    for (int64_t row = 0; row < reader->rows() && !whole.bytes.empty(); ++row)
      reader->read(1, rows);
    ensure(rows == whole.bytes, "reading row by row gives other bytes");
  } catch (const Error&) {
  }
  return 0;
}
