#include "runtime/kernels/panels.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <ranges>

namespace cimc::inline runtime {
namespace {

/// The rows from the first to the last that is not all zeros.
Range rows_in_use(const CellBlock& cells) {
  static constexpr int16_t kZeros[2 * kMaxLanes] = {};
  const auto is_zero = [&](int64_t row) {
    return std::memcmp(cells.first + row * cells.pitch, kZeros, cells.cols * sizeof(int16_t)) == 0;
  };
  Range rows{0, cells.rows};
  while (!rows.empty() && is_zero(rows.begin)) ++rows.begin;
  while (!rows.empty() && is_zero(rows.end - 1)) --rows.end;
  return rows;
}

}  // namespace

void* HugePages::do_allocate(size_t bytes, size_t /*alignment*/) {
  void* memory = ::operator new(bytes, std::align_val_t{kPage});
  madvise(memory, bytes, MADV_HUGEPAGE);  // A hint, so it may fail.
  return memory;
}

void HugePages::do_deallocate(void* memory, size_t /*bytes*/, size_t /*alignment*/) {
  ::operator delete(memory, std::align_val_t{kPage});
}

uint8_t* WeightPool::allocate(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  return static_cast<uint8_t*>(memory_.allocate(bytes, kAlignment));
}

const uint8_t* WeightPool::share(std::span<const uint8_t> bytes) {
  const std::string_view wanted(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const std::scoped_lock lock(mutex_);
  auto found = shared_.find(wanted);
  if (found == shared_.end()) {
    auto* copy = static_cast<char*>(memory_.allocate(wanted.size(), kAlignment));
    found = shared_.emplace(copy, wanted.copy(copy, wanted.size())).first;
  }
  return reinterpret_cast<const uint8_t*>(found->data());
}

PanelBuilder::PanelBuilder(Dot dot, WeightPool& pool, bool repeats)
    : dot_(dot), pool_(pool), repeats_(repeats) {}

void PanelBuilder::add_run(const Outputs& outputs, CellBlock cells, int64_t row, int64_t offset,
                           const int32_t* raises) {
  const Range used = rows_in_use(cells);
  if (used.empty()) return;
  cells.first += used.begin * cells.pitch;
  cells.rows = used.size();

  const int64_t steps = ceil_div(cells.rows, dot_depth(dot_));
  const int64_t bytes = 4 * steps * round_up(cells.cols, lanes_);
  if (repeats_) buffer_.resize(bytes);
  uint8_t* packed = repeats_ ? buffer_.data() : pool_.allocate(bytes);
  interleave(cells, dot_, packed);

  Panel& panel = panel_of(outputs, cells);
  panel.runs.push_back({static_cast<int32_t>(row),
                        static_cast<int32_t>((offset + used.begin) * element_bytes(dot_)),
                        static_cast<int32_t>(steps), repeats_ ? pool_.share(buffer_) : packed});
  end_ = panel.runs.back().weights + bytes;
  if (raises != nullptr) add_rows(cells, raises + used.begin, panel.constants.data());
}

void PanelBuilder::add_constant(const Outputs& outputs, const CellBlock& cells,
                                const int32_t* levels) {
  if (rows_in_use(cells).empty()) return;
  add_rows(cells, levels, panel_of(outputs, cells).constants.data());
}

DenseWeights PanelBuilder::finish(int64_t row_period, int64_t col_period) const {
  DenseWeights weights{.dot = dot_, .row_period = row_period, .col_period = col_period};
  for (const auto& [key, panel] : panels_) {
    const auto& [outputs, vectors] = key;
    const auto [row, col, channel] = outputs;
    auto& phases = weights.phases;
    if (phases.empty() || phases.back().row != row || phases.back().col != col) {
      phases.push_back({row, col, {std::ssize(weights.panels), std::ssize(weights.panels)}});
    }
    ++phases.back().panels.end;
    weights.panels.push_back({static_cast<int32_t>(channel), static_cast<int32_t>(vectors),
                              static_cast<int32_t>(weights.runs.size()),
                              static_cast<int32_t>(panel.runs.size()),
                              static_cast<int32_t>(weights.constants.size())});
    weights.runs.append_range(panel.runs);
    weights.constants.append_range(std::span(panel.constants).first(vectors * lanes_));
  }
  // Behind the last panel's weights, the pool most often holds those of the next sub-operator.
  const uint8_t* next = end_;
  for (DenseWeights::Panel& panel : std::views::reverse(weights.panels)) {
    panel.next_weights = next;
    if (panel.runs > 0) next = weights.runs[panel.first_run].weights;
  }
  return weights;
}

PanelBuilder::Panel& PanelBuilder::panel_of(const Outputs& outputs, const CellBlock& cells) {
  return panels_[{outputs, ceil_div(cells.cols, lanes_)}];
}

}  // namespace cimc::inline runtime
