#include "tools/api/simulate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "support/log.h"

namespace cimc::inline tools {
namespace {

bool device_reads(std::string_view device, std::string_view key) {
  if (key.starts_with("analog.table_")) return device == "table";
  if (key.starts_with("analog.drift_exponent")) return device == "generic" || device == "table";
  const bool generic_only = key.starts_with("analog.programming_error") ||
                            key == "analog.read_noise" || key == "analog.read_noise_proportional";
  return !generic_only || device == "generic";
}

Analog changed_analog(const Target& target, const std::vector<std::string>& settings) {
  for (const std::string& setting : settings) {
    if (!setting.starts_with("analog.")) {
      throw Error("--set " + setting, "changes the program", "give it to cimc compile instead");
    }
    if (!target.analog) {
      throw Error("--set " + setting, fmt::format("{} is a digital target", target.name),
                  "compile for a target with an [analog] section");
    }
  }
  const Analog analog = *parse_target(to_toml(target), target.name, settings).analog;
  if (analog.cell_bits != target.analog->cell_bits ||
      analog.input_bits != target.analog->input_bits) {
    throw Error("--set", "analog.cell_bits and analog.input_bits decide the program's ADC ranges",
                "give them to cimc compile instead");
  }
  for (const std::string& setting : settings) {
    if (device_reads(analog.device, setting.substr(0, setting.find('=')))) continue;
    log_warning(
        fmt::format("--set {} has no effect on the {} device; use analog.programming_scale, "
                    "analog.read_noise_scale or analog.drift_scale, or see docs/analog.md",
                    setting, analog.device));
  }
  return analog;
}

/// The least and the greatest value that any channel's codes stand for.
std::pair<float, float> coded_range(const Edge& edge) {
  const Quantization& codes = edge.quantization;
  const float top = std::ldexp(1.0F, 8 * edge.bytes) - 1;
  float low = INFINITY, high = -INFINITY;
  for (size_t c = 0; c < codes.scale.size(); ++c) {
    const float zero = codes.origin.empty() ? static_cast<float>(codes.zero) : codes.origin[c];
    low = std::min(low, (0 - zero) * codes.scale[c]);
    high = std::max(high, (top - zero) * codes.scale[c]);
  }
  return {low, high};
}

void warn_if_clipped(const Edge& edge, const Tensor& input) {
  // Sound data may pass the range often but barely, or far but seldom.
  constexpr double kLargeShare = 0.05;
  constexpr float kFarShareOfRange = 0.5F;
  const auto [low, high] = coded_range(edge);
  const float far = kFarShareOfRange * (high - low), rounding = (high - low) / 510;
  const Tensor tensor = cast(input, DType::kFloat32);
  const std::span<const float> values = tensor.as<float>();
  const auto clipped = std::ranges::count_if(
      values, [&](float value) { return value < low - rounding || value > high + rounding; });
  const double share = static_cast<double>(clipped) / static_cast<double>(values.size());
  if (clipped == 0 || share < kLargeShare) return;
  const auto [least, most] = std::ranges::minmax(values);
  if (least > low - far && most < high + far) return;
  log_warning(fmt::format(
      "input '{}': {:.0f}% of the first sample is clipped, as it spans {:.3g} to {:.3g} and the "
      "calibrated range is {:.3g} to {:.3g}; scale the data as the calibration data was",
      edge.tensor.name, 100 * share, least, most, low, high));
}

/// Calibration leaves out the values that the model would clamp before any weights meet them.
bool clamps_an_input(const DebugInfo& debug) {
  const auto clamps = [](auto op) {
    constexpr std::string_view kClamps[] = {"Relu", "Clip", "Max", "Min"};
    return std::ranges::contains(kClamps, std::string_view(op));
  };
  std::set<int64_t> before_weights;
  for (const auto& [i, layer] : std::views::enumerate(debug.layers)) {
    const auto is_early = [&](int64_t source) { return before_weights.contains(source); };
    if (layer.macs > 0 || !std::ranges::all_of(layer.sources, is_early)) continue;
    if (std::ranges::any_of(std::views::split(layer.kind, '+'), clamps)) return true;
    before_weights.insert(i);
  }
  return false;
}

}  // namespace

std::unique_ptr<SampleReader> open_data(const Data& data, std::vector<TensorInfo> inputs,
                                        const Preprocessing& preprocessing) {
  if (const auto* path = std::get_if<std::filesystem::path>(&data)) {
    return std::make_unique<SampleReader>(*path, std::move(inputs), preprocessing);
  }
  return std::make_unique<SampleReader>(*std::get<Samples*>(data), std::move(inputs));
}

void check_options(const CompiledModel& model, const RunOptions& options) {
  const Target& target = model.program().target;
  if (!options.settings.empty()) changed_analog(target, options.settings);
  if (options.simulator.age_seconds > 0 && !target.analog) {
    log_warning(fmt::format("--age has no effect, as {} is a digital target", target.name));
  }
}

void warn_of_clipping(const Program& program, const Tensors& sample) {
  if (clamps_an_input(program.debug)) return;
  for (const auto& step : program.steps) {
    const auto* segment = std::get_if<Segment>(&step);
    if (segment == nullptr) continue;
    for (const Binding& binding : segment->inputs) {
      const auto input = sample.find(binding.edge.tensor.name);
      if (input == sample.end() || !is_float(input->second.type)) continue;
      warn_if_clipped(binding.edge, input->second);
    }
  }
}

SimulatorOptions simulator_options(const CompiledModel& model, const RunOptions& options) {
  const Program& program = model.program();
  if (program.timing_only) {
    throw Error(model.name(), "was compiled with --timing-only, so it has no values to give",
                "compile it with --calib, or leave out the input");
  }
  check_options(model, options);
  SimulatorOptions result = options.simulator;
  if (!options.settings.empty()) result.analog = changed_analog(program.target, options.settings);
  return result;
}

void drop_padding(Tensor& tensor, const SampleReader& reader, int64_t run) {
  const int64_t real = reader.real_rows(run);
  if (real == reader.batch()) return;
  if (tensor.shape.empty() || tensor.shape[0] % reader.batch() != 0) {
    throw Error("the samples",
                fmt::format("do not fill the model's batch of {}, and its results of shape {} "
                            "cannot be cut by sample",
                            reader.batch(), to_string(tensor.shape)),
                fmt::format("give a multiple of {} samples", reader.batch()));
  }
  tensor.shape[0] = tensor.shape[0] / reader.batch() * real;
  tensor.bytes.resize(tensor.bytes.size() / reader.batch() * real);
}

void CompiledModel::run(const Data& inputs, const RunOptions& options,
                        const std::function<void(SampleResult)>& sink) const {
  const SimulatorOptions resolved = simulator_options(*this, options);
  const auto reader = open_data(inputs, program().inputs, program().preprocessing);
  Progress progress("simulating", reader->count());
  bool first = true;
  ObservedSamples samples(*reader, [&](const Tensors& sample) {
    if (std::exchange(first, false)) warn_of_clipping(program(), sample);
  });
  int64_t run = 0;
  Simulator(program(), code(), resolved).run(samples, [&](SampleResult result) {
    for (Tensor& output : std::views::values(result.outputs)) drop_padding(output, *reader, run);
    for (Tensor& codes : result.layers) drop_padding(codes, *reader, run);
    ++run;
    sink(std::move(result));
    progress.advance();
  });
}

}  // namespace cimc::inline tools
