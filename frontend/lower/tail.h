#pragma once

// Appends one step to a layer's tail, if the fixed order of a FloatEpilogue's steps can express
// that. Otherwise these return false and change nothing. Vectors go by the layer's output channels.

#include <span>
#include <vector>

#include "frontend/lower/draft.h"

namespace cimc::inline frontend::importer {

bool append_affine(DraftLayer& layer, std::span<const float> gain, std::span<const float> shift);
bool append_combine(DraftLayer& layer, Combine combine, Channels operand, float operand_gain);
bool append_slope(DraftLayer& layer, std::vector<float> slope);
bool append_clamp(DraftLayer& layer, float low, float high);

/// Whether a tail has nothing yet that must come after a combining step.
bool can_combine(const DraftLayer& layer);

}  // namespace cimc::inline frontend::importer
