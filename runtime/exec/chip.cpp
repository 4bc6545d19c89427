#include "runtime/exec/chip.h"

#include <algorithm>
#include <new>

#include "runtime/analog/noise.h"
#include "runtime/kernels/simd.h"

namespace cimc::inline runtime {
namespace {

constexpr int64_t kAlignment = 4 * kMaxLanes;

uint8_t* aligned(void* allocation, size_t bytes) {
  if (allocation == nullptr) throw std::bad_alloc();
  size_t space = bytes + kAlignment;
  return static_cast<uint8_t*>(std::align(kAlignment, bytes, allocation, space));
}

}  // namespace

// With calloc, the parts of the memories that a program never uses cost the host nothing.
Chip::Chip(const Program& program, const DecodedProgram& decoded, const SimulatorOptions& options)
    : program_(program),
      decoded_(decoded),
      options_(options),
      allocation_(std::calloc(decoded.memory.size + kAlignment, 1), std::free),
      memory_(aligned(allocation_.get(), decoded.memory.size)),
      analog_(options.observe_columns) {}

void Chip::run(size_t number, uint64_t noise, std::span<SampleResult> results) {
  noise_ = noise;
  results_ = results;
  const DecodedSegment& segment = decoded_.segments[number];
  if (decoded_.keeps_ops) {
    execute(segment.kept);
  } else {
    if (number == 0) replay_.emplace(program_, options_, decoded_);
    replay_.value().next_segment([this](const ReadyOps& ready) { execute(ready); });
  }
  // The next segment starts from an empty chip, even if this one left sums behind.
  for (int64_t core = 0; core < std::ssize(segment.accumulators_used); ++core) {
    std::fill_n(words_at(decoded_.memory.accumulators(core)), segment.accumulators_used[core], 0);
  }
}

void Chip::execute(const ReadyOps& ready) {
  for (const ReadyOp& op : ready.ops) std::visit([this](const auto& one) { execute(one); }, op);
}

void Chip::execute(const Move& move) { copy(move.shape, memory_ + move.src, memory_ + move.dst); }

void Chip::execute(const Stage& stage) { staged_ = staging_.stage(stage, memory_ + stage.src); }

void Chip::execute(const IdealMac& mac) {
  std::visit([&](const auto& weights) { multiply(weights, mac.sweep, staged_, words_at(mac.dst)); },
             decoded_.packed[mac.contents]);
}

void Chip::execute(const AnalogMac& mac) {
  analog_.run(decoded_.arrays[mac.array], {staged_, mac.pitch, mac.rows, mac.cols},
              noise_key(noise_, mac.name), words_at(mac.dst));
}

void Chip::execute(const VectorOp& op) {
  int32_t* sums = sums_of(op);
  if (op.partials > 0) add_partials(op, sums);
  if (op.epilogue == nullptr) {
    put_results(op, reinterpret_cast<const uint8_t*>(sums));
  } else {
    uint8_t* codes = room_for(codes_, 2 * (op.count + kSlack));
    apply_epilogue(*op.epilogue,
                   {op.count, sums, operand_of(op), op.divides ? divisors_of(*op.finish) : nullptr},
                   codes);
    put_results(op, codes);
    if (op.watched >= 0) keep_watched(op, codes);
  }
  if (op.reduce == nullptr && op.sample == nullptr) std::fill_n(sums, op.count, 0);
}

void Chip::put_results(const VectorOp& op, const uint8_t* results) {
  copy(op.result_shape, results, memory_ + op.dst);
  if (const Move* rest = op.wrapped) copy(rest->shape, results + rest->src, memory_ + rest->dst);
}

int32_t* Chip::sums_of(const VectorOp& op) {
  if (op.reduce == nullptr && op.sample == nullptr) return words_at(op.src);
  int32_t* sums = room_for(sums_, op.count);
  const auto& reduction = program_.layers[op.finish->layer].reduction;
  if (op.sample != nullptr) {
    sample_taps(*op.sample, std::get<Resample>(reduction), memory_ + op.src, op.zeros,
                op.sample->channels + kSlack, sums);
  } else {
    static const Pool kNoPool;
    const auto* pool = std::get_if<Pool>(&reduction);
    reduce_windows(*op.reduce, pool != nullptr ? *pool : kNoPool, memory_ + op.src, op.zeros, sums);
  }
  return sums;
}

void Chip::add_partials(const VectorOp& op, int32_t* sums) {
  const Finish& finish = *op.finish;
  const auto* pool = std::get_if<Pool>(&program_.layers[finish.layer].reduction);
  const uint8_t* first = memory_ + decoded_.memory.sram + finish.partial;
  for (int64_t i = 0; i < finish.partials; ++i) {
    join_partials(first + i * finish.partial_stride, op.count, pool != nullptr && pool->maximum,
                  sums);
  }
}

const uint8_t* Chip::operand_of(const VectorOp& op) {
  if (op.operand < 0) return nullptr;
  if (op.operand_shape.is_one_run()) return memory_ + op.operand;
  uint8_t* dense = room_for(operand_, op.count);
  copy(op.operand_shape, memory_ + op.operand, dense);
  return dense;
}

const float* Chip::divisors_of(const Finish& finish) {
  const Pool& pool = std::get<Pool>(program_.layers[finish.layer].reduction);
  float* next = room_for(divisors_, finish.rows * finish.cols * finish.channels);
  for (int64_t row = 0, y = finish.top; row < finish.rows; ++row, y += finish.row_step) {
    for (int64_t col = 0, x = finish.left; col < finish.cols; ++col, x += finish.col_step) {
      const int64_t divisor = int64_t{pool.row_divisors[y]} * pool.col_divisors[x];
      next = std::fill_n(next, finish.channels, static_cast<float>(divisor));
    }
  }
  return divisors_.data();
}

void Chip::keep_watched(const VectorOp& op, const uint8_t* codes) {
  const Finish& f = *op.finish;
  const Extent& whole = program_.debug.layers[f.layer].output;
  if (f.image / whole.images >= std::ssize(results_)) return;
  const int64_t bytes = op.epilogue->source->bytes, pixel = whole.channels * bytes;
  const int64_t place = (f.image % whole.images * whole.rows + f.top) * whole.cols + f.left;
  Tensor& tensor = results_[f.image / whole.images].layers[op.watched];
  // The step of an axis with one result may be anything.
  const int64_t row = f.rows > 1 ? f.row_step * whole.cols * pixel : 0;
  const int64_t col = f.cols > 1 ? f.col_step * pixel : 0;
  copy(Copy::scatter(f.rows, f.cols, f.channels * bytes, row, col), codes,
       tensor.as<uint8_t>().data() + place * pixel + f.channel * bytes);
}

}  // namespace cimc::inline runtime
