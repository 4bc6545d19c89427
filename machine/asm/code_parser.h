#pragma once

#include "machine/asm/lexer.h"
#include "machine/isa/isa.h"

namespace cimc::inline machine {

/// Reads the instructions and loops of one of `engines` engines, to the end of `text`.
Queue parse_queue(Lexer text, EngineId engine, int64_t engines);

/// Reads the name of one of `engines` engines.
EngineId parse_engine(Lexer& text, int64_t engines);

}  // namespace cimc::inline machine
