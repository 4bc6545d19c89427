#include "midend/line_buffers.h"

#include <algorithm>
#include <ranges>

#include "midend/counts.h"

namespace cimc::inline midend {
namespace {

/// The most rows, over all steps, of each kind.
struct RowCounts {
  int64_t made = 0;
  int64_t in_all = 0;   // Those that the step found, and those that it made.
  int64_t carried = 0;  // Those that it found, and those that it adds to them for the next.
  int64_t passing = 0;  // Those that it made and used up.
};

RowCounts count_rows(const Stripes& stripes, int64_t line) {
  RowCounts most;
  int64_t found = 0;
  for (int64_t index = 0; index < stripes.steps(); ++index) {
    const auto& [made, live] = stripes.step(index)[line];
    const int64_t left = intersect(made, live).size();
    most = {std::max(most.made, made.size()), std::max(most.in_all, found + made.size()),
            std::max(most.carried, found + left), std::max(most.passing, made.size() - left)};
    found = live.size();
  }
  return most;
}

/// For a group that takes whole maps.
void reuse_residuals(const GroupGraph& group, std::span<LineBuffer> buffers) {
  for (const GroupGraph::Member& member : group.members()) {
    const std::optional<ValueId> value = group.flow().overwritable(member.layer);
    if (!value || member.inputs.back().read->value != *value) continue;
    const int64_t line = member.inputs.back().line;
    const Extent& whole = group.extent(line);
    LineBuffer& buffer = buffers[member.line];
    if (buffer.step_rows > 0 && buffer.step_rows == buffers[line].step_rows &&
        buffer.row_bytes == buffers[line].row_bytes &&
        buffer.row_bytes == whole.cols * whole.channels) {
      buffer.overwrites = line;
    }
  }
}

/// Calls `visit(index, times)` for `count` things, or for the first, a middle one and the last.
void for_each_or_sample(int64_t count, Detail detail, auto visit) {
  if (detail == Detail::kExact || count <= 3) {
    for (int64_t index = 0; index < count; ++index) visit(index, 1);
    return;
  }
  visit(0, 1);
  visit(count / 2, count - 2);
  visit(count - 1, 1);
}

}  // namespace

std::vector<LineWindow> line_windows(const GroupGraph& group, const Tiling& tiling, Detail detail) {
  std::vector<LineWindow> windows(group.lines().size());
  for_each_or_sample(tiling.strips, detail, [&](int64_t strip, int64_t times) {
    for (auto&& [window, cols] : std::views::zip(windows, group.columns(tiling.strips, strip))) {
      window.cols = std::max(window.cols, cols.size());
      window.mean_cols += ratio(times * cols.size(), tiling.strips);
    }
  });
  for (auto&& [line, window] : windows | std::views::enumerate) {
    for (int64_t part = 0; part < group.channel_parts(tiling); ++part) {
      window.channels = std::max(window.channels, group.channels(line, tiling, part).size());
    }
    const int64_t images = group.flow().images(group.lines()[line].value, group.samples());
    // Images that several of the group's share may straddle two passes.
    const int64_t sharing = std::max<int64_t>(group.images() / images, 1);
    window.images = std::min(ceil_div(tiling.images + sharing - 1, sharing), images);
  }
  return windows;
}

std::vector<LineBuffer> line_buffers(const GroupGraph& group, const Tiling& tiling,
                                     const Stripes& stripes, std::span<const LineWindow> windows) {
  std::vector<LineBuffer> buffers(group.lines().size());
  // A spare stripe lets DRAM work while a layer does. Without, it has the time that the others
  // take.
  const bool is_alone = group.members().size() == 1;
  for (const auto& [index, line] : group.lines() | std::views::enumerate) {
    if (line.kept || tiling.direct) continue;
    const LineWindow& window = windows[index];
    const RowCounts rows = count_rows(stripes, index);
    const int64_t first = line.maker >= 0 ? line.maker : line.readers.front().member;
    const int64_t last = line.readers.empty() ? line.maker : line.readers.back().member;
    LineBuffer& buffer = buffers[index];
    buffer.row_bytes = window.cols * window.channels * group.flow().element_bytes(line.value);
    buffer.layers = Range{first, last + 1}.shifted(group.layers().begin);
    if (tiling.pipelined) {
      // A spare stripe lets the cores drift apart by a step. What all images share stays whole.
      const bool is_shared = window.images < group.images();
      buffer.ring_rows = is_shared ? window.images * group.extent(index).rows
                                   : rows.in_all + (tiling.compact ? 0 : rows.made);
    } else if (stripes.steps() == 1) {
      const bool overlaps =
          (line.fetched || line.stored) && group.passes(tiling) > 1 && !tiling.compact;
      (overlaps ? buffer.ring_rows : buffer.step_rows) =
          (overlaps && is_alone ? 2 : 1) * window.images * rows.made;
    } else if (line.fetched || line.stored) {
      // A fetch can overlap the rest of the step only if its line's readers come early in it.
      const bool is_read_late = line.fetched && 2 * last >= std::ssize(group.members());
      buffer.ring_rows = rows.in_all + (tiling.compact && !is_read_late ? 0 : rows.made);
    } else if (rows.carried == 0 || (tiling.compact && rows.carried < rows.in_all)) {
      buffer.ring_rows = rows.carried;
      buffer.step_rows = rows.passing;
    } else {
      buffer.ring_rows = rows.in_all;
    }
  }
  if (stripes.steps() == 1 && tiling.strips == 1 && tiling.channels == 0)
    reuse_residuals(group, buffers);
  return buffers;
}

}  // namespace cimc::inline midend
