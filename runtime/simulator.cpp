#include "runtime/simulator.h"

#include <fmt/format.h>
#include <tbb/enumerable_thread_specific.h>
#include <tbb/global_control.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <utility>

#include "runtime/analog/noise.h"
#include "runtime/exec/chip.h"
#include "runtime/exec/decoder.h"
#include "runtime/exec/edges.h"
#include "support/error.h"
#include "support/in_order.h"
#include "support/onnx/session.h"
#include "support/overloaded.h"

namespace cimc::inline runtime {
namespace {

/// The samples of one run of the program.
struct Batch {
  int64_t number = 0;
  std::vector<Tensors> tensors;  // All that each sample has so far.
  std::vector<SampleResult> results;
};

struct SegmentStep {
  const Segment* segment;
  int64_t number;
  std::vector<EdgeConverter> inputs, outputs;
};

const Program& runnable(const Program& program, const SimulatorOptions& options) {
  if (program.timing_only) {
    throw Error("the program", "it was compiled with --timing-only and holds no weights",
                "compile it with --calib to get values");
  }
  if (!(options.age_seconds >= 0 && options.age_seconds <= 1e12)) {
    throw Error("the chip's age", fmt::format("it is {} seconds", options.age_seconds),
                "give an age from 0 to 1e12 seconds");
  }
  const Range layers{0, std::ssize(program.debug.layers)};
  for (const int64_t layer : options.watched_layers) {
    if (layers.contains(layer) && layer < std::ssize(program.layers)) continue;
    throw Error(fmt::format("layer {}", layer), "the program describes no such layer to watch",
                fmt::format("choose among its {} layers", layers.size()));
  }
  return program;
}

std::vector<EdgeConverter> converters(const std::vector<Binding>& bindings) {
  std::vector<EdgeConverter> result;
  result.reserve(bindings.size());
  for (const Binding& binding : bindings) result.emplace_back(binding.edge);
  return result;
}

const Tensor& find_tensor(const Tensors& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  if (found != tensors.end()) return found->second;
  throw Error(fmt::format("tensor {:?}", name), "it is no input, and no earlier step makes it",
              "give all of the model's inputs");
}

/// Enough to keep every thread busy while the slowest batch holds up the sink.
size_t batches_in_flight() {
  const size_t threads = std::min<size_t>(
      tbb::this_task_arena::max_concurrency(),
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism));
  return 2 * threads;
}

}  // namespace

struct Simulator::State {
  State(const Program& source, SimulatorOptions chosen)
      : options(std::move(chosen)), program(runnable(source, options)), decoded(program, options) {
    int64_t next = 0;
    for (const auto& step : program.steps) {
      if (const auto* segment = std::get_if<Segment>(&step)) {
        steps.emplace_back(SegmentStep{segment, next++, converters(segment->inputs),
                                       converters(segment->outputs)});
      } else {
        steps.emplace_back(Session(std::get<HostStep>(step).model, {.where = "a host step"}));
      }
    }
  }

  void run(Batch& batch, Chip& chip) const {
    batch.results.assign(batch.tensors.size(), {.layers = watched_tensors()});
    for (const auto& step : steps) {
      std::visit(Overloaded{[&](const SegmentStep& segment) { run_segment(segment, batch, chip); },
                            [&](const Session& session) { run_host(session, batch); }},
                 step);
    }
    for (size_t i = 0; i < batch.tensors.size(); ++i) {
      for (const TensorInfo& output : program.outputs) {
        batch.results[i].outputs[output.name] = find_tensor(batch.tensors[i], output.name);
      }
      copy_repeated_layers(batch.results[i].layers);
    }
    batch.tensors.clear();
  }

  void run_segment(const SegmentStep& step, Batch& batch, Chip& chip) const {
    const Segment& segment = *step.segment;
    const int64_t samples = std::ssize(batch.tensors);
    for (const Constant& constant : segment.constants) {
      std::ranges::copy(constant.bytes, chip.dram() + constant.address);
    }
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const Binding& binding = segment.inputs[i];
      const int64_t bytes = step.inputs[i].code_bytes();
      uint8_t* codes = chip.dram() + binding.address;
      for (int64_t s = 0; s < samples; ++s) {
        step.inputs[i].encode(find_tensor(batch.tensors[s], binding.edge.tensor.name),
                              codes + s * bytes);
      }
      for (int64_t s = samples; s < program.batch; ++s)
        std::copy_n(codes, bytes, codes + s * bytes);
    }
    show_memories(step, chip, /*after=*/false);
    chip.run(step.number, noise_key(options.seed, NoiseSource::kRead, batch.number), batch.results);
    show_memories(step, chip, /*after=*/true);
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const Binding& binding = segment.outputs[i];
      for (int64_t s = 0; s < samples; ++s) {
        batch.tensors[s][binding.edge.tensor.name] = step.outputs[i].decode(
            chip.dram() + binding.address + s * step.outputs[i].code_bytes());
      }
    }
  }

  void show_memories(const SegmentStep& step, Chip& chip, bool after) const {
    if (!options.observe_memories) return;
    const std::span<const uint8_t> all(chip.dram(), decoded.memory.size);
    options.observe_memories({step.number, after, all.first(step.segment->dram_bytes),
                              all.subspan(decoded.memory.sram, program.target.sram.bytes())});
  }

  static void run_host(const Session& session, Batch& batch) {
    for (Tensors& tensors : batch.tensors) {
      for (auto& [name, tensor] : session.run(tensors)) tensors[name] = std::move(tensor);
    }
  }

  std::vector<Tensor> watched_tensors() const {
    std::vector<Tensor> tensors;
    for (const int64_t layer : options.watched_layers) {
      const Extent& e = program.debug.layers[layer].output;
      const DType type = program.layers[layer].epilogue.bytes == 1 ? DType::kUint8 : DType::kUint16;
      tensors.push_back(Tensor::zeros(type, {e.images, e.rows, e.cols, e.channels}));
    }
    return tensors;
  }

  /// The chip fills only the first entry of a layer that is watched twice.
  void copy_repeated_layers(std::vector<Tensor>& tensors) const {
    const std::vector<int64_t>& layers = options.watched_layers;
    for (size_t i = 0; i < layers.size(); ++i) {
      const size_t first = std::ranges::find(layers, layers[i]) - layers.begin();
      if (first != i) tensors[i] = tensors[first];
    }
  }

  SimulatorOptions options;
  const Program& program;
  DecodedProgram decoded;
  std::vector<std::variant<SegmentStep, Session>> steps;
};

Simulator::Simulator(const Program& program, const SimulatorOptions& options)
    : state_(std::make_unique<State>(program, options)) {}

Simulator::~Simulator() = default;

void Simulator::run(Samples& samples, const std::function<void(SampleResult)>& sink) const {
  const State& state = *state_;
  tbb::enumerable_thread_specific<Chip> chips(std::cref(state.program), std::cref(state.decoded),
                                              std::cref(state.options));
  int64_t batches = 0;
  bool ended = false;
  const auto read = [&]() -> std::optional<Batch> {
    Batch batch{.number = batches++};
    while (!ended && std::ssize(batch.tensors) < state.program.batch) {
      std::optional<Tensors> sample = samples.next();
      ended = !sample;
      if (sample) batch.tensors.push_back(std::move(*sample));
    }
    if (batch.tensors.empty()) return std::nullopt;
    return batch;
  };
  const auto simulate = [&](Batch& batch) { state.run(batch, chips.local()); };
  const auto hand_over = [&](Batch& batch) {
    for (SampleResult& result : batch.results) sink(std::move(result));
  };
  process_in_order<Batch>(batches_in_flight(), read, simulate, hand_over);
}

}  // namespace cimc::inline runtime
