#include "frontend/lower/cheaper_side.h"

#include <algorithm>
#include <set>
#include <vector>

#include "frontend/lower/operators.h"
#include "frontend/source/work.h"
#include "machine/cost/host_cost.h"

namespace cimc::inline frontend::importer {
namespace {

/// Whether all its results go on to layers, so that they are rounded wherever it runs.
bool only_feeds_layers(const Lowering& l, const Node& start) {
  std::set<NodeId> seen;
  for (std::vector<const Node*> open = {&start}; !open.empty();) {
    const Node& node = *open.back();
    open.pop_back();
    for (const TensorId id : node.writes()) {
      if (l.source[id].output) return false;
      for (const NodeId reader : l.source[id].readers) {
        const Operator* op = find_operator(l.source.nodes[reader]);
        if (op == nullptr || l.settled[reader]) return false;
        if (op->role != Role::kAnchor && seen.insert(reader).second) {
          open.push_back(&l.source.nodes[reader]);
        }
      }
    }
  }
  return true;
}

void add_conversion(HostLoad& load, const SourceGraph& source, TensorId id) {
  load.add_conversion(least_elements(source, id), byte_size(source[id].type), 1);
}

}  // namespace

bool is_cheaper_on_accelerator(const Lowering& l, const Node& node) {
  // The host's load if the node runs there, and if it does not. Both take the same crossings.
  HostLoad with_node, without;
  with_node.add(count_work(l.source, node));
  for (const TensorId id : node.writes()) add_conversion(with_node, l.source, id);
  bool fetches_codes = false;
  for (const TensorId id : node.reads()) {
    if (l.source.is_constant(id)) continue;
    if (l.host_stage(id)) {
      add_conversion(without, l.source, id);
    } else if (l.on_accelerator(id) && !l.on_host(id)) {
      add_conversion(with_node, l.source, id);
      fetches_codes = true;
    }
  }
  // Arithmetic on floats that the host has anyway is worth keeping in float.
  const bool is_as_accurate = fetches_codes || find_operator(node)->role == Role::kSelection;
  return is_as_accurate && only_feeds_layers(l, node) &&
         host_ms(without, Host{}) < host_ms(with_node, Host{});
}

}  // namespace cimc::inline frontend::importer
