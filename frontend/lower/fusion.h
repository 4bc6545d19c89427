#pragma once

// Appends one step to a layer's epilogue, if the fixed order of a FloatEpilogue's steps can express
// that. Otherwise these return false and change nothing. Vectors go by the layer's output channels.

#include <span>
#include <vector>

#include "frontend/lower/builder.h"

namespace cimc::inline frontend::importer {

bool append_affine(PendingLayer& layer, std::span<const float> gain, std::span<const float> shift);
bool append_combine(PendingLayer& layer, Combine combine, Channels operand, float operand_gain);
bool append_slope(PendingLayer& layer, std::vector<float> slope);
bool append_clamp(PendingLayer& layer, float low, float high);

/// Whether an epilogue has nothing yet that must come after a combining step.
bool can_combine(const PendingLayer& layer);

}  // namespace cimc::inline frontend::importer
