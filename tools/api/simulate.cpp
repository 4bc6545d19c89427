#include "tools/api/simulate.h"

#include <fmt/format.h>

#include <ranges>
#include <utility>

#include "machine/target/target_checks.h"
#include "support/log.h"
#include "tools/api/clipping.h"
#include "tools/api/constant_inputs.h"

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
  const Target changed = parse_target(to_toml(target), target.name, settings);
  check_programmable(changed);
  const Analog analog = *changed.analog;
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

}  // namespace

std::unique_ptr<SampleReader> open_data(const Data& data, std::vector<TensorInfo> inputs,
                                        const Preprocessing& preprocessing) {
  if (const auto* path = std::get_if<std::filesystem::path>(&data)) {
    return std::make_unique<SampleReader>(*path, std::move(inputs), preprocessing);
  }
  return std::make_unique<SampleReader>(*std::get<Samples*>(data), std::move(inputs),
                                        preprocessing);
}

void check_options(const CompiledModel& model, const RunOptions& options) {
  const Target& target = model.program().target;
  if (!options.settings.empty()) changed_analog(target, options.settings);
  if (options.simulator.age_seconds > 0 && !target.analog) {
    log_warning(fmt::format("--age has no effect, as {} is a digital target", target.name));
  }
}

CompiledModel repriced(const CompiledModel& model, const RunOptions& options) {
  const Target& target = model.program().target;
  if (options.settings.empty()) return model;
  Target changed = parse_target(to_toml(target), target.name, options.settings);
  if (changed.analog->adc_bits == target.analog->adc_bits &&
      changed.analog->columns_per_adc == target.analog->columns_per_adc) {
    return model;
  }
  Program program = model.program();
  program.target = std::move(changed);
  return {std::move(program), model.name()};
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
  const CheckedData checked(inputs, program().debug.constant_inputs);
  const auto reader = open_data(checked.data(), program().inputs, program().preprocessing);
  Progress progress("simulating", reader->count());
  ClippingMeter clipping(program());
  ObservedSamples samples(*reader, [&](const Tensors& sample) { clipping.add(sample); });
  int64_t run = 0;
  Simulator(program(), resolved).run(samples, [&](SampleResult result) {
    for (Tensor& output : std::views::values(result.outputs)) drop_padding(output, *reader, run);
    for (Tensor& codes : result.layers) drop_padding(codes, *reader, run);
    ++run;
    sink(std::move(result));
    progress.advance();
  });
  clipping.warn();
}

}  // namespace cimc::inline tools
