#pragma once

#include <string>

#include "support/error.h"

namespace cimc {

/// The message of the Error that `action` throws, or "accepted".
std::string refusal(auto action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

}  // namespace cimc
