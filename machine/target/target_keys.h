#pragma once

// The keys of a target file. Reading, `--set`, printing and the docs all follow from this table.

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "machine/target/target.h"

namespace cimc::inline machine {

struct TargetKey {
  enum class Need : uint8_t {
    kAlways,
    kOptional,      // The field's default holds. A new key must be of this kind or the next.
    kDerived,       // Follows from the other keys, unless it is given.
    kIfRewritable,  // It is 0 on a target that is programmed once.
  };

  std::string_view name;  // SECTION.KEY
  std::variant<int64_t*, double*, bool*, std::string*, std::vector<double>*> field;
  double least = 0, most = 0;  // For a number, or each number of a list.
  std::string_view meaning;
  Need need = Need::kAlways;
  std::string_view alternative;  // The same in another unit. Exactly one of the two is given.
};

/// The keys in the order that they are printed, pointing into `target`. Those of `[analog]` and of
/// the measured points are there only if the target has that section.
std::vector<TargetKey> target_keys(Target& target);

/// The defaults, with every section present.
Target blank_target();

}  // namespace cimc::inline machine
