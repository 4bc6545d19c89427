#pragma once

#include "machine/format/bytes.h"
#include "machine/format/program.h"

namespace cimc::inline machine {

/// Reads what lies between the header and the checksum of a file in format 1.
Program upgrade_format_1(ByteReader in);

}  // namespace cimc::inline machine
