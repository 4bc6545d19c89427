#include "machine/isa/rings.h"

#include <array>

#include "machine/isa/opcodes.h"

namespace cimc::inline machine {
namespace {

std::string_view wrapping_field(Unit unit) {
  switch (unit) {
    case Unit::kFetch:
    case Unit::kLoad:
    case Unit::kVector:
      return "dst";
    case Unit::kStore:
    case Unit::kFeed:
    case Unit::kWrite:
      return "src";
    case Unit::kArray:
      break;
  }
  return "";
}

}  // namespace

std::optional<Range> access_ring(const Instruction& instruction) {
  static const auto kFields = [] {
    std::array<int32_t, kOpcodeCount> fields{};
    for (size_t opcode = 0; opcode < kOpcodeCount; ++opcode) {
      const std::string_view name = wrapping_field(opcodes()[opcode].unit);
      fields[opcode] = name.empty() ? -1 : field_index(opcode, name);
    }
    return fields;
  }();
  for (const Ring& ring : instruction.rings) {
    if (ring.field == kFields[instruction.operation.index()]) return ring.addresses;
  }
  return std::nullopt;
}

}  // namespace cimc::inline machine
