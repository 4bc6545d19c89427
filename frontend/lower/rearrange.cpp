#include <algorithm>
#include <ranges>

#include "frontend/lower/builder.h"

namespace cimc::inline frontend::importer {
namespace {

/// Each place in a block that moves to the channels takes a layer of its own.
constexpr int64_t kMaxBlock = 64;

/// The digits that move from one axis to another.
class Moves {
 public:
  explicit Moves(Alignment alignment) : alignment_(std::move(alignment)) {}

  Alignment between(Axis from, Axis to) const {
    Alignment result;
    for (const auto [a, b] : std::views::zip(alignment_.from, alignment_.to)) {
      if (a.axis != from || b.axis != to) continue;
      result.from.push_back(a);
      result.to.push_back(b);
    }
    return result;
  }

  bool are_possible() const {
    return std::ranges::all_of(std::views::zip(alignment_.from, alignment_.to), [](auto move) {
      const auto& [a, b] = move;
      if (a.axis == Axis::kImage || b.axis == Axis::kImage) return a == b;
      return a.axis == b.axis || a.axis == Axis::kChannel || b.axis == Axis::kChannel;
    });
  }

  bool keep_pixels() const {
    return std::ranges::all_of(std::views::zip(alignment_.from, alignment_.to), [](auto move) {
      const auto& [a, b] = move;
      return a == b || (a.axis == Axis::kChannel && b.axis == Axis::kChannel);
    });
  }

 private:
  Alignment alignment_;
};

/// The taps along `axis` for the block's place that lies `shift` inputs further on.
Taps taps_along(const Moves& moves, Axis axis, int64_t shift, int64_t phase_step) {
  const Alignment kept = moves.between(axis, axis);
  const std::vector<int64_t> from = offsets(kept.from), to = offsets(kept.to);
  const std::vector<int64_t> spread = offsets(moves.between(Axis::kChannel, axis).to);
  std::vector<int64_t> index(to.size() * spread.size());
  std::vector<int32_t> phases(index.size());
  for (size_t i = 0; i < to.size(); ++i) {
    for (const auto [phase, offset] : std::views::enumerate(spread)) {
      index[to[i] + offset] = from[i] + shift;
      phases[to[i] + offset] = static_cast<int32_t>(phase * phase_step);
    }
  }
  Taps taps = picking_taps(index);
  if (spread.size() > 1) taps.phase = std::move(phases);
  return taps;
}

}  // namespace

View with_channels_in_order(View view) {
  view.channels = pick(view.channels, offsets(digits_on(view.layout, Axis::kChannel)));
  view.layout = simplified(renumbered(view.layout, Axis::kChannel));
  return view;
}

std::optional<View> rearrange(GraphBuilder& builder, View view, const Layout& target) {
  if (simplified(view.layout) == simplified(target)) return view;
  view = with_channels_in_order(std::move(view));
  // The channels go to the target's order last, so that they never keep digits from joining.
  const std::optional<Alignment> alignment = align(view.layout, renumbered(target, Axis::kChannel));
  if (!alignment) return std::nullopt;
  const Moves moves(*alignment);
  const Alignment rows = moves.between(Axis::kRow, Axis::kChannel);
  const Alignment cols = moves.between(Axis::kCol, Axis::kChannel);
  const int64_t block = extent_of(rows.from).size() * extent_of(cols.from).size();
  if (!moves.are_possible() || block > kMaxBlock) return std::nullopt;

  const std::vector<int64_t> places = offsets(digits_on(target, Axis::kChannel));
  View result{simplified(target), Channels(places.size()), view.exclusive, view.coding};
  if (moves.keep_pixels()) {
    for (const auto [place, channel] : std::views::zip(places, view.channels)) {
      result.channels[place] = channel;
    }
    return result;
  }

  const Alignment kept = moves.between(Axis::kChannel, Axis::kChannel);
  const std::vector<int64_t> x_phases = offsets(moves.between(Axis::kChannel, Axis::kCol).from);
  const std::vector<int64_t> phases =
      outer_sum(offsets(moves.between(Axis::kChannel, Axis::kRow).from), x_phases);
  const std::vector<int64_t> kept_places = offsets(kept.to);
  view.channels = pick(view.channels, outer_sum(phases, offsets(kept.from)));
  view.exclusive = view.exclusive && block == 1;
  Extent extent = result.extent();
  extent.channels = std::ssize(kept_places);
  for (const auto [row, row_place] : std::views::zip(offsets(rows.from), offsets(rows.to))) {
    for (const auto [col, col_place] : std::views::zip(offsets(cols.from), offsets(cols.to))) {
      Resample resample{taps_along(moves, Axis::kRow, row, std::ssize(x_phases)),
                        taps_along(moves, Axis::kCol, col, 1), std::ssize(phases)};
      const View part = builder.add_resample(std::move(resample), view, channels_first(extent));
      for (const auto [place, channel] : std::views::zip(kept_places, part.channels)) {
        result.channels[places[row_place + col_place + place]] = channel;
      }
    }
  }
  result.exclusive = true;
  return result;
}

}  // namespace cimc::inline frontend::importer
