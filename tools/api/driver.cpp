#include "tools/driver.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <tbb/collaborative_call_once.h>
#include <tbb/global_control.h>

#include <algorithm>
#include <mutex>
#include <ranges>

#include "backend/generate.h"
#include "frontend/host_share.h"
#include "frontend/import.h"
#include "frontend/quantize/quantize.h"
#include "machine/target/target_checks.h"
#include "runtime/analog/calibration.h"
#include "support/files.h"
#include "support/log.h"
#include "tools/api/side_by_side.h"
#include "tools/api/simulate.h"
#include "tools/stats/accuracy.h"

namespace cimc::inline tools {
namespace {

template <class Work>
auto staged(std::string label, Work work) {
  const Progress progress(std::move(label));
  return work();
}

SourceModel read_model(const ModelSource& model, bool allow_missing_weights) {
  if (const auto* bytes = std::get_if<ModelBytes>(&model)) {
    return SourceModel::parse(bytes->bytes, bytes->name);
  }
  return SourceModel::load(std::get<std::filesystem::path>(model), allow_missing_weights);
}

/// A shape without a name is for the only input.
std::vector<TensorInfo> with_shapes(std::vector<TensorInfo> inputs,
                                    const std::map<std::string, Shape>& shapes) {
  for (const auto& [name, shape] : shapes) {
    const auto input = name.empty() && inputs.size() == 1
                           ? inputs.begin()
                           : std::ranges::find(inputs, name, &TensorInfo::name);
    if (input == inputs.end()) {
      throw Error("--shape", fmt::format("the model has no input named '{}'", name),
                  fmt::format("name one of {}", inputs | std::views::transform(&TensorInfo::name)));
    }
    input->shape = shape;
  }
  return inputs;
}

/// The shapes that were settled since the model declared its inputs.
std::map<std::string, Shape> settled_shapes(const std::vector<TensorInfo>& declared,
                                            const std::vector<TensorInfo>& inputs) {
  std::map<std::string, Shape> shapes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].shape != declared[i].shape) shapes[inputs[i].name] = inputs[i].shape;
  }
  return shapes;
}

void for_each_conv(auto& network, auto visit) {
  for (auto& step : network.steps) {
    auto* graph = std::get_if<Graph>(&step);
    if (graph == nullptr) continue;
    for (auto& layer : graph->layers) {
      if (auto* conv = std::get_if<Conv>(&layer.op)) visit(*conv);
    }
  }
}

/// A plan does not depend on the weights' values, and the back end lays out none for this copy.
Network without_weights(Network network) {
  network.timing_only = true;
  for_each_conv(network, [](Conv& conv) {
    conv.weights = std::vector<float>();
    conv.codes = std::vector<int8_t>();
  });
  return network;
}

/// A generated program that fails its checks is our bug, and must not pass for one that does not
/// fit.
template <class Check>
auto check_own(Check check) {
  try {
    return check();
  } catch (const Error& error) {
    internal_error(error.what());
  }
}

Program plan(const Network& network, const Target& target, const PlanOptions& options) {
  check_programmable(target);
  Program program = generate(network, target, options, [&](const Program& candidate) {
    const Timing timing = time_straight_code(candidate);
    return Measurement{timing.cycles, timing.events};
  });
  check_length(program, network.name);  // Unlike the other checks, a sound compiler can fail it.
  return program;
}

/// The planner words the refusal, as it knows the cells that each layer needs.
void refuse_hopeless(const Network& network, const Target& target) {
  check_programmable(target);
  if (target.array.rewritable) return;
  int64_t weights = 0;
  for_each_conv(network, [&](const Conv& conv) { weights += std::ssize(conv.weights); });
  if (weights <= target.cores.count * target.cores.arrays * target.array.rows * target.array.cols) {
    return;
  }
  Network shapes = without_weights(network);
  quantize(shapes, nullptr);
  plan(shapes, target, {});
}

std::vector<OutputNoise> output_noise(const CompiledModel& model, const Reference& reference) {
  std::vector<OutputNoise> noise;
  SampleList sample({&reference.inputs, 1});
  Simulator(model.program(), model.code(), {.ideal = true}).run(sample, [&](SampleResult result) {
    for (const TensorInfo& output : model.program().outputs) {
      const auto want = reference.outputs.find(output.name);
      if (want == reference.outputs.end()) continue;
      NoiseMeter meter;
      meter.add(want->second, result.outputs.at(output.name));
      noise.push_back({output.name, meter.decibels()});
    }
  });
  return noise;
}

}  // namespace

struct CompiledModel::State {
  Program program;
  std::string name;
  ProgramCode code;
  std::shared_ptr<const Reference> reference;

  // Made on first use, so that a caller can overlap them with its own work.
  tbb::collaborative_once_flag timed, gathered;
  Timing timing;
  Statistics statistics;

  State(Program unverified, std::string where)
      : program(std::move(unverified)),
        name(std::move(where)),
        code(staged("verifying", [&] { return verify(program, name); })) {}
};

CompiledModel::CompiledModel(std::shared_ptr<State> state) : state_(std::move(state)) {}

CompiledModel::CompiledModel(Program program, std::string where)
    : state_(std::make_shared<State>(std::move(program), std::move(where))) {}

CompiledModel CompiledModel::load(const std::filesystem::path& path) {
  return {
      staged("loading", [&] { return decode_program(MappedFile(path).bytes(), path.string()); }),
      path.string()};
}

void CompiledModel::save(const std::filesystem::path& path) const {
  write_file(path, encode_program(program()));
}

const std::string& CompiledModel::name() const { return state_->name; }
const Program& CompiledModel::program() const { return state_->program; }
const ProgramCode& CompiledModel::code() const { return state_->code; }

const Timing& CompiledModel::timing() const {
  tbb::collaborative_call_once(state_->timed, [&] {
    state_->timing = staged("timing", [&] { return time_program(program(), code()); });
  });
  return state_->timing;
}

const Statistics& CompiledModel::statistics() const {
  tbb::collaborative_call_once(state_->gathered, [&] {
    std::vector<OutputNoise> noise;
    run_side_by_side([&] { state_->statistics = gather_statistics(program(), code(), timing()); },
                     [&] {
                       if (!state_->reference) return;
                       noise = staged("measuring noise",
                                      [&] { return output_noise(*this, *state_->reference); });
                     });
    state_->statistics.output_noise = std::move(noise);
  });
  return state_->statistics;
}

struct QuantizedModel::State {
  Network network;
  Preprocessing preprocessing;
  std::vector<std::string> weight_files;
  Fingerprint fingerprint;
  std::shared_ptr<const Reference> reference;
  std::vector<Tensors> adc_samples;  // The first few of the calibration data.

  std::once_flag stripped;
  Network weightless;

  void calibrate(SampleReader& reader) {
    Progress progress("calibrating and quantizing", reader.count());
    ObservedSamples samples(reader, [&](const Tensors& sample) {
      if (std::ssize(adc_samples) < kAdcCalibrationSamples) adc_samples.push_back(sample);
      progress.advance();
    });
    if (auto result = quantize(network, &samples)) {
      reference = std::make_shared<Reference>(*std::move(result));
    }
    // A model that brings its own scales leaves samples unread.
    while (std::ssize(adc_samples) < kAdcCalibrationSamples && samples.next()) continue;
  }
};

QuantizedModel::QuantizedModel(std::shared_ptr<State> state) : state_(std::move(state)) {}

QuantizedModel QuantizedModel::from(const ModelSource& model, const QuantizeOptions& options) {
  SourceModel source =
      staged("reading the model", [&] { return read_model(model, options.timing_only); });
  auto state = std::make_shared<State>();
  if (!options.timing_only) state->fingerprint = source.fingerprint();
  std::map<std::string, Shape> shapes = options.shapes;
  for (const auto& [name, numbers] : options.constants) {
    const auto shape = shapes.extract(name);
    source.make_constant(name, numbers, shape ? &shape.mapped() : nullptr);
  }
  const std::vector<TensorInfo> declared = source.inputs();
  std::vector<TensorInfo> inputs = with_shapes(declared, shapes);
  std::unique_ptr<SampleReader> reader;
  if (options.calibration) {
    reader = open_data(*options.calibration, inputs, options.preprocessing);
    inputs = reader->inputs();
    reader->watch_pixel_levels();
  }

  state->preprocessing = options.preprocessing;
  state->weight_files = source.weight_files();
  Network& network = state->network = staged("importing", [&] {
    return std::move(source).import({.shapes = settled_shapes(declared, inputs),
                                     .strict = options.strict,
                                     .timing_only = options.timing_only,
                                     .on_host = options.on_host});
  });
  warn_of_host_products(network);
  if (options.must_fit) refuse_hopeless(network, *options.must_fit);
  if (reader && !options.timing_only) {
    state->calibrate(*reader);
    state->preprocessing = reader->preprocessing_alike();
  } else if (options.timing_only || !needs_calibration(network)) {
    staged("quantizing", [&] { return quantize(network, nullptr); });
  } else {
    throw Error(network.name, "is a float model, which needs samples to be quantized",
                "give --calib DATA, or --timing-only for cycles and energy alone");
  }
  return QuantizedModel(std::move(state));
}

CompiledModel QuantizedModel::compile(const Target& target, const PlanOptions& options) const {
  const Network& network = state_->network;
  Program program = staged("planning", [&] { return plan(network, target, options); });
  program.preprocessing = state_->preprocessing;
  program.debug.fingerprint = state_->fingerprint;
  auto compiled = check_own(
      [&] { return std::make_shared<CompiledModel::State>(std::move(program), network.name); });
  compiled->reference = state_->reference;
  if (target.analog && !network.timing_only) {
    if (state_->adc_samples.empty()) {
      log_warning("without --calib the ADC ranges are not calibrated, which costs accuracy");
    }
    const Progress progress("calibrating the ADCs");
    SampleList samples(state_->adc_samples);
    calibrate_adcs(compiled->program, compiled->code, samples);
  }
  return CompiledModel(std::move(compiled));
}

Statistics QuantizedModel::measure(const Target& target, const PlanOptions& options) const {
  std::call_once(state_->stripped, [&] { state_->weightless = without_weights(state_->network); });
  const Program program = plan(state_->weightless, target, options);
  const ProgramCode code = check_own([&] { return order_code(program, state_->network.name); });
  return gather_statistics(program, code, time_program(program, code));
}

std::string QuantizedModel::export_onnx() const {
  if (state_->network.timing_only) {
    throw Error(state_->network.name, "is for timing only, so it has no numbers to export",
                "give --calib instead of --timing-only");
  }
  return staged("exporting", [&] { return cimc::export_onnx(state_->network); });
}

const std::vector<std::string>& QuantizedModel::weight_files() const {
  return state_->weight_files;
}

std::vector<std::filesystem::path> weight_files_of(const std::filesystem::path& model) {
  return {std::from_range, read_model(model, true).weight_files()};
}

struct ThreadLimit::State : tbb::global_control {
  explicit State(int threads) : global_control(max_allowed_parallelism, threads) {}
};

ThreadLimit::ThreadLimit(int threads)
    : state_(threads > 0 ? std::make_unique<State>(threads) : nullptr) {}
ThreadLimit::~ThreadLimit() = default;

}  // namespace cimc::inline tools
