#pragma once

#include <cstdint>
#include <span>

#include "backend/place/layouts.h"

namespace cimc::inline backend {

struct LayoutChoice {
  const Layer* layer = nullptr;
  const Layout* layout = nullptr;
  int64_t copies = 1;
  double cycles = 0;  // Of its busiest core.

  bool operator==(const LayoutChoice&) const = default;
};

bool can_seat(std::span<const LayoutChoice> choices, const Target& target);

/// Gives each shard a core and its sub-operators their seats, so that the cores' loads are even.
Placement seat_evenly(std::span<const LayoutChoice> choices, const Target& target);

}  // namespace cimc::inline backend
