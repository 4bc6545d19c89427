#pragma once

// What the host's part of a run costs. The chip waits meanwhile.

#include <cstdint>

#include "machine/target/target.h"
#include "support/arithmetic.h"

namespace cimc::inline machine {

struct HostLoad {
  double operations = 0;  // A product and its sum are two.
  double bytes = 0;       // Read and written.
  int64_t crossings = 0;
  bool lower_bound = false;  // Some of the work could not be counted.

  void add(const HostWork& work, double times = 1) {
    operations +=
        times * (2 * static_cast<double>(work.macs) + static_cast<double>(work.operations));
    bytes += times * static_cast<double>(work.bytes);
    lower_bound |= work.lower_bound;
  }

  /// Quantizing a tensor for the chip, or the reverse: a scale and an offset for each element.
  void add_conversion(double elements, int64_t tensor_bytes, int64_t code_bytes) {
    operations += 2 * elements;
    bytes += elements * static_cast<double>(tensor_bytes + code_bytes);
  }
};

inline double host_ms(const HostLoad& load, const Host& host) {
  return (load.operations / host.gops + load.bytes / host.gb_per_s) / 1e6 +
         static_cast<double>(load.crossings) * host.crossing_us / 1e3;
}

inline double host_pj(double milliseconds, const Host& host) {
  return milliseconds * host.power_mw * 1e6;
}

}  // namespace cimc::inline machine
