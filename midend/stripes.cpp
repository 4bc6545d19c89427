#include "midend/stripes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "midend/counts.h"

namespace cimc::inline midend {
namespace {

/// Enough for a pipeline to fill, and for the gap between its last two images to be the steady one.
constexpr int64_t kSampledImages = 4;

}  // namespace

int64_t stripe_unit(const GroupGraph& group) {
  int64_t coarsest = group.members()[0].rows;
  for (const GroupGraph::Member& member : group.members()) {
    if (member.rows > 1) coarsest = std::min(coarsest, member.rows);
  }
  // Strides are nearly always powers of two, and padding blurs the ratio.
  return int64_t{1} << std::lround(std::log2(ratio(group.members()[0].rows, coarsest)));
}

Stripes::Stripes(const GroupGraph& group, const Tiling& tiling, Detail detail)
    : lines_(std::ssize(group.lines())), done_(group.members().size()) {
  const std::vector<GroupGraph::Member>& members = group.members();
  const int64_t first_rows = members[0].rows;
  if (tiling.pipelined) {
    period_ = ceil_div(first_rows, tiling.height);
    heights_ = tiling.heights;
    images_ = detail == Detail::kExact ? group.images() : std::min(group.images(), kSampledImages);
  } else {
    period_ = ceil_div(stripe_unit(group), tiling.height);
    for (const GroupGraph::Member& member : members) {
      // What padding adds to the ratio of two heights is not rounded up.
      const int64_t scaled = (4 * member.rows * tiling.height + 3 * first_rows) / (4 * first_rows);
      heights_.push_back(std::clamp<int64_t>(scaled, 1, member.rows));
    }
  }

  const auto is_finished = [&] {
    return std::ranges::equal(members, done_, [&](const GroupGraph::Member& member, int64_t done) {
      return done == images_ * member.rows;
    });
  };
  std::vector<int64_t> before;
  while (!is_finished()) {
    before = done_;
    tiling.pipelined ? advance_pipelined(group) : advance_in_order(group, tiling.staggered, before);
    record(group, before);
    if (detail == Detail::kSampled && !tiling.pipelined) skip_steady_steps(group);
  }
}

/// Every layer, in order, makes as much of a stripe as its inputs allow.
void Stripes::advance_in_order(const GroupGraph& group, bool staggered,
                               std::span<const int64_t> before) {
  for (const auto& [index, member] : group.members() | std::views::enumerate) {
    int64_t end = std::min(done_[index] + heights_[index], member.rows);
    for (const auto& [line, read] : member.inputs) {
      const int64_t maker = group.lines()[line].maker;
      if (maker < 0) continue;
      const bool lags = staggered && !(group.on_arrays(index) && group.on_arrays(maker));
      end = std::min(end, read->rows.ready(lags ? before[maker] : done_[maker]));
    }
    done_[index] = std::max(done_[index], end);
  }
}

/// Every layer makes its next stripe, if earlier steps made the inputs. None gets ahead of an even
/// pace, as its rows would only wait.
void Stripes::advance_pipelined(const GroupGraph& group) {
  for (const auto& [index, member] :
       group.members() | std::views::enumerate | std::views::reverse) {
    const int64_t image = done_[index] / member.rows, row = done_[index] % member.rows;
    const int64_t end = std::min(row + heights_[index], member.rows);
    const auto is_ready = [&](const GroupGraph::Member::Input& input) {
      const int64_t maker = group.lines()[input.line].maker;
      return maker < 0 ||
             done_[maker] >= image * group.members()[maker].rows + input.read->rows.needed_end(end);
    };
    const bool is_due = done_[index] * period_ / member.rows <= steps();
    if (image < images_ && is_due && std::ranges::all_of(member.inputs, is_ready))
      done_[index] += end - row;
  }
}

int64_t Stripes::needed_from(const GroupGraph& group, int64_t line) const {
  int64_t first = INT64_MAX;
  if (group.lines()[line].kept) return first;
  for (const auto& [member, read] : group.lines()[line].readers) {
    const int64_t height = group.members()[member].rows;
    const int64_t image = done_[member] / height, row = done_[member] % height;
    if (image < images_)
      first = std::min(first, image * group.extent(line).rows + read->rows.first_needed(row));
  }
  return first;
}

void Stripes::record(const GroupGraph& group, std::span<const int64_t> before) {
  for (const auto& [index, line] : group.lines() | std::views::enumerate) {
    const int64_t rows = group.extent(index).rows;
    const Range live = steps() > 0 ? table_[table_.size() - lines_].live : Range{};
    Range made{live.end, live.end};
    if (line.maker >= 0) made = {before[line.maker], done_[line.maker]};
    int64_t read_from = INT64_MAX;
    for (const auto& [member, read] : line.readers) {
      if (!line.fetched) break;
      const int64_t height = group.members()[member].rows;
      const int64_t first = before[member] / height * rows, begin = before[member] % height;
      if (before[member] < images_ * height)
        read_from = std::min(read_from, first + read->rows.first_needed(begin));
      if (done_[member] == before[member]) continue;
      made.end =
          std::max(made.end, first + read->rows.needed_end(begin + done_[member] - before[member]));
    }
    if (line.fetched) made.begin = std::clamp(read_from, made.begin, made.end);
    table_.push_back(
        {made, {std::clamp(needed_from(group, index), live.begin, made.end), made.end}});
  }
  repeats_.push_back(1);
}

/// Once two steps in a row are alike, so are all that follow until some layer nears its end.
void Stripes::skip_steady_steps(const GroupGraph& group) {
  if (steps() < 2) return;
  const std::span<const RowStep> previous = step(steps() - 2);
  const std::span<RowStep> last = std::span(table_).last(lines_);
  for (const auto& [index, line] : group.lines() | std::views::enumerate) {
    if (previous[index].made.size() != last[index].made.size() ||
        (!line.kept && previous[index].live.size() != last[index].live.size())) {
      return;
    }
  }
  int64_t count = INT64_MAX;
  for (const auto& [index, member] : group.members() | std::views::enumerate) {
    const int64_t height = last[member.line].made.size();
    if (height > 0) count = std::min(count, (member.rows - done_[index]) / height - 1);
  }
  if (count <= 0 || count == INT64_MAX) return;
  for (const auto& [index, member] : group.members() | std::views::enumerate)
    done_[index] += count * last[member.line].made.size();
  for (auto&& [line, rows] : last | std::views::enumerate) {
    const int64_t shift = count * rows.made.size();
    rows = {rows.made.shifted(shift), rows.live.shifted(shift)};
    // A reader that takes several steps for a row can fall behind, though two steps were alike.
    rows.live.begin = std::min(rows.live.begin, needed_from(group, line));
  }
  repeats_.back() += count;
}

}  // namespace cimc::inline midend
