#include "tools/provenance.h"

#include <fmt/format.h>

namespace cimc {
namespace {

constexpr std::string_view kLabel = "source fingerprint";

std::string line_for(uint64_t fingerprint) {
  return fmt::format("{} {:016x}\n", kLabel, fingerprint);
}

}  // namespace

void record_source(Program& program, uint64_t fingerprint) {
  program.debug.graph += line_for(fingerprint);
}

bool has_other_source(const Program& program, uint64_t fingerprint) {
  const std::string& graph = program.debug.graph;
  return graph.contains(fmt::format("\n{} ", kLabel)) && !graph.ends_with(line_for(fingerprint));
}

}  // namespace cimc
