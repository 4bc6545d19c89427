#include "frontend/source/fingerprint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>

#include "support/overloaded.h"

namespace cimc::inline frontend::importer {
namespace {

uint64_t hash(std::string_view bytes) {
  return llvm::xxh3_64bits(llvm::arrayRefFromStringRef(bytes));
}

std::string spell(const Attribute& attribute) {
  return std::visit(Overloaded{[](const OpaqueAttribute& opaque) { return opaque.bytes; },
                               [](const auto& plain) { return fmt::format("{}", plain); }},
                    attribute);
}

}  // namespace

Fingerprint fingerprint(const SourceGraph& graph) {
  // An input stands for its name, a constant for its value, and any other tensor for how it is
  // made.
  std::vector<uint64_t> hashes;
  for (const SourceTensor& tensor : graph.tensors) {
    hashes.push_back(
        hash(tensor.constant && tensor.constant->bytes ? *tensor.constant->bytes : tensor.name));
  }
  // Sums, since the order of the nodes means nothing.
  uint64_t computation = 0, names = 0;
  for (const Node& node : graph.nodes) {
    std::string recipe = node.op;
    for (const TensorId id : node.reads()) recipe += fmt::format(" {}", hashes[id]);
    for (const auto& [key, value] : node.attributes)
      recipe += fmt::format(" {}={}", key, spell(value));
    for (const TensorId id : node.writes()) {
      hashes[id] = hash(recipe += '+');  // Each output gets a hash of its own.
      const uint64_t named = hash(fmt::format("{} {}", hashes[id], graph[id].name));
      computation += graph[id].output ? named : hashes[id];
      names += named;
    }
  }
  return {static_cast<int64_t>(computation), static_cast<int64_t>(names)};
}

}  // namespace cimc::inline frontend::importer
