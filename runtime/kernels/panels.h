#pragma once

// Builds the weights of the dense kernel from blocks of cells.

#include <array>
#include <cstdint>
#include <map>
#include <memory_resource>
#include <mutex>
#include <span>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "runtime/kernels/array_kernels.h"
#include "runtime/kernels/simd.h"

namespace cimc::inline runtime {

/// Asks the kernel for huge pages. Every sample streams all weights, and with small pages it would
/// wait for the page tables.
class HugePages : public std::pmr::memory_resource {
 public:
  static constexpr size_t kPage = size_t{2} << 20;

 private:
  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* memory, size_t bytes, size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

/// Holds the packed weights of a program, aligned for any vector. Thread-safe.
class WeightPool {
 public:
  uint8_t* allocate(int64_t bytes);
  /// A lasting copy of `bytes`, shared with all who gave the same.
  const uint8_t* share(std::span<const uint8_t> bytes);

 private:
  static constexpr size_t kAlignment = 4 * kMaxLanes;
  std::mutex mutex_;
  HugePages pages_;
  std::pmr::monotonic_buffer_resource memory_{2 * HugePages::kPage, &pages_};
  std::unordered_set<std::string_view> shared_;
};

class PanelBuilder {
 public:
  /// Where a block's columns go: the row and column of a phase, and the first output channel.
  using Outputs = std::array<int64_t, 3>;

  /// With `repeats`, blocks are likely to recur, as the shifted copies of a kernel do.
  PanelBuilder(Dot dot, WeightPool& pool, bool repeats);

  /// The most columns in a block.
  int64_t width() const { return 2 * lanes_; }

  /// The rows of `cells` take adjacent inputs, from `offset` elements into `row` of the window, and
  /// each input is first raised by its entry of `raises`. Rows of zeros at either end are skipped.
  void add_run(const Outputs& outputs, CellBlock cells, int64_t row, int64_t offset,
               const int32_t* raises);

  /// The rows of `cells` are driven at fixed levels.
  void add_constant(const Outputs& outputs, const CellBlock& cells, const int32_t* levels);

  DenseWeights finish(int64_t row_period, int64_t col_period) const;

 private:
  struct Panel {
    std::vector<DenseWeights::Run> runs;
    std::array<int32_t, 2 * kMaxLanes> constants{};
  };
  Panel& panel_of(const Outputs& outputs, const CellBlock& cells);

  Dot dot_;
  WeightPool& pool_;
  bool repeats_;
  int64_t lanes_ = vector_lanes();
  std::map<std::pair<Outputs, int64_t>, Panel> panels_;  // By outputs and vectors.
  std::vector<uint8_t> buffer_;
  const uint8_t* end_ = nullptr;  // Of the last run.
};

}  // namespace cimc::inline runtime
