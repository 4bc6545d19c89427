#pragma once

// The text form of a program. docs/assembly.md describes the syntax.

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

/// The name of a loop that lies within `outer_loops` others: i, j, k and so on.
constexpr char loop_letter(int64_t outer_loops) { return static_cast<char>('i' + outer_loops); }

/// "load src=64 bytes=512 piece=2 after write0=3". A number is followed by its steps and its ring:
/// "dst=64+512%0..4096" in one loop, and "src=64+8192i+512j" at a `depth` of two.
std::string to_text(const Instruction& instruction, int64_t depth = 0);

/// All of a program. Assembling it gives a program that encodes to the same bytes.
std::string disassemble(const Program& program);

/// Errors read "WHERE:LINE: ...". The result is not verified.
Program assemble(std::string_view text, std::string_view where);

}  // namespace cimc::inline machine
