#include "runtime/exec/array_contents.h"

#include <algorithm>

#include "machine/isa/rings.h"
#include "runtime/kernels/simd.h"

namespace cimc::inline runtime {
namespace {

/// Lays `patch` over `patches`. Neighbours from one source become one, so that contents are the
/// same whatever the parts in which they were written.
std::vector<Patch> overwritten(const std::vector<Patch>& patches, const Patch& patch) {
  std::vector<Patch> result;
  const auto keep = [&](const Patch& from, Range rows) {
    if (rows.empty()) return;
    Patch* last = result.empty() ? nullptr : &result.back();
    if (last != nullptr && last->rows.end == rows.begin && last->store == from.store &&
        last->origin == from.origin) {
      last->rows.end = rows.end;
    } else {
      result.push_back({rows, from.store, from.origin});
    }
  };
  for (const Patch& old : patches) keep(old, intersect(old.rows, {0, patch.rows.begin}));
  keep(patch, patch.rows);
  for (const Patch& old : patches) keep(old, intersect(old.rows, {patch.rows.end, old.rows.end}));
  return result;
}

void widen_weights(const int8_t* __restrict weights, int64_t count, int16_t* __restrict cells) {
  for (int64_t i = 0; i < count; ++i) cells[i] = int16_t{weights[i]};
}

}  // namespace

std::vector<int16_t> cells_of(const ArrayContents& contents, const Program& program) {
  const SubOperator& sub = program.sub_operators[contents.sub];
  const int64_t pitch = sub.cols.size();
  std::vector<int16_t> cells(sub.rows.size() * pitch + kSlack);
  for (const Patch& patch : contents.patches) {
    for_each_weight_run(sub.tile, patch.rows, sub.cols, [&](int64_t row, Range cols, int64_t at) {
      widen_weights(patch.store + (patch.origin + at), cols.size(),
                    &cells[(row - sub.rows.begin) * pitch + cols.begin - sub.cols.begin]);
    });
  }
  return cells;
}

ContentsTracker::ContentsTracker(const Program& program) : program_(program) {
  for (const Preload& preload : program.preloads) {
    const Range rows = program.sub_operators[preload.seat.sub].rows;
    occupant_of(preload.core, preload.seat).patches = {{rows, program.weights.data(), preload.src}};
  }
}

void ContentsTracker::load(const Load& load, const std::optional<Range>& ring) {
  const auto [before, after, restart] = wrap_access(load.dst, load.bytes, 1, ring);
  load_run({load.src, load.dst, before});
  if (after > 0) load_run({load.src + before, restart, after});
}

void ContentsTracker::load_run(const Load& load) {
  const int64_t end = load.dst + load.bytes;
  split_loaded(load.dst);
  split_loaded(end);
  loaded_.erase(loaded_.lower_bound(load.dst), loaded_.lower_bound(end));
  if (load.bytes > 0) loaded_[load.dst] = {end, load.src - load.dst};
}

void ContentsTracker::write(int64_t core, const Write& write, const std::optional<Range>& ring) {
  const SubOperator& sub = program_.sub_operators[write.sub];
  Patch patch{Range{0, write.rows}.shifted(sub.rows.begin + write.first)};
  const auto [span, fresh] = spans_.try_emplace({write.sub, write.first, write.rows});
  if (fresh) span->second = tile_weights(sub.tile, patch.rows, sub.cols).span;
  if (!span->second.empty()) find_source(span->second, write.src, ring, patch);
  Occupant& occupant = occupant_of(core, write);
  occupant = {overwritten(occupant.patches, patch)};
}

int64_t ContentsTracker::contents_at(int64_t core, const Seat& seat) {
  Occupant& occupant = occupant_of(core, seat);
  if (!occupant.number) {
    const auto [entry, fresh] =
        numbers_.try_emplace({seat.sub, occupant.patches}, contents_.size());
    if (fresh) contents_.push_back(&entry->first);
    occupant.number = entry->second;
  }
  return *occupant.number;
}

ContentsTracker::Occupant& ContentsTracker::occupant_of(int64_t core, const Seat& seat) {
  return occupants_[{core, seat.sub, seat.array, seat.row, seat.col}];
}

void ContentsTracker::split_loaded(int64_t address) {
  const auto next = loaded_.lower_bound(address);
  if (next == loaded_.begin()) return;
  Loaded& before = std::prev(next)->second;
  if (before.end <= address) return;
  loaded_.emplace_hint(next, address, before);
  before.end = address;
}

/// The weight buffer holds `span` of the compact form from `address` on.
void ContentsTracker::find_source(Range span, int64_t address, const std::optional<Range>& ring,
                                  Patch& patch) {
  std::vector<std::array<int64_t, 3>> pieces;  // Place in the span, address in DRAM, bytes.
  const auto add_pieces = [&](int64_t place, Range run) {
    auto loaded = loaded_.upper_bound(run.begin);
    if (loaded != loaded_.begin()) --loaded;
    for (; loaded != loaded_.end() && loaded->first < run.end; ++loaded) {
      const Range held = intersect({loaded->first, loaded->second.end}, run);
      if (held.empty()) continue;
      pieces.push_back(
          {place + held.begin - run.begin, held.begin + loaded->second.shift, held.size()});
    }
  };
  const auto [before, after, restart] = wrap_access(address, span.size(), 1, ring);
  add_pieces(0, {address, address + before});
  if (after > 0) add_pieces(before, {restart, restart + after});
  const auto start = [](const auto& piece) { return piece[1] - piece[0]; };
  const auto in_line = [&](const auto& piece) { return start(piece) == start(pieces[0]); };
  if (!pieces.empty() && std::ranges::all_of(pieces, in_line)) {
    patch.store = program_.weights.data();
    patch.origin = start(pieces[0]) - span.begin;
    return;
  }
  std::vector<int8_t>& bytes = gathered_[pieces];
  if (bytes.empty()) {
    bytes.resize(span.size());
    for (const auto& [place, source, count] : pieces) {
      std::copy_n(program_.weights.begin() + source, count, bytes.begin() + place);
    }
  }
  patch.store = bytes.data();
  patch.origin = -span.begin;
}

}  // namespace cimc::inline runtime
