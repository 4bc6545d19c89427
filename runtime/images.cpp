#include "runtime/images.h"

#include <algorithm>

#include "runtime/simd.h"

namespace cimc {
namespace {

Patch part_of(Patch patch, Range rows, Range cols) {
  patch.rows = intersect(patch.rows, rows);
  patch.cols = intersect(patch.cols, cols);
  return patch;
}

bool is_empty(const Patch& patch) { return patch.rows.empty() || patch.cols.empty(); }

/// Joins the parts in which an image was written, so that they do not make it a new one.
std::vector<Patch> joined(std::vector<Patch> patches) {
  std::ranges::sort(patches);
  std::vector<Patch> result;
  for (const Patch& patch : patches) {
    Patch grown = patch;
    if (!result.empty()) grown.rows = result.back().rows;
    if (!result.empty() && grown == result.back() && grown.rows.end == patch.rows.begin) {
      result.back().rows.end = patch.rows.end;
    } else {
      result.push_back(patch);
    }
  }
  return result;
}

void widen_weights(const int8_t* __restrict weights, int64_t count, int16_t* __restrict cells) {
  for (int64_t i = 0; i < count; ++i) cells[i] = int16_t{weights[i]};
}

}  // namespace

bool is_regular(const Image& image, const Program& program) {
  const SubOperator& sub = program.sub_operators[image.sub];
  return std::ranges::all_of(image.patches, [&](const Patch& patch) {
    return program.sub_operators[patch.sub].tile == sub.tile && patch.row_shift == sub.rows.begin &&
           patch.col_shift == sub.cols.begin;
  });
}

std::vector<int16_t> cells_of(const Image& image, const Program& program) {
  const SubOperator& sub = program.sub_operators[image.sub];
  const int64_t pitch = sub.cols.size();
  std::vector<int16_t> cells(sub.rows.size() * pitch + kSlack);
  for (const Patch& patch : image.patches) {
    for_each_weight_run(
        program.sub_operators[patch.sub].tile, patch.rows.shifted(patch.row_shift),
        patch.cols.shifted(patch.col_shift), [&](int64_t row, Range cols, int64_t offset) {
          const int64_t first = (row - patch.row_shift) * pitch + cols.begin - patch.col_shift;
          widen_weights(patch.store + (patch.origin + offset), cols.size(), &cells[first]);
        });
  }
  return cells;
}

ImageTracker::ImageTracker(const Program& program) : program_(program) {}

void ImageTracker::start_segment() {
  loaded_.clear();
  arrays_.assign(program_.target.cores.count * program_.target.cores.arrays, {});
  for (const Preload& preload : program_.preloads) {
    Patch patch = whole_patch(preload.seat);
    patch.store = program_.weights.data();
    patch.origin = preload.src;
    place(array_at(preload.core, preload.seat), patch);
  }
}

void ImageTracker::load(const Load& load) {
  const int64_t end = load.dst + load.bytes;
  split_loaded(load.dst);
  split_loaded(end);
  loaded_.erase(loaded_.lower_bound(load.dst), loaded_.lower_bound(end));
  if (load.bytes > 0) loaded_[load.dst] = {end, load.src - load.dst};
}

void ImageTracker::write(int64_t core, const Write& write) {
  Patch patch = whole_patch(write);
  patch.rows = Range{write.first, write.first + write.rows}.shifted(write.row);
  const auto [span, fresh] = spans_.try_emplace({write.sub, write.first, write.rows});
  if (fresh) {
    const SubOperator& sub = program_.sub_operators[write.sub];
    span->second = tile_weights(sub.tile, patch.rows.shifted(patch.row_shift), sub.cols).span;
  }
  if (!span->second.empty()) find_source(span->second, write.src, patch);
  place(array_at(core, write), patch);
}

int64_t ImageTracker::image_at(int64_t core, const Seat& seat) {
  Array& array = array_at(core, seat);
  const auto [seen, unseen] = array.seen.try_emplace({seat.sub, seat.row, seat.col});
  if (!unseen) return seen->second;

  const Patch whole = whole_patch(seat);
  std::vector<Patch> patches;
  for (const Patch& written : array.patches) {
    Patch patch = part_of(written, whole.rows, whole.cols);
    if (is_empty(patch)) continue;
    patch.rows = patch.rows.shifted(-seat.row);
    patch.cols = patch.cols.shifted(-seat.col);
    patch.row_shift += seat.row;
    patch.col_shift += seat.col;
    patches.push_back(patch);
  }
  const auto [entry, fresh] =
      numbers_.try_emplace({seat.sub, joined(std::move(patches))}, std::ssize(images_));
  if (fresh) images_.push_back(&entry->first);
  return seen->second = entry->second;
}

ImageTracker::Array& ImageTracker::array_at(int64_t core, const Seat& seat) {
  return arrays_[core * program_.target.cores.arrays + seat.array];
}

Patch ImageTracker::whole_patch(const Seat& seat) const {
  const SubOperator& sub = program_.sub_operators[seat.sub];
  const int64_t row_shift = sub.rows.begin - seat.row, col_shift = sub.cols.begin - seat.col;
  return {sub.rows.shifted(-row_shift), sub.cols.shifted(-col_shift), row_shift, col_shift,
          seat.sub};
}

void ImageTracker::split_loaded(int64_t address) {
  const auto next = loaded_.lower_bound(address);
  if (next == loaded_.begin()) return;
  Loaded& before = std::prev(next)->second;
  if (before.end <= address) return;
  loaded_.emplace_hint(next, address, before);
  before.end = address;
}

/// The weight buffer holds `span` of the compact form from `address` on.
void ImageTracker::find_source(Range span, int64_t address, Patch& patch) {
  std::vector<std::array<int64_t, 3>> pieces;  // Place in the span, address in DRAM, bytes.
  auto loaded = loaded_.upper_bound(address);
  if (loaded != loaded_.begin()) --loaded;
  for (; loaded != loaded_.end() && loaded->first < address + span.size(); ++loaded) {
    const Range held =
        intersect({loaded->first, loaded->second.end}, {address, address + span.size()});
    if (held.empty()) continue;
    pieces.push_back({held.begin - address, held.begin + loaded->second.shift, held.size()});
  }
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

void ImageTracker::place(Array& array, const Patch& patch) {
  array.seen.clear();
  const auto covered = std::ranges::partition(array.patches, [&](const Patch& old) {
    return is_empty(part_of(old, patch.rows, patch.cols));
  });
  const std::vector<Patch> hit(covered.begin(), covered.end());
  array.patches.erase(covered.begin(), covered.end());
  for (const Patch& old : hit) {
    for (const Patch& rest : {part_of(old, {old.rows.begin, patch.rows.begin}, old.cols),
                              part_of(old, {patch.rows.end, old.rows.end}, old.cols),
                              part_of(old, patch.rows, {old.cols.begin, patch.cols.begin}),
                              part_of(old, patch.rows, {patch.cols.end, old.cols.end})}) {
      if (!is_empty(rest)) array.patches.push_back(rest);
    }
  }
  array.patches.push_back(patch);
}

}  // namespace cimc
