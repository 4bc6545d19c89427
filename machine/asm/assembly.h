#pragma once

// The text form of a program. docs/isa.md describes the syntax.

#include <optional>
#include <string>
#include <string_view>

#include "machine/format/program.h"

namespace cimc::inline machine {

/// "fetch", "load" and "store"; then "feed0", "write0", "array0", "vector0", "feed1" and so on.
std::string engine_name(EngineId engine);
std::optional<EngineId> find_engine(std::string_view name);

/// "fetch", "mac", "drain" and so on.
std::string_view mnemonic(const Operation& operation);

/// "load src=64 bytes=512". Fields that have their default are left out.
std::string to_text(const Operation& operation);

/// "load src=64 bytes=512 piece=2 after write0=3". In a loop, a number that has a `step` is
/// followed by it: "src=64+512".
std::string to_text(const Instruction& instruction, const Instruction* step = nullptr);

/// All of a program. Assembling it gives a program that encodes to the same bytes.
std::string disassemble(const Program& program);

/// Errors read "WHERE:LINE: ...". The result is not verified.
Program assemble(std::string_view text, std::string_view where);

}  // namespace cimc::inline machine
