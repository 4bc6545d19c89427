#pragma once

#include <string_view>

#include "machine/format/program.h"

namespace cimc::inline runtime {

/// Refuses a program that has too many instructions or waits, without running through them.
void check_length(const Program& program, std::string_view where);

/// Also refuses one that has an inconsistent table, deadlocks, leaves a memory, reads what nothing
/// wrote, or makes two accesses to one place, one of them a write, that no semaphore orders. The
/// simulator checks nothing again.
void verify(const Program& program, std::string_view where);

}  // namespace cimc::inline runtime
