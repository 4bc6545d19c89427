#include "backend/search/autotune.h"

#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <optional>
#include <ranges>

#include "backend/memory/dram_limit.h"
#include "machine/isa/limits.h"
#include "support/error.h"
#include "support/log.h"

namespace cimc::inline backend {
namespace {

/// The first of the plans, and as many more as there is time for.
std::vector<Plan> within_budget(std::vector<Plan> plans, const PlanOptions& options) {
  const int64_t wanted = dram_bytes(plans[0]);
  std::erase_if(plans, [](const Plan& plan) { return dram_bytes(plan) > kMaxNumber; });
  if (plans.empty()) refuse_dram(wanted);
  if (plans[0].instructions > kMaxInstructions) {
    throw Error(
        "the program", fmt::format("it would run over {} instructions", kMaxInstructions),
        "use a smaller input or batch, or a target with larger local buffers and accumulators");
  }
  const int64_t most = options.schedule == ScheduleKind::kAuto ? tuning::kTimedPlans : 1;
  int64_t count = 1;
  for (double instructions = plans[0].instructions; count < std::min(std::ssize(plans), most);
       ++count) {
    instructions += plans[count].instructions;
    if (instructions > tuning::kTimedInstructions) break;
  }
  plans.resize(count);
  return plans;
}

/// The schedule counts bytes. Where the holes between them defeat its best plan, it is given fewer.
std::vector<Candidate> emit_shortlist(PlanSpace& space, const Program& empty,
                                      const PlanOptions& options) {
  std::vector<Candidate> candidates;
  for (int64_t sram_bytes = empty.target.sram.bytes();;) {
    std::vector<Plan> plans = within_budget(space.shortlist(sram_bytes), options);
    std::vector<std::optional<std::expected<Emitted, int64_t>>> results(plans.size());
    tbb::parallel_for(size_t{0}, plans.size(),
                      [&](size_t i) { results[i] = emit(plans[i], empty); });
    const int64_t missing = results[0]->error_or(0);
    for (size_t i = 0; i < plans.size(); ++i) {
      if (*results[i]) candidates.push_back({std::move(plans[i]), **std::move(results[i])});
    }
    if (missing == 0) return candidates;
    log_detail(fmt::format("the best plan's buffers need {} more bytes of SRAM", missing));
    sram_bytes -= std::clamp(missing, sram_bytes / 32, sram_bytes / 8) + 1;
  }
}

}  // namespace

Candidate autotune(PlanSpace& space, const Program& empty, const PlanOptions& options,
                   const Measure& measure) {
  std::vector<Candidate> candidates = emit_shortlist(space, empty, options);
  if (candidates.size() == 1) return std::move(candidates[0]);
  std::vector<Cost> costs(candidates.size());
  tbb::parallel_for(size_t{0}, candidates.size(), [&](size_t i) {
    const auto [cycles, events] = measure(candidates[i].emitted.parts.program);
    costs[i] = {static_cast<double>(cycles),
                energy(events, 0, empty.target).total(),
                static_cast<double>(events.dram_bytes()),
                static_cast<double>(events.activations),
                static_cast<double>(code_bytes(candidates[i].emitted.parts.program)),
                static_cast<double>(events.dram_feature_bytes)};
  });
  for (const auto& [candidate, timed] : std::views::zip(candidates, costs)) {
    log_detail(
        fmt::format("a plan on {} cores: estimated at {:.0f} cycles, timed at {:.0f}, with {:.0f} "
                    "bytes of features",
                    candidate.plan.resources->target.cores.count, candidate.plan.estimate.cycles,
                    timed.cycles, timed.feature_bytes));
  }
  // The product of energy and delay is a sum only near one point, so the rates are taken there.
  Cost typical = costs[0];
  typical.feature_bytes = space.bound(1).feature_bytes;
  const Score score(options.objective, typical, empty.target);
  return std::move(candidates[std::ranges::min_element(costs, {}, score) - costs.begin()]);
}

}  // namespace cimc::inline backend
