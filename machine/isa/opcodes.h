#pragma once

// Instructions as rows of numbers. Encoding, printing, parsing, loop stepping, range checks and the
// reference in the docs all go through this view, so that none of them names a field.

#include <array>
#include <cstdint>
#include <cstring>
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
  int32_t reg = 0;   // The engine's register that holds it, in the image.
  int32_t slot = 0;  // Its place among the members of its struct.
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
using Numbers = std::array<int64_t, kMaxFields>;

Numbers numbers_of(const Operation& operation);
Numbers usual_numbers(size_t opcode);
Operation make_operation(size_t opcode, const Numbers& numbers);

/// A field's index in Numbers. The opcode must have a field of that name.
int32_t field_index(size_t opcode, std::string_view name);

/// The opcode of Fetch, Mac and so on.
template <class Op>
inline constexpr size_t kOpcode = Operation(Op{}).index();

/// Reads and writes single fields in place. Every operation is a struct of int64_t alone.
class FieldView {
 public:
  explicit FieldView(Operation& operation)
      : fields_(opcode_of(operation).fields.data()),
        bytes_(std::visit([](auto& op) { return reinterpret_cast<char*>(&op); }, operation)) {}

  int64_t get(int32_t field) const {
    int64_t value = 0;
    std::memcpy(&value, address(field), sizeof value);
    return value;
  }
  void set(int32_t field, int64_t value) const {
    std::memcpy(address(field), &value, sizeof value);
  }

 private:
  char* address(int32_t field) const { return bytes_ + fields_[field].slot * sizeof(int64_t); }

  const FieldInfo* fields_;
  char* bytes_;
};

}  // namespace cimc::inline machine
