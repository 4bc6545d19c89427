#pragma once

// A file's description: all of a program but its image and weights, as fields that are tagged with
// their names in assembly. docs/program-file.md specifies it.

#include <string>

#include "machine/format/bytes.h"
#include "machine/format/program.h"

namespace cimc::inline machine {

std::string encode_description(const Program& program);

/// Fields that the file lacks keep their defaults.
Program decode_description(ByteReader in);

}  // namespace cimc::inline machine
