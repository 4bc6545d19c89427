#include "tools/driver.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <tbb/collaborative_call_once.h>
#include <tbb/global_control.h>

#include <algorithm>
#include <mutex>
#include <ranges>

#include "backend/generate.h"
#include "frontend/export/integer_model.h"
#include "frontend/host_share.h"
#include "frontend/import.h"
#include "frontend/quantize/closed_loop.h"
#include "frontend/quantize/prepare.h"
#include "machine/target/target_checks.h"
#include "runtime/analog/calibration.h"
#include "runtime/verify/verifier.h"
#include "support/files.h"
#include "support/log.h"
#include "support/text.h"
#include "tools/api/constant_inputs.h"
#include "tools/api/simulate.h"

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

template <class Operator>
void for_each(auto& network, auto visit) {
  for (auto& graph : graphs_of(network)) {
    for (auto& layer : graph.layers) {
      if (auto* op = std::get_if<Operator>(&layer.op)) visit(*op);
    }
  }
}

/// A plan does not depend on the weights' values, and the back end lays out none for this copy.
Network without_weights(Network network) {
  network.timing_only = true;
  for_each<Conv>(network, [](Conv& conv) { conv.codes = std::vector<int8_t>(); });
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
    const Timing timing = time_program(candidate);
    return Measurement{timing.cycles, timing.events};
  });
  check_length(program, network.name);  // Unlike the other checks, a sound compiler can fail it.
  return program;
}

/// The planner words the refusal, as it knows the cells that each layer needs.
void refuse_hopeless(const FloatNetwork& network, const Target& target) {
  check_programmable(target);
  if (target.array.rewritable) return;
  int64_t weights = 0;
  for_each<FloatConv>(network, [&](const FloatConv& conv) { weights += std::ssize(conv.weights); });
  if (weights <= target.cores.count * target.cores.arrays * target.array.rows * target.array.cols) {
    return;
  }
  plan(without_weights(quantize(network, nullptr)), target, {});
}

void warn_of_few_samples(int64_t count) {
  if (count >= kEnoughSamples) return;
  log_warning(
      fmt::format("the scales come from only {}, so other data may be clipped; give {} or more",
                  counted(count, "calibration sample"), kEnoughSamples));
}

}  // namespace

struct CompiledModel::State {
  Program program;
  std::string name;
  QuantizationReport report;

  // Made on first use, so that a caller can overlap them with its own work.
  tbb::collaborative_once_flag timed, spanned, gathered;
  Timing timing;
  TimeSpans spans;
  Statistics statistics;

  State(Program unverified, std::string where)
      : program(std::move(unverified)), name(std::move(where)) {
    staged("verifying", [&] { verify(program, name); });
  }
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

const Timing& CompiledModel::timing() const {
  tbb::collaborative_call_once(state_->timed, [&] {
    state_->timing = staged("timing", [&] { return time_program(program()); });
  });
  return state_->timing;
}

const TimeSpans& CompiledModel::spans() const {
  tbb::collaborative_call_once(state_->spanned, [&] {
    Timing timing = staged("timing", [&] { return time_program(program(), &state_->spans); });
    tbb::collaborative_call_once(state_->timed, [&] { state_->timing = std::move(timing); });
  });
  return state_->spans;
}

const Statistics& CompiledModel::statistics() const {
  tbb::collaborative_call_once(state_->gathered, [&] {
    state_->statistics = gather_statistics(program(), timing());
    state_->statistics.quantization = state_->report;
  });
  return state_->statistics;
}

struct QuantizedModel::State {
  Network network;
  Preprocessing preprocessing;
  std::vector<std::string> weight_files;
  Fingerprint fingerprint;
  ConstantInputs constants;
  QuantizationReport report;
  std::vector<Tensors> adc_samples;  // The first few of the calibration data.

  std::once_flag stripped;
  Network weightless;

  void calibrate(FloatNetwork imported, SampleReader& reader, const Reimport& reimport) {
    Progress progress("calibrating and quantizing", reader.count());
    int64_t runs = 0;
    ObservedSamples samples(reader, [&](const Tensors& sample) {
      if (runs++ < kAdcCalibrationSamples) adc_samples.push_back(sample);
      progress.advance();
    });
    if (scales_without_data(imported) == ScalesWithoutData::kBounded) {
      network = quantize(imported, nullptr);
      while (runs < kAdcCalibrationSamples && samples.next()) continue;
      return;
    }
    CalibratedNetwork result = calibrate_and_quantize(std::move(imported), samples, reimport);
    network = std::move(result.network);
    report = std::move(result.report);
    warn_of_few_samples((runs - 1) * reader.batch() + reader.real_rows(runs - 1));
  }
};

QuantizedModel::QuantizedModel(std::shared_ptr<State> state) : state_(std::move(state)) {}

QuantizedModel QuantizedModel::from(const ModelSource& model, const QuantizeOptions& options) {
  SourceModel source =
      staged("reading the model", [&] { return read_model(model, options.timing_only); });
  auto state = std::make_shared<State>();
  if (!options.timing_only) state->fingerprint = source.fingerprint();
  state->constants = constant_inputs(options);
  make_constants(source, state->constants);
  std::map<std::string, Shape> shapes = options.shapes;
  for (const auto& constant : state->constants) shapes.erase(constant.name);
  const std::vector<TensorInfo> declared = source.inputs();
  std::vector<TensorInfo> inputs = with_shapes(declared, shapes);
  std::optional<CheckedData> calibration;
  std::unique_ptr<SampleReader> reader;
  if (options.calibration) {
    calibration.emplace(*options.calibration, state->constants);
    reader = open_data(calibration->data(), inputs, options.preprocessing);
    inputs = reader->inputs();
    reader->watch_pixel_levels();
  }

  state->preprocessing = options.preprocessing;
  state->weight_files = source.weight_files();
  ImportOptions how{.shapes = settled_shapes(declared, inputs),
                    .strict = options.strict,
                    .timing_only = options.timing_only,
                    .on_host = options.on_host};
  FloatNetwork network = staged("importing", [&] { return std::move(source).import(how); });
  warn_of_host_products(network);
  if (options.must_fit) refuse_hopeless(network, *options.must_fit);
  if (reader && !options.timing_only) {
    // Importing uses up the weights, and few models need a second try: so it reads the model again.
    const Reimport reimport = [&](const HostNodes& nodes) {
      SourceModel again = read_model(model, /*allow_missing_weights=*/false);
      make_constants(again, state->constants);
      how.forced_to_host = nodes;
      return std::move(again).import(how);
    };
    state->calibrate(std::move(network), *reader, options.strict ? nullptr : reimport);
    state->preprocessing = reader->preprocessing_alike();
  } else if (options.timing_only || scales_without_data(network) != ScalesWithoutData::kUnknown) {
    state->network = staged("quantizing", [&] { return quantize(network, nullptr); });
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
  program.debug.constant_inputs = state_->constants;
  auto compiled = check_own(
      [&] { return std::make_shared<CompiledModel::State>(std::move(program), network.name); });
  compiled->report = state_->report;
  if (target.analog && !network.timing_only) {
    if (state_->adc_samples.empty()) {
      log_warning("without --calib the ADC ranges are not calibrated, which costs accuracy");
    }
    const Progress progress("calibrating the ADCs");
    SampleList samples(state_->adc_samples);
    calibrate_adcs(compiled->program, samples);
  }
  return CompiledModel(std::move(compiled));
}

Statistics QuantizedModel::measure(const Target& target, const PlanOptions& options) const {
  std::call_once(state_->stripped, [&] { state_->weightless = without_weights(state_->network); });
  const Program program = plan(state_->weightless, target, options);
  return gather_statistics(program, time_program(program));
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
