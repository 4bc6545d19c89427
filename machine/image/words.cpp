#include "machine/image/words.h"

#include <algorithm>

namespace cimc::inline machine {
namespace {

constexpr size_t kUnits = static_cast<size_t>(Unit::kVector) + 1;

/// The fields that say where a vector instruction's results lie in their layer's output.
struct PlaceFields {
  int32_t layer = 0;
  uint64_t image = 0, pixel = 0;
};

PlaceFields place_fields(size_t opcode) {
  if (opcodes()[opcode].unit != Unit::kVector) return {};
  const auto bit = [&](std::string_view name) { return uint64_t{1} << field_index(opcode, name); };
  return {field_index(opcode, "layer"), bit("image"),
          bit("top") | bit("left") | bit("row_step") | bit("col_step")};
}

bool divides_by_place(const LayerParameters& layer) {
  const auto* pool = std::get_if<Pool>(&layer.reduction);
  return pool != nullptr && !pool->row_divisors.empty();
}

}  // namespace

Registers reset_registers(Unit unit) {
  Registers registers{};
  for (const size_t opcode : opcodes_of(unit)) {
    for (const FieldInfo& field : opcodes()[opcode].fields) {
      registers[kValueBank][field.reg] = static_cast<Word>(field.usual);
    }
  }
  return registers;
}

const std::vector<size_t>& opcodes_of(Unit unit) {
  static const auto kByUnit = [] {
    std::array<std::vector<size_t>, kUnits> all;
    for (size_t opcode = 0; opcode < kOpcodeCount; ++opcode) {
      all[static_cast<size_t>(opcodes()[opcode].unit)].push_back(opcode);
    }
    return all;
  }();
  return kByUnit[static_cast<size_t>(unit)];
}

uint64_t note_fields(const Instruction& instruction, const std::vector<LayerParameters>& layers) {
  static const auto kPlaces = [] {
    std::array<PlaceFields, kOpcodeCount> all;
    for (size_t opcode = 0; opcode < kOpcodeCount; ++opcode) all[opcode] = place_fields(opcode);
    return all;
  }();
  const Finish* finish = finish_of(instruction.operation);
  if (finish == nullptr) return 0;
  const PlaceFields& place = kPlaces[instruction.operation.index()];
  const bool has_one_layer = Range{0, std::ssize(layers)}.contains(finish->layer) &&
                             !std::ranges::contains(instruction.steps, place.layer, &Step::number);
  const bool reads_pixel = std::holds_alternative<Sample>(instruction.operation) ||
                           !has_one_layer || divides_by_place(layers[finish->layer]);
  return place.image | (reads_pixel ? 0 : place.pixel);
}

}  // namespace cimc::inline machine
