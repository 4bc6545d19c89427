#include <cstdint>
#include <optional>

#include "exercise.h"
#include "machine/asm/assembly.h"
#include "support/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace cimc;
  std::optional<Program> program;
  try {
    program = assemble({reinterpret_cast<const char*>(data), size}, "fuzz");
    exercise(*program);
  } catch (const Error&) {
  }
  if (!program) return 0;
  std::string bytes;
  try {
    bytes = encode_program(*program);
  } catch (const Error&) {
    return 0;
  }
  ensure(encode_program(assemble(disassemble(*program), "dump")) == bytes,
         "a dump assembles to other bytes");
  return 0;
}
