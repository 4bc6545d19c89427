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
    kOptional,      // The field's default holds. Keys added after a release must be of this kind.
    kIfRewritable,  // It is 0 on a target that is programmed once.
  };

  std::string_view name;  // SECTION.KEY
  std::variant<int64_t*, double*, bool*, std::string*, std::vector<double>*> field;
  double least = 0, most = 0;  // For a number, or each number of a list.
  std::string_view meaning;
  Need need = Need::kAlways;
};

/// The keys in the order that they are printed, pointing into `target`. Those of `[analog]` are
/// there only if the target has that section.
std::vector<TargetKey> target_keys(Target& target);

}  // namespace cimc::inline machine
