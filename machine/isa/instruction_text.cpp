#include <fmt/format.h>

#include <charconv>
#include <iterator>

#include "machine/asm/assembly.h"
#include "machine/isa/opcodes.h"

namespace cimc::inline machine {
namespace {

constexpr std::string_view kUnitNames[] = {"fetch", "load",  "store", "feed",
                                           "write", "array", "vector"};

void append_number(std::string& text, std::string_view name, int64_t value, int64_t step) {
  fmt::format_to(std::back_inserter(text), " {}={}", name, value);
  if (step != 0) fmt::format_to(std::back_inserter(text), "{:+}", step);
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

std::string to_text(const Instruction& instruction, const Instruction* step) {
  const Opcode& opcode = opcode_of(instruction.operation);
  const Numbers numbers = numbers_of(instruction.operation);
  const Numbers steps = step ? numbers_of(step->operation) : Numbers{};
  std::string text(opcode.mnemonic);
  for (size_t i = 0; i < opcode.fields.size(); ++i) {
    if (numbers[i] == opcode.fields[i].usual && steps[i] == 0) continue;
    append_number(text, opcode.fields[i].name, numbers[i], steps[i]);
  }
  const int64_t piece_step = step ? step->piece : 0;
  if (instruction.piece != 0 || piece_step != 0) {
    append_number(text, "piece", instruction.piece, piece_step);
  }
  if (!instruction.waits.empty()) text += " after";
  for (size_t i = 0; i < instruction.waits.size(); ++i) {
    const Wait& wait = instruction.waits[i];
    append_number(text, engine_name(wait.engine), wait.count, step ? step->waits.at(i).count : 0);
  }
  return text;
}

}  // namespace cimc::inline machine
