#include "runtime/verify/accesses.h"

#include <cstdlib>

#include "machine/isa/rings.h"
#include "runtime/verify/check_tables.h"
#include "runtime/verify/seating.h"
#include "runtime/verify/violation.h"

namespace cimc::inline runtime {
namespace {

using enum Space;

void require_entries(std::string_view what, int64_t end, int64_t entries) {
  require(end <= entries, "it needs {} {}, and its layer has {}", end, what, entries);
}

/// The inputs that windows pass over, with their padding, must be no more than a memory can hold.
void limit_reach(int64_t rows, int64_t cols, int64_t channels) {
  require(capped_product({rows, cols, channels}) <= kMaxNumber,
          "its windows reach over more than {} bytes, padding included", kMaxNumber);
}

int64_t reach(const TileAxis& axis, int64_t outputs, int64_t pad, int64_t block) {
  const int64_t span = std::max(axis.inputs * axis.gap, axis.kernel * axis.dilation);
  return std::max(axis.sweep(outputs) * axis.advance * axis.stride + span, pad + block);
}

int64_t reach(const Window& window, int64_t outputs, int64_t pad, int64_t block) {
  return outputs * window.stride + window.span() + std::abs(pad) + block;
}

/// One past the last of `count` places that lie `step` apart.
int64_t end_of(int64_t first, int64_t count, int64_t step) {
  return first + (count - 1) * step + 1;
}

/// The taps of `count` outputs must lie in `block`, unless their weight is zero.
void check_taps(std::string_view axis, const Taps& taps, int64_t first, int64_t count, int64_t step,
                Range block) {
  const int64_t end = end_of(first, count, step);
  require(end <= std::ssize(taps.index) / taps.taps, "its layer has no taps for {} {}", axis,
          end - 1);
  for (int64_t output = first; output < end; output += step) {
    for (int64_t i = output * taps.taps; i < (output + 1) * taps.taps; ++i) {
      require(taps.weight[i] == 0 || block.contains(taps.index[i]),
              "a tap reads {} {}, outside the block's {}..{}", axis, taps.index[i], block.begin,
              block.end);
    }
  }
}

}  // namespace

const std::vector<Access>& AccessLister::operator()(const Instruction& instruction) {
  accesses_.clear();
  ring_ = access_ring(instruction);
  std::visit([&](const auto& op) { list(op); }, instruction.operation);
  return accesses_;
}

void AccessLister::limit_work(std::initializer_list<int64_t> factors) {
  const int64_t work = capped_product(factors);
  require(work <= kMaxWork, "it does more than {} steps of work", kMaxWork);
  require((total_work_ += work) <= kMaxTotalWork, "the program does more than {} steps of work",
          kMaxTotalWork);
}

void AccessLister::add(Space space, bool writes, const Footprint& footprint) {
  require(!writes || !footprint.folds(), "its destination's strides make rows or columns overlap");
  if (!footprint.hull().empty()) accesses_.emplace_back(space, writes, footprint);
}

void AccessLister::read(Space space, const Footprint& footprint) { add(space, false, footprint); }
void AccessLister::write(Space space, const Footprint& footprint) { add(space, true, footprint); }

/// `footprint_at(start, rows)` gives that of some of the rows. In the SRAM they may wrap.
void AccessLister::add_rows(Space space, bool writes, int64_t start, Footprint::Axis rows,
                            auto footprint_at) {
  if (space != kSram || !ring_) return add(space, writes, footprint_at(start, rows));
  const auto add_part = [&](int64_t first, int64_t count) {
    add(space, writes, footprint_at(first, Footprint::Axis{count, rows.stride}));
    require(accesses_.back().footprint.hull().end <= ring_->end,
            "a row straddles the end of its ring, or goes round twice");
  };
  const auto [before, after, restart] = wrap_access(start, rows.count, rows.stride, ring_);
  add_part(start, before);
  if (after == 0) return;
  add_part(restart, after);
  require(!writes || !common_address(accesses_.end()[-2].footprint, accesses_.back().footprint),
          "its rows go round their ring, and overlap");
}

/// In the weight buffer.
void AccessLister::add_bytes(bool writes, int64_t start, int64_t bytes) {
  require(!ring_ || bytes <= ring_->size(), "its {} bytes are more than their ring holds", bytes);
  const auto [before, after, restart] = wrap_access(start, bytes, 1, ring_);
  add(kWeightBuffer, writes, {start, before});
  if (after > 0) add(kWeightBuffer, writes, {restart, after});
}

void AccessLister::transfer(const Transfer& t, Space from, Space to) {
  limit_work({t.rows, t.cols, t.channels});
  add_rows(from, false, t.src, {t.rows, t.src_row}, [&](int64_t start, Footprint::Axis rows) {
    return Footprint(start, 1, {{t.channels, t.src_channel}, {t.cols, t.src_col}, rows});
  });
  add_rows(to, true, t.dst, {t.rows, t.dst_row}, [&](int64_t start, Footprint::Axis rows) {
    return Footprint(start, t.channels, {{t.cols, t.dst_col}, rows});
  });
  if (to == kLocal) return;
  const bool scattered = from == kDram && t.src_channel != 1;
  limit_work({t.rows, t.cols, scattered ? t.channels : 1, program_.target.dram.burst_bytes});
}

void AccessLister::list(const Fetch& fetch) { transfer(fetch, kDram, kSram); }
void AccessLister::list(const Store& store) { transfer(store, kSram, kDram); }
void AccessLister::list(const Feed& feed) { transfer(feed, kSram, kLocal); }

void AccessLister::list(const Load& load) {
  require(program_.target.array.rewritable, "the target has no weight buffer");
  require(load.src + load.bytes <= program_.weight_bytes,
          "it reads {}..{} of the weights, which end at {}", load.src, load.src + load.bytes,
          program_.weight_bytes);
  limit_work({load.bytes});
  add_bytes(true, load.dst, load.bytes);
}

void AccessLister::list(const Write& op) {
  require(program_.target.array.rewritable, "the target's arrays are programmed once");
  check_seat(program_, op);
  const int64_t height = program_.sub_operators[op.sub].rows.size();
  require(op.first + op.rows <= height, "its sub-operator has only {} rows", height);
  add_bytes(false, op.src, weights_(op).span.size());
  write(kArrays, {op.array, 1});
}

void AccessLister::list(const Mac& mac) {
  check_seat(program_, mac);
  const SubOperator& sub = program_.sub_operators[mac.sub];
  const Tile& tile = sub.tile;
  limit_work(
      {tile.y.sweep(mac.rows), tile.x.sweep(mac.cols),
       std::max(sub.rows.size() * sub.cols.size(), program_.target.array.activation_cycles)});
  limit_reach(reach(tile.y, mac.rows, mac.pad_top, mac.in_rows),
              reach(tile.x, mac.cols, mac.pad_left, mac.in_cols), tile.pixel_inputs());
  if (program_.target.array.rewritable) read(kArrays, {mac.array, 1});
  read(kLocal, {mac.src, capped_product({mac.in_rows, mac.in_cols, tile.pixel_inputs()})});
  write(kAccumulators, {mac.dst, capped_product({mac.rows, mac.cols, tile.pixel_outputs()})});
}

const LayerParameters& AccessLister::layer_of(const Finish& finish) const {
  require_index("layer", finish.layer, program_.layers.size());
  return program_.layers[finish.layer];
}

void AccessLister::finish(const Finish& f, int64_t taps) {
  const LayerParameters& layer = layer_of(f);
  require_within("spill", f.spill, 0, 1);
  limit_work({f.rows, f.cols, f.channels, taps + f.partials});
  require_entries("output channels", f.channel + f.channels, epilogue_channels(layer.epilogue));
  if (const auto* pool = std::get_if<Pool>(&layer.reduction); pool && !pool->row_divisors.empty()) {
    require_entries("row divisors", end_of(f.top, f.rows, f.row_step),
                    std::ssize(pool->row_divisors));
    require_entries("column divisors", end_of(f.left, f.cols, f.col_step),
                    std::ssize(pool->col_divisors));
  }
  if (f.partials > 0) {
    const int64_t bytes = f.rows * f.cols * f.channels * kSumBytes;
    read(kSram, {f.partial, bytes, {{f.partials, f.partial_stride}}});
  }
  if (!f.spill && layer.epilogue.combine != Combine::kNone) {
    read(kLocal, {f.operand, f.channels, {{f.cols, f.operand_col}, {f.rows, f.operand_row}}});
  }
  const int64_t bytes = f.channels * (f.spill ? kSumBytes : layer.epilogue.bytes);
  add_rows(kSram, true, f.dst, {f.rows, f.dst_row}, [&](int64_t start, Footprint::Axis rows) {
    return Footprint(start, bytes, {{f.cols, f.dst_col}, rows});
  });
}

void AccessLister::list(const Drain& drain) {
  finish(drain, 1);
  write(kAccumulators, {drain.src, drain.rows * drain.cols * drain.channels});
}

void AccessLister::list(const Reduce& r) {
  const LayerParameters& layer = layer_of(r);
  require(!std::holds_alternative<Resample>(layer.reduction), "its layer resamples");
  const auto* pool = std::get_if<Pool>(&layer.reduction);
  const Window y = pool ? pool->y : Window{}, x = pool ? pool->x : Window{};
  require_within("kernel_rows", r.kernel_rows, 1, y.kernel);
  require_within("kernel_cols", r.kernel_cols, 1, x.kernel);
  const auto part = [](Window whole, int64_t kernel) {
    return Window{kernel, whole.stride, whole.dilation};
  };
  limit_reach(reach(part(y, r.kernel_rows), r.rows, r.pad_top, r.in_rows),
              reach(part(x, r.kernel_cols), r.cols, r.pad_left, r.in_cols), r.channels);
  require_entries("input channels", r.channel + r.channels, std::ssize(layer.input_zero));
  read(kLocal, {r.src, capped_product({r.in_rows, r.in_cols, r.channels})});
  finish(r, r.kernel_rows * r.kernel_cols);
}

void AccessLister::list(const Sample& s) {
  const LayerParameters& layer = layer_of(s);
  const auto* resample = std::get_if<Resample>(&layer.reduction);
  require(resample != nullptr, "its layer does not resample");
  require_entries("input channels", (s.channel + s.channels) * resample->phases,
                  std::ssize(layer.input_zero));
  check_taps("row", resample->y, s.top, s.rows, s.row_step, {s.in_top, s.in_top + s.in_rows});
  check_taps("column", resample->x, s.left, s.cols, s.col_step, {s.in_left, s.in_left + s.in_cols});
  read(kLocal, {s.src, capped_product({s.in_rows, s.in_cols, resample->phases, s.channels})});
  finish(s, resample->y.taps * resample->x.taps);
}

}  // namespace cimc::inline runtime
