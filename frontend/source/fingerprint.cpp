#include "frontend/source/fingerprint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>

#include "support/overloaded.h"

namespace cimc::importer {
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

uint64_t fingerprint(const SourceGraph& graph) {
  std::vector<uint64_t> hashes;  // By tensor.
  for (const SourceTensor& tensor : graph.tensors) {
    hashes.push_back(
        hash(tensor.constant && tensor.constant->bytes ? *tensor.constant->bytes : tensor.name));
  }
  std::string text;
  for (const TensorId id : graph.inputs) text += to_string(graph[id].info().shape);
  for (const Node& node : graph.nodes) {
    text += node.op;
    for (const TensorId id : node.reads()) text += fmt::format(" {}", hashes[id]);
    for (const auto& [key, value] : node.attributes)
      text += fmt::format(" {}={}", key, spell(value));
  }
  return hash(text);
}

}  // namespace cimc::importer
