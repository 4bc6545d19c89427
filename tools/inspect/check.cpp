#include "tools/inspect/check.h"

#include <fmt/format.h>
#include <tbb/concurrent_queue.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "frontend/import.h"
#include "support/data/labels.h"
#include "support/log.h"
#include "support/noise.h"
#include "support/onnx/session.h"
#include "tools/api/clipping.h"
#include "tools/api/constant_inputs.h"
#include "tools/api/simulate.h"
#include "tools/inspect/layers.h"
#include "tools/stats/top_meter.h"

namespace cimc::inline tools {
namespace {

/// Scores a chip's outputs against others.
class OutputMeter {
 public:
  OutputMeter(const Program& program, std::optional<TopMeter> top)
      : outputs_(program.outputs), noise_(outputs_.size()), top_(std::move(top)) {}

  void add(const Tensors& want, const Tensors& got) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      noise_[i].add(want.at(outputs_[i].name), got.at(outputs_[i].name));
    }
    if (top_) top_->add(got);
  }

  CheckResult::Chip finish() const {
    CheckResult::Chip chip;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      chip.outputs.push_back({outputs_[i].name, noise_[i].decibels()});
    }
    if (top_) {
      top_->finish();
      chip.top1 = top_->top1();
    }
    return chip;
  }

 private:
  const std::vector<TensorInfo>& outputs_;
  std::vector<NoiseMeter> noise_;
  std::optional<TopMeter> top_;
};

[[noreturn]] void not_the_source(const std::filesystem::path& source, const CompiledModel& model,
                                 std::string_view tensor) {
  throw Error(source.string(), fmt::format("has no tensor '{}' as {} has it", tensor, model.name()),
              "name the model that the program was compiled from");
}

/// The model's name for a layer's twin. In a QDQ model from ONNX Runtime it has a suffix, and
/// without it the name is the float model's.
std::optional<std::string> find_twin(const std::set<std::string, std::less<>>& computed,
                                     const DebugInfo::Layer& layer) {
  if (!layer.source) return std::nullopt;
  const std::string& name = layer.source->tensor.name;
  for (const std::string_view suffix : {"", "_DequantizeLinear_Output"}) {
    if (!name.ends_with(suffix)) continue;
    std::string stem = name.substr(0, name.size() - suffix.size());
    if (computed.contains(stem)) return stem;
  }
  return std::nullopt;
}

/// A quantized model's own codes as the numbers that they stand for.
Tensor decode(const Tensor& codes, const Quantization& quantization) {
  const int32_t zero = quantization.zero + (codes.type == DType::kInt8 ? INT8_MIN : 0);
  Tensor real = cast(codes, DType::kFloat32);
  for (float& x : real.as<float>()) x = (x - static_cast<float>(zero)) * quantization.scale.at(0);
  return real;
}

class Checker {
 public:
  Checker(const std::filesystem::path& source, const CompiledModel& model,
          const CheckOptions& options)
      : source_(source),
        model_(model),
        program_(model.program()),
        options_(options),
        chip_(simulator_options(model, options.run)) {
    if (options.labels) {
      top_.emplace(read_labels(*options.labels, list_data_files(options.input)),
                   options.labels->string(), program_.outputs, options.run.scored_output);
      result_.scored_output = top_->output();
    }
  }

  CheckResult check() {
    auto reader = open_input();
    const Session session = open_float_model();
    check_ideal(session, *reader);
    if (program_.target.analog && !chip_.ideal) {
      check_analog(session);
      blame_analog();
    }
    return std::move(result_);
  }

 private:
  std::unique_ptr<SampleReader> open_input() const {
    const CheckedData files(options_.input, program_.debug.constant_inputs);
    return open_data(files.data(), program_.inputs, program_.preprocessing);
  }

  const DebugInfo::Layer& twinned(size_t i) const { return program_.debug.layers[twinned_[i]]; }

  bool has_fixed_size(const std::string& output) const {
    const auto info = std::ranges::find(program_.outputs, output, &TensorInfo::name);
    return !info->shape.empty() && !std::ranges::contains(info->shape, -1);
  }

  void compare_fingerprints(const Fingerprint& given) {
    const Fingerprint& recorded = program_.debug.fingerprint;
    if (recorded.computation == 0) return;  // The program was written by hand.
    result_.other_model = given.computation != recorded.computation;
    if (result_.other_model) {
      log_warning(fmt::format(
          "{} was not compiled from {}: the operators or weights differ, and that counts as noise "
          "here; this is expected if it was compiled from a quantized copy",
          model_.name(), source_.string()));
    } else if (given.names != recorded.names) {
      log_warning(fmt::format(
          "{} has the operators and weights of {}, but names some tensors otherwise; layers are "
          "paired by name, so their figures may be missing or wrong, but not those of the outputs",
          source_.string(), model_.name()));
    }
  }

  Session open_float_model() {
    const Progress progress("reading the model");
    SourceModel source = SourceModel::load(source_, /*allow_missing_weights=*/false);
    const std::vector<TensorInfo> declared = source.inputs();
    for (const TensorInfo& input : program_.inputs) {
      const auto takes_it = [&](const TensorInfo& own) {
        const auto allows = [](int64_t own_size, int64_t size) {
          return own_size <= 0 || own_size == size;
        };
        return own.name == input.name &&
               (own.shape.empty() || std::ranges::equal(own.shape, input.shape, allows));
      };
      if (std::ranges::none_of(declared, takes_it)) not_the_source(source_, model_, input.name);
    }
    compare_fingerprints(source.fingerprint());
    make_constants(source, program_.debug.constant_inputs);
    const auto computed = source.computed_tensors();
    for (const auto& [i, layer] : std::views::enumerate(program_.debug.layers)) {
      if (const std::optional<std::string> name = find_twin(computed, layer)) {
        twins_[*name].push_back(twinned_.size());
        twinned_.push_back(i);
      }
    }
    layer_noise_.resize(twinned_.size());
    std::map<std::string, Shape> shapes;
    for (const TensorInfo& input : program_.inputs) shapes[input.name] = input.shape;
    return source.open_reference(shapes, {std::from_range, std::views::keys(twins_)},
                                 tbb::this_task_arena::max_concurrency());
  }

  /// The float model's outputs. Each of its other tensors meets the watched layers that stand for
  /// it as soon as it is made, so that they are never all in memory.
  Tensors run_float_model(const Session& session, const Tensors& sample, const SampleResult& got) {
    TensorViews inputs;
    for (const auto& [name, tensor] : sample) inputs[name] = TensorView::of(tensor);
    Tensors outputs;
    session.run(inputs, [&](const std::string& name, const TensorView& tensor) {
      if (outputs.contains(name)) return;
      if (got.outputs.contains(name)) outputs[name] = tensor.copy();
      const auto twin = twins_.find(name);
      if (got.layers.empty() || twin == twins_.end()) return;
      for (const size_t i : twin->second) {
        compare_layer(twinned(i), tensor.copy(), got.layers[i], layer_noise_[i]);
      }
    });
    return outputs;
  }

  /// Calls `compare(float model's outputs, chip's outputs)` for each run, in order.
  template <class Compare>
  void run_both(const Session& session, SampleReader& reader, const SimulatorOptions& chip,
                Compare compare) {
    Progress progress(chip.ideal ? "checking" : "checking the analog chip", reader.count());
    tbb::concurrent_queue<Tensors> in_flight;
    ObservedSamples samples(reader, [&](const Tensors& sample) { in_flight.push(sample); });
    ClippingMeter clipping(program_);
    int64_t run = 0;
    Simulator(program_, chip).run(samples, [&](SampleResult got) {
      Tensors sample;
      ensure(in_flight.try_pop(sample), "a result has no sample");
      if (chip.ideal) clipping.add(sample);
      Tensors want = run_float_model(session, sample, got);
      for (auto& [name, output] : got.outputs) {
        const auto wanted = want.find(name);
        if (wanted == want.end() ||
            (result_.other_model && has_fixed_size(name) && wanted->second.shape != output.shape)) {
          not_the_source(source_, model_, name);
        }
        drop_padding(output, reader, run);
        drop_padding(wanted->second, reader, run);
      }
      if (chip.ideal) {
        result_.samples += reader.real_rows(run);
        if (std::ssize(kept_) < options_.analog_samples) kept_.push_back(std::move(sample));
      }
      compare(want, got.outputs);
      ++run;
      progress.advance();
    });
    clipping.warn();
  }

  void check_ideal(const Session& session, SampleReader& reader) {
    OutputMeter outputs(program_, top_);
    std::optional<TopMeter> float_top = top_;
    run_both(session, reader, {.ideal = true, .watched_layers = twinned_},
             [&](const Tensors& want, const Tensors& got) {
               outputs.add(want, got);
               if (float_top) float_top->add(want);
             });
    result_.ideal = outputs.finish();
    if (float_top) result_.float_top1 = float_top->top1();
    blame_layers(layer_noise_);
  }

  void compare_layer(const DebugInfo::Layer& layer, Tensor twin, const Tensor& codes,
                     NoiseMeter& meter) const {
    const TensorInfo& info = layer.source->tensor;
    // Another model may use the name for something else, and its codes have scales of their own.
    if (element_count(twin.shape) != element_count(layer.source->view) ||
        (result_.other_model && !is_float(twin.type))) {
      return;
    }
    const Tensor want = is_float(twin.type) ? cast(std::move(twin), DType::kFloat32)
                                            : decode(twin, layer.quantization);
    const Tensor got = dequantize(layer, codes);
    const std::span<const float> wanted = want.as<float>(), given = got.as<float>();
    const std::vector<int64_t> indices = source_indices(layer);
    NoiseMeter sums = meter;
    for (size_t i = 0; i < std::min(indices.size(), given.size()); ++i) {
      if (std::cmp_greater_equal(indices[i], wanted.size()))
        not_the_source(source_, model_, info.name);
      sums.add(wanted[indices[i]], given[i]);
    }
    meter = sums;
  }

  /// A layer without a twin passes its sources' noise on, so its reader takes the blame for both.
  void blame_layers(const std::vector<NoiseMeter>& meters) {
    std::vector<double> relative_noise;
    for (int64_t i = 0; const DebugInfo::Layer& layer : program_.debug.layers) {
      double inherited = 0;
      for (const int64_t source : layer.sources) {
        if (Range{0, i}.contains(source)) inherited = std::max(inherited, relative_noise[source]);
      }
      LayerNoise& noise = result_.layers.emplace_back(layer.name, layer.kind);
      double own = inherited;
      const size_t at = std::ranges::find(twinned_, i++) - twinned_.begin();
      if (at < meters.size() && meters[at].signal > 0) {
        noise.snr_db = meters[at].decibels();
        own = meters[at].noise / meters[at].signal;
      }
      noise.added = std::max(own - inherited, 0.0);
      relative_noise.push_back(own);
    }
    const auto measured = [](const LayerNoise& layer) { return layer.snr_db.has_value(); };
    result_.ranked =
        2 * std::ranges::count_if(result_.layers, measured) >= std::ssize(result_.layers);
  }

  void check_analog(const Session& session) {
    OutputMeter outputs(program_, top_);
    run_both(session, *open_input(), chip_,
             [&](const Tensors& want, const Tensors& got) { outputs.add(want, got); });
    result_.analog = outputs.finish();
  }

  std::vector<Tensors> run_kept(const SimulatorOptions& chip) const {
    std::vector<Tensors> results;
    SampleList samples(kept_);
    Simulator(program_, chip).run(samples, [&](SampleResult result) {
      results.push_back(std::move(result.outputs));
    });
    return results;
  }

  void blame_analog() {
    constexpr std::pair<const char*, bool AnalogEffects::*> kEffects[] = {
        {"adc", &AnalogEffects::adc},
        {"programming_error", &AnalogEffects::programming_error},
        {"read_noise", &AnalogEffects::read_noise},
        {"drift", &AnalogEffects::drift},
        {"stuck_cells", &AnalogEffects::stuck_cells}};
    const auto& layers = program_.debug.layers;
    Progress progress(
        "trying each effect and layer alone",
        std::ssize(kEffects) + std::ranges::count_if(layers, &DebugInfo::Layer::macs));
    const std::vector<Tensors> ideal = run_kept({.ideal = true});
    const auto worst_output = [&](const SimulatorOptions& chip) {
      OutputMeter meter(program_, std::nullopt);
      for (const auto& [want, got] : std::views::zip(ideal, run_kept(chip))) meter.add(want, got);
      progress.advance();
      return std::ranges::min(meter.finish().outputs, {}, &OutputNoise::snr_db).snr_db;
    };
    for (const auto& [name, effect] : kEffects) {
      SimulatorOptions chip = chip_;
      chip.effects = AnalogEffects::none();
      chip.effects.*effect = true;
      result_.effects.push_back({name, worst_output(chip)});
    }
    for (int64_t i = 0; i < std::ssize(layers); ++i) {
      if (layers[i].macs == 0) continue;
      SimulatorOptions chip = chip_;
      chip.analog_layer = i;
      result_.analog_layers.push_back({layers[i].name, worst_output(chip)});
    }
    std::ranges::stable_sort(result_.effects, {}, &AnalogCause::snr_db);
    std::ranges::stable_sort(result_.analog_layers, {}, &AnalogCause::snr_db);
    result_.analog_samples = std::ssize(kept_);
  }

  const std::filesystem::path& source_;
  const CompiledModel& model_;
  const Program& program_;
  const CheckOptions& options_;
  SimulatorOptions chip_;
  std::optional<TopMeter> top_;
  std::vector<int64_t> twinned_;  // The layers whose outputs the source model has too.
  std::map<std::string, std::vector<size_t>> twins_;  // Places in that list, by its names.
  std::vector<NoiseMeter> layer_noise_;               // In step with the list.
  std::vector<Tensors> kept_;                         // The first few samples.
  CheckResult result_;
};

}  // namespace

CheckResult check_accuracy(const std::filesystem::path& source, const CompiledModel& model,
                           const CheckOptions& options) {
  if (model.program().timing_only) {
    throw Error(model.name(), "was compiled with --timing-only, so it has no values to check",
                "compile it with --calib instead");
  }
  return Checker(source, model, options).check();
}

}  // namespace cimc::inline tools
