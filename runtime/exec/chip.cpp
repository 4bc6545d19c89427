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
      allocation_(std::calloc(decoded.memory.size + kAlignment, 1), std::free),
      memory_(aligned(allocation_.get(), decoded.memory.size)),
      analog_(options.observe_columns) {}

void Chip::run(const DecodedSegment& segment, uint64_t noise, std::span<SampleResult> results) {
  noise_ = noise;
  results_ = results;
  for (const ReadyOp& op : segment.ops) {
    std::visit([this](const auto& ready) { execute(ready); }, op);
  }
  // The next segment starts from an empty chip, even if this one left sums behind.
  for (int64_t core = 0; core < std::ssize(segment.accumulators_used); ++core) {
    std::fill_n(words_at(decoded_.memory.accumulators(core)), segment.accumulators_used[core], 0);
  }
}

void Chip::execute(const Move& move) { copy(move.shape, memory_ + move.src, memory_ + move.dst); }

void Chip::execute(const Stage& stage) { staged_ = staging_.stage(stage, memory_ + stage.src); }

void Chip::execute(const IdealMac& mac) {
  std::visit([&](const auto& weights) { multiply(weights, mac.sweep, staged_, words_at(mac.dst)); },
             decoded_.images[mac.image]);
}

void Chip::execute(const AnalogMac& mac) {
  analog_.run(decoded_.arrays[mac.array], {staged_, mac.pitch, mac.rows, mac.cols},
              noise_key(noise_, mac.name), words_at(mac.dst));
}

void Chip::execute(const VectorOp& op) {
  int32_t* sums = sums_of(op);
  if (op.partials > 0) add_partials(op, sums);
  if (op.epilogue == nullptr) {
    copy(op.result_shape, reinterpret_cast<const uint8_t*>(sums), memory_ + op.dst);
  } else {
    uint8_t* codes = room_for(codes_, 2 * (op.count + kSlack));
    apply_epilogue(*op.epilogue,
                   {op.count, sums, operand_of(op), op.divides ? divisors_of(*op.finish) : nullptr},
                   codes);
    copy(op.result_shape, codes, memory_ + op.dst);
    if (op.watched >= 0) keep_watched(op, codes);
  }
  if (op.reduce == nullptr && op.sample == nullptr) std::fill_n(sums, op.count, 0);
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
  for (int64_t y = finish.top; y < finish.top + finish.rows; ++y) {
    for (int64_t x = finish.left; x < finish.left + finish.cols; ++x) {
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
  copy(Copy::scatter(f.rows, f.cols, f.channels * bytes, whole.cols * pixel, pixel), codes,
       tensor.as<uint8_t>().data() + place * pixel + f.channel * bytes);
}

}  // namespace cimc::inline runtime
