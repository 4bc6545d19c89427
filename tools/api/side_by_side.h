#pragma once

#include <functional>

namespace cimc::inline tools {

/// Runs both to their ends, and then throws the error of the first that had one.
void run_side_by_side(const std::function<void()>& first, const std::function<void()>& second);

}  // namespace cimc::inline tools
