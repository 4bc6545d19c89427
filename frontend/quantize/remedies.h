#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "frontend/quantize/collapse.h"
#include "frontend/quantize/quantize.h"
#include "support/noise.h"

namespace cimc::inline frontend {

/// A reason for each source node, by name.
using HostNodes = std::map<std::string, std::string>;

/// The remedies that cost something. Offsets are free, so the quantizer always takes them.
struct Remedies {
  WideOutputs wide;
  HostNodes on_host;

  bool operator==(const Remedies&) const = default;
};

/// Adds the cheapest remedy that is left for a loss: 16 bits for what leaves the chip, and else
/// float on the host for the light nodes on both sides of the rounding.
void add_remedy(Remedies& remedies, const RoundingLoss& loss, const FloatNetwork& network,
                const Network& quantized);

/// For a layer at an edge that joins two tensors. A large one raises its variance, and so hides
/// what its rounding does to the other.
void add_remedy_for_swamping(Remedies& remedies, const RoundingLoss& loss);

/// Sends to the host the light nodes that make or read values without codes.
void add_remedy_for_infinity(Remedies& remedies, std::span<const ValueRef> values,
                             const FloatNetwork& network);

/// What was done to the network, offsets included, for people.
std::vector<Remedy> describe(const Remedies& remedies, const Network& network);

}  // namespace cimc::inline frontend
