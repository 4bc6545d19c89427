#include "backend/emit/resident_weights.h"

#include <ranges>

#include "backend/emit/weight_mover.h"

namespace cimc::inline backend {
namespace {

/// Calls `visit(sub, seats)` for each sub-operator that stays in the arrays, with its copies'
/// seats.
void for_each_stationary(const Plan& plan, ProgramParts& parts, auto visit) {
  for (const GraphPlan& graph : plan.graphs) {
    for (const auto& [index, layer] : graph.flow->graph().layers | std::views::enumerate) {
      if (plan.resources->residency(layer) != Residency::kArrays ||
          !graph.flow->traits(index).on_arrays)
        continue;
      const PlacedLayer& placed = plan.resources->placement.at(&layer);
      const Mapping& mapping = graph.layers[index].mapping;
      for (const auto& [slice, outputs] :
           parts.weights.slices(parts.program, graph.first_layer + index, layer, mapping,
                                {0, mapping.shape.channels()}) |
               std::views::enumerate) {
        std::vector<std::vector<WeightMover::Destination>> seats(outputs.subs.size());
        for (const auto& copy : placed.shards) {
          size_t sub = 0;
          for (const PlacedLayer::Shard& shard : copy[slice]) {
            for (Seat seat : shard.seats) {
              seat.sub = outputs.subs[sub].id;
              seats[sub++].push_back({shard.core, seat});
            }
          }
        }
        for (const auto& [sub, own] : std::views::zip(outputs.subs, seats)) visit(sub, own);
      }
    }
  }
}

}  // namespace

LoopProgram place_resident_weights(const Plan& plan, ProgramParts& parts) {
  Program& program = parts.program;
  const Target& chip = program.target;
  LoopProgram loops;
  if (!chip.array.rewritable) {
    for_each_stationary(plan, parts, [&](const SubWeights& sub, const auto& seats) {
      for (const auto& [core, seat] : seats) program.preloads.push_back({core, seat, sub.compact});
    });
    return loops;
  }
  NestWriter nest;
  WeightMover mover(chip, loops, nest);
  WeightCopy copy;
  for_each_stationary(plan, parts, [&](const SubWeights& sub, const auto& seats) {
    mover.write(sub, seats, mover.arrays(), copy);
  });
  // Those passed through the weight buffer, so its own come last.
  const BufferId whole = loops.add({"weights", Memory::kWeightBuffer, chip.weight_buffer.bytes()});
  for (const auto& [source, address] : parts.buffered) {
    nest.add(0, Load{source.begin, address, source.size()},
             {{Role::kDestination, whole, Range{0, source.size()}.shifted(address)}});
  }
  loops.nest = std::move(nest).take();
  return loops;
}

}  // namespace cimc::inline backend
