#pragma once

// Counter-based noise: each draw is a hash of what it is for, so no order of work can change it.

#include <cstdint>
#include <initializer_list>

namespace cimc::inline runtime {

enum class NoiseSource : uint8_t { kProgramming, kDrift, kRead, kHeldRead, kStuck };

/// Hashes whole numbers into a key, with SplitMix64's finalizer.
template <class... Parts>
constexpr uint64_t noise_key(Parts... parts) {
  uint64_t key = 0;
  for (const uint64_t part : {static_cast<uint64_t>(parts)...}) {
    key = (key ^ part) + 0x9E3779B97F4A7C15;
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9;
    key = (key ^ key >> 27) * 0x94D049BB133111EB;
    key ^= key >> 31;
  }
  return key;
}

/// A draw from [0, 1).
constexpr double uniform(uint64_t key) { return static_cast<double>(key >> 11) * 0x1p-53; }

}  // namespace cimc::inline runtime
