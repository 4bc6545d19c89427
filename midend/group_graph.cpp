#include "midend/group_graph.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "midend/counts.h"

namespace cimc::inline midend {

GroupGraph::GroupGraph(const Dataflow& flow, Range layers, std::span<const MemorySpace> spaces,
                       int64_t samples)
    : flow_(flow),
      layers_(layers),
      samples_(samples),
      images_(flow.images(flow.output(layers.begin), samples)) {
  std::unordered_map<ValueId, int64_t> line_of;
  for (int64_t layer = layers.begin; layer < layers.end; ++layer) {
    const ValueId output = flow.output(layer);
    Member member{.layer = layer, .rows = flow.extent(output).rows};
    for (const Read& read : flow.reads(layer)) {
      const auto [known, is_new] = line_of.try_emplace(read.value);
      if (is_new) known->second = add_line(read.value, spaces[read.value]);
      lines_[known->second].readers.push_back({layer - layers.begin, &read});
      member.inputs.push_back({known->second, &read});
    }
    member.line = line_of[output] = add_line(output, spaces[output]);
    members_.push_back(std::move(member));
    if (flow.images(output, samples) != images_) images_ = 0;
  }
}

int64_t GroupGraph::add_line(ValueId value, MemorySpace space) {
  Line line{.value = value, .kept = space == MemorySpace::kSram};
  if (layers_.contains(flow_.producer(value))) {
    const bool outlives = flow_.lifetime(value).end > layers_.end;
    line.maker = flow_.producer(value) - layers_.begin;
    line.kept &= outlives;
    line.stored = flow_.is_output(value) || (outlives && !line.kept);
    if (line.kept || line.stored) strip_cols_ = std::min(strip_cols_, flow_.extent(value).cols);
  } else {
    line.fetched = !line.kept;
  }
  lines_.push_back(std::move(line));
  return std::ssize(lines_) - 1;
}

Range GroupGraph::own_columns(int64_t line, int64_t strips, int64_t strip) const {
  // Equal widths in whole ratios make each strip a shifted copy of the one before.
  const int64_t cols = extent(line).cols;
  const int64_t width = ceil_div(strip_cols_, strips) * ((cols + strip_cols_ / 2) / strip_cols_);
  const Range own = nth_part(cols, width, strip);
  return {own.begin, strip + 1 == strips ? cols : own.end};
}

std::vector<Range> GroupGraph::columns(int64_t strips, int64_t strip) const {
  std::vector<Range> cols(lines_.size());
  for (const Member& member : members_ | std::views::reverse) {
    const Line& out = lines_[member.line];
    if (out.kept || out.stored)
      cols[member.line] = hull(cols[member.line], own_columns(member.line, strips, strip));
    for (const auto& [line, read] : member.inputs)
      cols[line] = hull(cols[line], read->cols.inputs(cols[member.line]));
  }
  return cols;
}

int64_t GroupGraph::channel_parts(const Tiling& tiling) const {
  return tiling.channels == 0 ? 1 : ceil_div(extent(members_[0].line).channels, tiling.channels);
}

Range GroupGraph::channels(int64_t line, const Tiling& tiling, int64_t part) const {
  const auto made = [&](int64_t member) {
    const int64_t all = extent(members_[member].line).channels;
    return nth_part(all, tiling.channels == 0 ? all : tiling.channels, part);
  };
  if (lines_[line].maker >= 0) return made(lines_[line].maker);
  Range all;
  for (const auto& [member, read] : lines_[line].readers)
    all = hull(all, flow_.channels_read(members_[member].layer, *read, made(member)));
  return all;
}

std::optional<ValueId> GroupGraph::overwritten() const {
  if (members_.size() > 1 || !lines_[members_[0].line].kept) return std::nullopt;
  const std::optional<ValueId> value = flow_.overwritable(layers_.begin);
  const bool is_kept = value && std::ranges::find(lines_, *value, &Line::value)->kept;
  return is_kept ? value : std::nullopt;
}

}  // namespace cimc::inline midend
