#include "runtime/kernels/simd.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <ranges>
#include <string_view>

#include "support/error.h"

namespace cimc::inline runtime {

std::vector<int64_t> kernel_targets() { return hwy::SupportedAndGeneratedTargets(); }

void choose_kernel_target() {
  static std::once_flag once;
  const char* wanted = std::getenv("CIMC_SIMD");
  if (wanted == nullptr || *wanted == '\0') return;
  // Checked outside call_once, which some C libraries do not let an exception leave.
  static const std::vector<int64_t> kTargets = kernel_targets();
  const auto found = std::ranges::find(kTargets, std::string_view(wanted), hwy::TargetName);
  if (found == kTargets.end()) {
    throw Error("CIMC_SIMD", fmt::format("this CPU has no kernels named {:?}", wanted),
                fmt::format("unset it, or use one of {}",
                            fmt::join(std::views::transform(kTargets, hwy::TargetName), ", ")));
  }
  std::call_once(once, [&] { hwy::DisableTargets(~*found); });
}

}  // namespace cimc::inline runtime
