#pragma once

// Instructions as rows of numbers. Encoding, printing, parsing, loop stepping, range checks and the
// reference in the docs all go through this view, so that none of them names a field.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "machine/isa/isa.h"

namespace cimc::inline machine {

struct FieldInfo {
  std::string_view name, meaning;
  std::string_view family;  // Of the instructions that share the field; empty if none does.
  int64_t least = 0, usual = 0;
};

struct Opcode {
  std::string_view mnemonic, summary;
  Unit unit = Unit::kFetch;
  std::vector<FieldInfo> fields;
};

inline constexpr size_t kOpcodeCount = std::variant_size_v<Operation>;

/// In the order of Operation's alternatives.
std::span<const Opcode, kOpcodeCount> opcodes();
inline const Opcode& opcode_of(const Operation& operation) { return opcodes()[operation.index()]; }

/// An operation's fields in the order of its Opcode, then zeros.
using Numbers = std::array<int64_t, 25>;

Numbers numbers_of(const Operation& operation);
Numbers usual_numbers(size_t opcode);
Operation make_operation(size_t opcode, const Numbers& numbers);

/// Steps and differences wrap around, so that no file can cause an overflow.
constexpr int64_t wrapping_add(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
constexpr int64_t wrapping_sub(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}

}  // namespace cimc::inline machine
