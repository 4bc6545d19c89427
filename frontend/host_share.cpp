#include "frontend/host_share.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/log.h"
#include "support/text.h"

namespace cimc::inline frontend {

void warn_of_host_products(const FloatNetwork& network) {
  int64_t on_host = 0, on_arrays = 0;
  bool may_be_more = false, has_choice = false;
  for (const auto& step : network.steps) {
    if (const auto* host = std::get_if<HostStep>(&step)) {
      if (host->work.macs == 0) continue;
      on_host += host->work.macs;
      may_be_more = may_be_more || host->work.lower_bound;
      has_choice = has_choice || std::ranges::contains(host->ops, "If", &HostOp::op);
    } else {
      for (const auto& layer : std::get<0>(step).layers) on_arrays += layer.macs;
    }
  }
  if (on_host == 0) return;
  const double share =
      100 * static_cast<double>(on_host) / static_cast<double>(on_host + on_arrays);
  log_warning(fmt::format(
      "{:.3g}% of the model's products ({}{} of {} MACs) run on the host, outside the cycles; {}",
      share, may_be_more ? "at least " : "", with_commas(on_host), with_commas(on_host + on_arrays),
      has_choice ? "if an If tests an input that never changes, give --constant INPUT=VALUE"
                 : "the summary lists the host's operators with their reasons"));
}

}  // namespace cimc::inline frontend
