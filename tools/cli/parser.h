#pragma once

#include <functional>

#include "support/log.h"

namespace cimc::inline tools::cli {

inline constexpr int kBadInput = 1, kBadUsage = 2, kInternalError = 3;

struct Invocation {
  std::function<void()> command;  // Empty after help or bad usage, which are printed already.
  int status = 0;
  int threads = 0;
  Verbosity verbosity = Verbosity::kNormal;
};

Invocation parse_command_line(int argc, char** argv);

}  // namespace cimc::inline tools::cli
