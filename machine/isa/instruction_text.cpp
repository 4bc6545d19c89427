#include <fmt/format.h>

#include <charconv>
#include <iterator>
#include <ranges>

#include "machine/asm/assembly.h"
#include "machine/isa/opcodes.h"

namespace cimc::inline machine {
namespace {

constexpr std::string_view kUnitNames[] = {"fetch", "load",  "store", "feed",
                                           "write", "array", "vector"};

/// What follows a number's first value: its steps from the outermost loop inwards, then its ring.
std::string modifiers(const Instruction& instruction, int32_t number, int64_t depth) {
  std::string text;
  for (const Step& step : instruction.steps | std::views::reverse) {
    if (step.number != number) continue;
    fmt::format_to(std::back_inserter(text), "{:+}", step.by);
    if (depth > 1) text += loop_letter(depth - 1 - step.loop);
  }
  for (const auto& [field, addresses] : instruction.rings) {
    if (field != number) continue;
    fmt::format_to(std::back_inserter(text), "%{}..{}", addresses.begin, addresses.end);
  }
  return text;
}

}  // namespace

std::string engine_name(EngineId engine) {
  if (engine < 0) return fmt::format("engine{}", engine);
  const std::string_view unit = kUnitNames[static_cast<size_t>(unit_of(engine))];
  return engine < kDramEngines ? std::string(unit) : fmt::format("{}{}", unit, core_of(engine));
}

std::optional<EngineId> find_engine(std::string_view name) {
  for (size_t unit = 0; unit < std::size(kUnitNames); ++unit) {
    if (!name.starts_with(kUnitNames[unit])) continue;
    uint32_t core = 0;
    std::from_chars(name.data() + kUnitNames[unit].size(), name.data() + name.size(), core);
    const EngineId engine = engine_id(static_cast<Unit>(unit), core);
    if (engine_name(engine) == name) return engine;
  }
  return std::nullopt;
}

std::string_view mnemonic(const Operation& operation) { return opcode_of(operation).mnemonic; }

std::string to_text(const Operation& operation) { return to_text(Instruction{operation}); }

std::string to_text(const Instruction& instruction, int64_t depth) {
  const Opcode& opcode = opcode_of(instruction.operation);
  std::string text(opcode.mnemonic);
  const auto append = [&](std::string_view name, int32_t number, int64_t value, bool is_usual) {
    const std::string more = modifiers(instruction, number, depth);
    if (is_usual && more.empty()) return;
    fmt::format_to(std::back_inserter(text), " {}={}{}", name, value, more);
  };
  const Numbers numbers = numbers_of(instruction.operation);
  for (int32_t i = 0; const FieldInfo& field : opcode.fields) {
    append(field.name, i, numbers[i], numbers[i] == field.usual);
    ++i;
  }
  append("piece", kPieceNumber, instruction.piece, instruction.piece == 0);
  if (!instruction.waits.empty()) text += " after";
  for (int32_t number = kFirstWaitNumber; const Wait& wait : instruction.waits) {
    append(engine_name(wait.engine), number++, wait.count, false);
  }
  return text;
}

}  // namespace cimc::inline machine
