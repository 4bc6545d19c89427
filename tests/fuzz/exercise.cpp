#include "exercise.h"

#include <tbb/global_control.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "runtime/simulator.h"
#include "runtime/timing/timing.h"
#include "runtime/verify/verifier.h"
#include "support/error.h"

namespace cimc {
namespace {

// Valid programs may take minutes and gigabytes, which would starve the search.
constexpr int64_t kQuickBytes = 1 << 22, kQuickEvents = 1 << 22, kQuickInstructions = 5000;

/// Unlike run_length, this takes any counts.
double length_of(const Queue& queue) {
  double length = 0;
  for (const Statement& statement : queue) {
    const auto* loop = std::get_if<Loop>(&statement);
    length += loop ? std::abs(static_cast<double>(loop->count)) * length_of(loop->body) : 1;
  }
  return length;
}

bool quick_to_verify(const Program& program) {
  const Target& target = program.target;
  if (target.cores.count > 8 || target.cores.arrays > 64 ||
      std::max({target.sram.bytes(), target.weight_buffer.bytes(), target.local_bytes(),
                target.cores.accumulators, target.array.rows * target.array.cols}) > kQuickBytes) {
    return false;
  }
  double instructions = 0;
  for (const Queue& queue : program.prologue) instructions += length_of(queue);
  for (const Segment* segment : segments_of(program)) {
    if (segment->dram_bytes > kQuickBytes && segment->dram_bytes <= INT32_MAX) return false;
    for (const Queue& queue : segment->queues) instructions += length_of(queue);
  }
  return instructions <= kQuickInstructions;
}

/// Host steps are left out: they are ONNX Runtime's to parse and run.
bool quick_to_simulate(const Program& program, const Events& events) {
  const auto spreads = [](const TileAxis& a) {
    return std::max({a.stride * a.advance, a.gap * a.inputs, a.kernel * a.dilation, a.behind}) > 64;
  };
  return events.cells / 16 + events.vector_ops + events.sram_bytes <= kQuickEvents &&
         std::ranges::none_of(
             program.sub_operators,
             [&](const auto& s) { return spreads(s.tile.y) || spreads(s.tile.x); }) &&
         std::ranges::all_of(program.steps, [](const auto& step) { return step.index() == 0; });
}

class OneSample final : public Samples {
 public:
  explicit OneSample(Tensors tensors) : sample_(std::move(tensors)) {}
  std::optional<Tensors> next() override { return std::exchange(sample_, std::nullopt); }
  std::optional<int64_t> count() const override { return 1; }

 private:
  std::optional<Tensors> sample_;
};

/// Bytes in a pattern, which as floats include huge values and NaNs.
Tensors any_inputs(const Program& program) {
  Tensors tensors;
  for (const auto& step : program.steps) {
    for (const Binding& binding : std::get<Segment>(step).inputs) {
      const TensorInfo& info = binding.edge.tensor;
      Tensor& tensor = tensors[info.name] = Tensor::zeros(info.type, info.shape);
      uint8_t next = 0;
      for (uint8_t& byte : tensor.as<uint8_t>()) byte = next += 37;
    }
  }
  return tensors;
}

}  // namespace

void exercise(const Program& program) {
  // Coverage then repeats from run to run, and no worker spins between inputs.
  static const tbb::global_control kOneThread(tbb::global_control::max_allowed_parallelism, 1);
  if (!quick_to_verify(program)) return;
  verify(program, "fuzz");
  const Timing timing = time_program(program);
  if (!quick_to_simulate(program, timing.events)) return;

  SimulatorOptions options{.age_seconds = 3600};
  for (int64_t layer = 0; layer < std::ssize(program.debug.layers); ++layer) {
    if (program.debug.layers[layer].output.size() < 4096) options.watched_layers.push_back(layer);
  }
  if (program.batch > 1) options.watched_layers.clear();           // Covers both ways.
  if (timing.cycles % 2 == 0) options.most_kept_instructions = 0;  // Likewise.
  OneSample sample(any_inputs(program));
  Simulator(program, options).run(sample, [](const SampleResult&) {});
}

}  // namespace cimc
