#pragma once

// What all kernels share. Include it before any header of Highway.

#include <cstdint>
#include <vector>

// Each target costs build time, so we keep one for each kind of dot product: SSE2, AVX2 and
// AVX-512 with VNNI; Neon without and with its dot products.
#define HWY_DISABLED_TARGETS                                                                 \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_NEON | \
   HWY_ALL_SVE)

namespace cimc::inline runtime {

/// The Highway targets that the kernels are built for and that this CPU can run, best first.
std::vector<int64_t> kernel_targets();

/// The best of them is used, unless the environment variable CIMC_SIMD names another.
void choose_kernel_target();

/// The most 32-bit lanes in a vector of any target.
inline constexpr int64_t kMaxLanes = 16;

/// Kernels work in whole vectors. They may read this many elements past the end of any buffer, and
/// write as many where their comments say so.
inline constexpr int64_t kSlack = 4 * kMaxLanes;

/// Grows a scratch buffer to hold `count` elements and the slack.
template <class T>
T* room_for(std::vector<T>& buffer, int64_t count) {
  if (std::ssize(buffer) < count + kSlack) buffer.resize(count + kSlack);
  return buffer.data();
}

}  // namespace cimc::inline runtime
