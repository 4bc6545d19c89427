#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "backend/tiling/blocking.h"
#include "midend/schedule.h"

namespace cimc::inline backend {

/// A window of a value in the SRAM. Each row, [images][cols][channels], has its own address and
/// lifetime, so a line buffer holds just the rows that are still needed, and the stripes of
/// different layers take turns in the same bytes.
struct Buffer {
  struct Row {
    int64_t address = 0;
    Range pieces;  // From the first that touches it to the last.
  };

  ValueId value = 0;
  Range images, cols, channels;
  int64_t element_bytes = 1;
  bool fetched = false;
  std::vector<Row> rows;       // By row of the value.
  int64_t most_rows_live = 0;  // Its height as a line buffer.

  int64_t pixel_bytes() const { return channels.size() * element_bytes; }
  int64_t row_bytes() const { return images.size() * cols.size() * pixel_bytes(); }
};

inline constexpr int64_t kNoBuffer = -1;

struct MemoryPlan {
  struct PieceMemory {
    int64_t output = kNoBuffer;  // Direct work has no buffers for what is in DRAM.
    std::vector<int64_t> reads;  // In step with the layer's reads.
    Range scratch;
  };
  /// Rows of a buffer, or a piece's scratch, that were given adjacent addresses.
  struct Allocation {
    int64_t buffer = kNoBuffer;
    Range rows, addresses, pieces;
  };

  std::vector<Buffer> buffers;
  std::vector<PieceMemory> pieces;
  std::vector<Allocation> allocations;
  int64_t peak_bytes = 0;
  bool is_tight = false;  // It fits only by reusing bytes at once, so their writers often wait.
};

/// Gives every row its place in the SRAM. Nothing if the free space gets too broken up.
std::optional<MemoryPlan> plan_memory(const Dataflow& flow, const Schedule& schedule,
                                      std::span<const Blocking> blockings, int64_t capacity);

}  // namespace cimc::inline backend
