#include "runtime/slow_chip.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "runtime/schedule/order.h"

namespace cimc::simulation {
namespace {

using Bytes = std::vector<uint8_t>;

/// A row or a column of a tile's matrix.
struct Line {
  int64_t y, x, group, channel;
};

Line line_at(int64_t index, int64_t width, int64_t groups, int64_t channels) {
  const int64_t pixel = index / (groups * channels);
  return {pixel / width, pixel % width, index / channels % groups, index % channels};
}

/// Which byte of the compact form a cell holds.
std::optional<int64_t> source_of(const Tile& t, int64_t row, int64_t col) {
  const Line out = line_at(col, t.x.outputs(), t.groups, t.out_channels);
  int64_t compact_row = t.compact_rows() - (t.rows() - row);
  if (row < t.input_rows()) {
    const Line in = line_at(row, t.x.inputs, t.groups, t.in_channels);
    const auto ky = t.y.tap(in.y, out.y), kx = t.x.tap(in.x, out.x);
    if (!ky || !kx || in.group != out.group) return std::nullopt;
    compact_row = (*ky * t.x.kernel + *kx) * t.in_channels + in.channel;
  } else if (out.y < t.y.behind || out.x < t.x.behind) {
    return std::nullopt;
  }
  return compact_row * t.pixel_outputs() + col % t.pixel_outputs();
}

float combined(Combine combine, float v, float r) {
  const float results[] = {v, v + r, v * r, v / r, std::min(v, r), std::max(v, r)};
  return results[static_cast<int>(combine)];
}

int32_t rounded(float v, int32_t zero, int64_t most) {
  if (std::isnan(v)) return 0;
  return static_cast<int32_t>(std::clamp<double>(std::nearbyint(v) + zero, 0, most));
}

int32_t code_of(const Epilogue& e, int32_t sum, float divisor, int32_t operand, int64_t c) {
  float v = static_cast<float>(sum + (e.bias.empty() ? 0 : e.bias[c])) / divisor;
  if (!e.scale.empty()) v *= e.scale[c];
  if (!e.shift.empty()) v += e.shift[c];
  auto r = static_cast<float>(operand - (e.operand_zero.empty() ? 0 : e.operand_zero[c]));
  if (!e.operand_scale.empty()) r *= e.operand_scale[c];
  if (!e.operand_shift.empty()) r += e.operand_shift[c];
  v = combined(e.combine, v, r);
  if (!e.slope.empty()) v = std::max(v, 0.0F) + std::min(v, 0.0F) * e.slope[c];
  if (!e.low.empty()) v = std::min(std::max(v, e.low[c]), e.high[c]);
  if (!e.table.empty()) v = e.table[rounded(v, e.table_zero, std::ssize(e.table) - 1)];
  if (!e.table_scale.empty()) v *= e.table_scale[c];
  return rounded(v, e.zero, e.bytes == 1 ? 255 : 65535);
}

class SlowChip {
 public:
  SlowChip(const Program& program, Bytes& dram)
      : program_(program),
        target_(program.target),
        dram_(dram),
        sram_(target_.sram.bytes()),
        weight_buffer_(target_.weight_buffer.bytes()) {
    for (const Preload& preload : program.preloads) {
      select(preload.core);
      const int64_t rows = program.sub_operators[preload.seat.sub].rows.size();
      write(preload.seat, {0, rows}, &program.weights[preload.src], 0);
    }
  }

  void select(int64_t core) {
    core_ = &cores_[core];
    core_->local.resize(target_.local_bytes());
    core_->accumulators.resize(target_.cores.accumulators);
    core_->cells.resize(target_.cores.arrays * target_.array.rows * target_.array.cols);
  }

  void operator()(const Fetch& t) { transfer(t, dram_, sram_); }
  void operator()(const Store& t) { transfer(t, sram_, dram_); }
  void operator()(const Feed& t) { transfer(t, sram_, core_->local); }
  void operator()(const Load& l) {
    std::copy_n(&program_.weights[l.src], l.bytes, &weight_buffer_[l.dst]);
  }

  void operator()(const Write& w) {
    const SubOperator& sub = program_.sub_operators[w.sub];
    int64_t first = sub.tile.compact_bytes();
    for (int64_t r = w.first; r < w.first + w.rows; ++r) {
      for (int64_t col = sub.cols.begin; col < sub.cols.end; ++col) {
        first = std::min(first, source_of(sub.tile, sub.rows.begin + r, col).value_or(first));
      }
    }
    write(w, {w.first, w.first + w.rows}, weight_buffer_.data() + w.src, first);
  }

  void operator()(const Mac& m) {
    const Tile& t = program_.sub_operators[m.sub].tile;
    for (int64_t ty = 0; ty < t.y.sweep(m.rows); ++ty) {
      for (int64_t tx = 0; tx < t.x.sweep(m.cols); ++tx) activate(m, ty, tx);
    }
  }

  void operator()(const Drain& d) {
    finish(d, [&](int64_t y, int64_t x, int64_t c) {
      return std::exchange(core_->accumulators[d.src + (y * d.cols + x) * d.channels + c], 0);
    });
  }

  void operator()(const Reduce& r) {
    const LayerParameters& layer = program_.layers[r.layer];
    const Pool pool = pool_of(layer);
    finish(r, [&](int64_t y, int64_t x, int64_t c) {
      int32_t sum = pool.maximum ? std::numeric_limits<int32_t>::min() : 0;
      for (int64_t tap = 0; tap < r.kernel_rows * r.kernel_cols; ++tap) {
        const int64_t iy = y * pool.y.stride + tap / r.kernel_cols * pool.y.dilation - r.pad_top;
        const int64_t ix = x * pool.x.stride + tap % r.kernel_cols * pool.x.dilation - r.pad_left;
        if (iy < 0 || iy >= r.in_rows || ix < 0 || ix >= r.in_cols) continue;
        const int32_t value = core_->local[r.src + (iy * r.in_cols + ix) * r.channels + c] -
                              layer.input_zero[r.channel + c];
        sum = pool.maximum ? std::max(sum, value) : sum + value;
      }
      return sum;
    });
  }

  void operator()(const Sample& s) {
    const LayerParameters& layer = program_.layers[s.layer];
    const auto& [ty, tx, phases] = std::get<Resample>(layer.reduction);
    finish(s, [&](int64_t y, int64_t x, int64_t c) {
      y += s.top, x += s.left;
      const int64_t phase =
          (ty.phase.empty() ? 0 : ty.phase[y]) + (tx.phase.empty() ? 0 : tx.phase[x]);
      const int32_t zero =
          layer.input_zero[phase * std::ssize(layer.input_zero) / phases + s.channel + c];
      int32_t sum = 0;
      for (int64_t i = y * ty.taps; i < (y + 1) * ty.taps; ++i) {
        for (int64_t j = x * tx.taps; j < (x + 1) * tx.taps; ++j) {
          const int64_t pixel = (ty.index[i] - s.in_top) * s.in_cols + tx.index[j] - s.in_left;
          const int32_t code = core_->local[s.src + (pixel * phases + phase) * s.channels + c];
          sum += ty.weight[i] * tx.weight[j] * (code - zero);
        }
      }
      return sum;
    });
  }

 private:
  struct Core {
    Bytes local;
    std::vector<int32_t> accumulators;
    std::vector<int8_t> cells;
  };

  static Pool pool_of(const LayerParameters& layer) {
    const auto* pool = std::get_if<Pool>(&layer.reduction);
    return pool != nullptr ? *pool : Pool{};
  }

  static void transfer(const Transfer& t, const Bytes& from, Bytes& to) {
    for (int64_t pixel = 0; pixel < t.rows * t.cols; ++pixel) {
      const int64_t y = pixel / t.cols, x = pixel % t.cols;
      for (int64_t c = 0; c < t.channels; ++c) {
        to[t.dst + y * t.dst_row + x * t.dst_col + c] =
            from[t.src + y * t.src_row + x * t.src_col + c * t.src_channel];
      }
    }
  }

  int8_t& cell(const Seat& seat, int64_t row, int64_t col) {
    const int64_t array_row = seat.array * target_.array.rows + seat.row + row;
    return core_->cells[array_row * target_.array.cols + seat.col + col];
  }

  void write(const Seat& seat, Range rows, const int8_t* compact, int64_t first) {
    const SubOperator& sub = program_.sub_operators[seat.sub];
    for (int64_t r = rows.begin; r < rows.end; ++r) {
      for (int64_t c = 0; c < sub.cols.size(); ++c) {
        const auto source = source_of(sub.tile, sub.rows.begin + r, sub.cols.begin + c);
        cell(seat, r, c) = source ? compact[*source - first] : 0;
      }
    }
  }

  int32_t drive(const Mac& m, const SubOperator& sub, int64_t ty, int64_t tx, int64_t row) const {
    const Tile& t = sub.tile;
    if (row >= t.input_rows()) return row == t.input_rows() ? 1 : 255;
    const Line in = line_at(row, t.x.inputs, 1, t.pixel_inputs());
    const int64_t y = ty * t.y.advance * t.y.stride + in.y * t.y.gap - m.pad_top;
    const int64_t x = tx * t.x.advance * t.x.stride + in.x * t.x.gap - m.pad_left;
    if (y < 0 || y >= m.in_rows || x < 0 || x >= m.in_cols) return 0;
    return core_->local[m.src + (y * m.in_cols + x) * t.pixel_inputs() + in.channel] -
           program_.layers[sub.layer].input_zero[sub.in_channel + in.channel];
  }

  void activate(const Mac& m, int64_t ty, int64_t tx) {
    const SubOperator& sub = program_.sub_operators[m.sub];
    const Tile& t = sub.tile;
    const int64_t cols = sub.cols.size();
    std::vector<int32_t> sums(cols);
    for (int64_t r = 0; r < sub.rows.size(); ++r) {
      const int32_t level = drive(m, sub, ty, tx, sub.rows.begin + r);
      const int8_t* cells = &cell(m, r, 0);
      int32_t* sum = sums.data();
      for (int64_t c = 0; c < cols; ++c) sum[c] += level * cells[c];
    }
    for (int64_t c = 0; c < cols; ++c) {
      const Line out = line_at(sub.cols.begin + c, t.x.outputs(), 1, t.pixel_outputs());
      const int64_t y = ty * t.y.advance + out.y - t.y.behind;
      const int64_t x = tx * t.x.advance + out.x - t.x.behind;
      if (y < 0 || y >= m.rows || x < 0 || x >= m.cols) continue;
      core_->accumulators[m.dst + (y * m.cols + x) * t.pixel_outputs() + out.channel] += sums[c];
    }
  }

  template <class SumAt>
  void finish(const Finish& f, SumAt sum_at) {
    const LayerParameters& layer = program_.layers[f.layer];
    const Pool pool = pool_of(layer);
    for (int64_t i = 0; i < f.rows * f.cols * f.channels; ++i) {
      const Line at = line_at(i, f.cols, 1, f.channels);
      int32_t value = sum_at(at.y, at.x, at.channel);
      for (int64_t p = 0; p < f.partials; ++p) {
        int32_t partial = 0;
        std::memcpy(&partial, &sram_[f.partial + p * f.partial_stride + 4 * i], 4);
        value = pool.maximum ? std::max(value, partial) : value + partial;
      }
      if (f.spill == 0) {
        const int32_t divisor = pool.row_divisors.empty() ? 1
                                                          : pool.row_divisors[f.top + at.y] *
                                                                pool.col_divisors[f.left + at.x];
        const int64_t operand =
            f.operand + at.y * f.operand_row + at.x * f.operand_col + at.channel;
        value = code_of(layer.epilogue, value, static_cast<float>(divisor), core_->local[operand],
                        f.channel + at.channel);
      }
      const int64_t bytes = f.spill != 0 ? 4 : layer.epilogue.bytes;
      std::memcpy(&sram_[f.dst + at.y * f.dst_row + at.x * f.dst_col + at.channel * bytes], &value,
                  bytes);
    }
  }

  const Program& program_;
  const Target& target_;
  Bytes& dram_;
  Bytes sram_;
  std::vector<int8_t> weight_buffer_;
  std::map<int64_t, Core> cores_;
  Core* core_ = nullptr;
};

}  // namespace

Bytes run_slowly(const Program& program, Bytes dram) {
  dram.resize(std::get<Segment>(program.steps[0]).dram_bytes);
  SlowChip chip(program, dram);
  const int64_t engines = engine_count(program.target.cores.count);
  for (ExecutionOrder order(segments_of(program)[0]->queues, engines, Turns::kOneEach);
       order.next();) {
    chip.select(core_of(order.engine()));
    std::visit(chip, order.cursor()->operation);
  }
  return dram;
}

}  // namespace cimc::simulation
