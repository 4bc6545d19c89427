#include "backend/tiling/blocking.h"

#include <algorithm>

namespace cimc::inline backend {
namespace {

constexpr int64_t kWidestCode = 2;

/// The SRAM through which direct work passes.
int64_t staging_bytes(const Target& target) {
  return std::min(target.sram.bytes() / 2, 2 * target.cores.count * target.local_bytes());
}

}  // namespace

BlockLimits block_limits(const Blocking& blocking, const Work& work, const Target& target) {
  const int64_t parts = blocking.halves_local ? 2 : 1;
  BlockLimits limits{target.local_bytes() / parts,
                     target.cores.accumulators / (blocking.halves_sums ? 2 : 1) / blocking.depth};
  if (work.direct) {
    limits.local = std::min(limits.local, staging_bytes(target) / parts);
    limits.sums = std::min(limits.sums, staging_bytes(target) / parts / kWidestCode);
  }
  return limits;
}

void add_scratch(Blocking& blocking, const Work& work, const Target& target) {
  if (work.direct) {
    const int64_t bytes =
        std::max({blocking.input_bytes, blocking.operand_bytes, kWidestCode * blocking.sums});
    blocking.staging = {staging_bytes(target) / bytes, bytes};
  }
  blocking.cost.local_bytes = blocking.input_bytes + blocking.operand_bytes;
  blocking.cost.scratch_bytes = blocking.partials.count * blocking.partials.bytes +
                                blocking.staging.count * blocking.staging.bytes;
}

int64_t code_bytes(const Blocking& blocking, const Planes& planes, int64_t slice_rounds,
                   int64_t instructions) {
  constexpr int64_t kInstructionBytes = 14;  // The zoo's mean, with waits and steps.
  // The rounds at the edges of a map differ from those between.
  const Grid& grid = blocking.grid;
  const int64_t copies = std::min<int64_t>(grid.rows.rounds(planes.rows), 2) *
                         std::min<int64_t>(grid.cols.rounds(planes.cols), 2) *
                         std::min<int64_t>(slice_rounds, 2);
  return kInstructionBytes * copies * instructions * blocking.cores();
}

}  // namespace cimc::inline backend
