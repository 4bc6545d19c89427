// Inputs are .cim files less their checksum, which is repaired here along with the size.

#include <algorithm>
#include <cstdint>
#include <string>

#include "exercise.h"
#include "machine/format/program.h"
#include "mutate.h"
#include "support/error.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

constexpr size_t kHeaderBytes = 20, kChecksumBytes = 4;

cimc::Program load(const uint8_t* data, size_t size) {
  std::string bytes(data, data + size);
  if (size >= kHeaderBytes) cimc::seal_program(bytes);
  return cimc::decode_program(bytes, "fuzz");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    cimc::exercise(load(data, size));
  } catch (const cimc::Error&) {
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  if (seed % 3 == 0) return LLVMFuzzerMutate(data, size, max_size);
  try {
    cimc::Program program = load(data, size);
    cimc::mutate(program, seed);
    const std::string bytes = cimc::encode_program(program);
    size = std::min(bytes.size() - kChecksumBytes, max_size);
    std::copy_n(bytes.begin(), size, data);
    return size;
  } catch (const cimc::Error&) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
}
