#pragma once

#include <cstdint>

namespace cimc::inline support {

/// Hashes that tell one ONNX model from another. Both are 0 if the model is not known.
struct Fingerprint {
  int64_t computation = 0;  // The operators and weights, however they are named and stored.
  int64_t names = 0;        // Which tensor has which name.
};

}  // namespace cimc::inline support
