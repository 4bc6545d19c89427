#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include "support/data/data_files.h"
#include "support/data/labels.h"
#include "support/data/npz.h"
#include "support/log.h"
#include "tools/api/side_by_side.h"
#include "tools/api/simulate.h"
#include "tools/cli/commands.h"
#include "tools/cli/outputs.h"
#include "tools/inspect/layers.h"
#include "tools/inspect/trace.h"
#include "tools/inspect/vectors.h"
#include "tools/stats/summary.h"
#include "tools/stats/top_meter.h"

namespace cimc::inline tools::cli {
namespace {

using Clock = std::chrono::steady_clock;

struct Spread {
  double mean = 0, deviation = 0, least = 0, most = 0;
};

Spread spread_of(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, std::sqrt(squares / std::max(count - 1, 1.0)), std::ranges::min(values),
          std::ranges::max(values)};
}

/// Runs the input through one chip after another. The first one's outputs are saved.
class Trials {
 public:
  Trials(const CompiledModel& model, const RunArguments& arguments)
      : model_(model),
        arguments_(arguments),
        analog_(model.program().target.analog && !arguments.options.simulator.ideal),
        saved_layers_(find_layers(model.program().debug, arguments.saved_tensors)) {
    if (arguments.trials > 1 && !analog_) {
      throw Error("--trials", "ideal chips are all alike", "use an analog target, without --ideal");
    }
    if (arguments.labels) {
      fresh_meter_.emplace(read_labels(*arguments.labels, list_data_files(*arguments.input)),
                           arguments.labels->string(), model.program().outputs,
                           arguments.options.scored_output);
    }
  }

  void run(OutputFile* file) {
    const auto start = Clock::now();
    std::optional<ArrayWriter> writer;
    if (file != nullptr) writer.emplace(*file);
    RunOptions options = arguments_.options;
    options.simulator.watched_layers = saved_layers_;
    run_chip(options, writer ? &*writer : nullptr);
    if (writer) writer->finish();
    options.simulator.watched_layers.clear();
    for (int64_t trial = 1; trial < arguments_.trials; ++trial) {
      ++options.simulator.seed;
      run_chip(options, nullptr);
    }
    seconds_ = std::chrono::duration<double>(Clock::now() - start).count();
  }

  void add_to(Json& json) const {
    json.set("samples", samples_);
    json.set("simulation_seconds", seconds_);
    json.set("analog", analog_);
    if (top1_.empty()) return;
    json.set("scored_output", fresh_meter_->output());
    json.set("top1", spread_of(top1_).mean);
    json.set("top5", spread_of(top5_).mean);
    if (top1_.size() == 1) return;
    json.set("top1_deviation", spread_of(top1_).deviation);
    json.set("top1_trials", Json::array(top1_));
  }

  void add_to(Table& table) const {
    const SimulatorOptions& chip = arguments_.options.simulator;
    table.add(
        {"simulated", fmt::format("{} in {:.2f} s{}", counted(samples_, "sample"), seconds_,
                                  analog_ ? fmt::format(", with analog effects (seed {}, age {})",
                                                        chip.seed, duration_text(chip.age_seconds))
                                          : "")});
    if (top1_.empty()) return;
    const Spread top1 = spread_of(top1_);
    std::string text = fmt::format("{:.2f}%", 100 * top1.mean);
    if (top1_.size() > 1) {
      text += fmt::format(" +- {:.2f} over {} chips, from {:.2f}% to {:.2f}%", 100 * top1.deviation,
                          top1_.size(), 100 * top1.least, 100 * top1.most);
    }
    table.add({"scored output", fresh_meter_->output()});
    table.add({"top-1", text});
    table.add({"top-5", fmt::format("{:.2f}%", 100 * spread_of(top5_).mean)});
  }

 private:
  void run_chip(const RunOptions& options, ArrayWriter* writer) {
    std::optional<TopMeter> meter = fresh_meter_;
    samples_ = 0;
    model_.run(*arguments_.input, options, [&](SampleResult result) {
      ++samples_;
      if (meter) meter->add(result.outputs);
      if (writer != nullptr) save(result, *writer);
    });
    if (!meter) return;
    meter->finish();
    samples_ = meter->samples();
    top1_.push_back(meter->top1());
    top5_.push_back(meter->top5());
  }

  void save(const SampleResult& result, ArrayWriter& writer) const {
    for (const auto& [name, tensor] : result.outputs) writer.append(name, tensor);
    for (size_t i = 0; i < saved_layers_.size(); ++i) {
      const DebugInfo::Layer& layer = model_.program().debug.layers[saved_layers_[i]];
      if (arguments_.codes) {
        writer.append(layer.tensor + ".codes", result.layers[i]);
      } else if (!result.outputs.contains(layer.tensor)) {
        writer.append(layer.tensor, layer_tensor(layer, result.layers[i]));
      }
    }
  }

  const CompiledModel& model_;
  const RunArguments& arguments_;
  bool analog_;
  std::vector<int64_t> saved_layers_;
  std::optional<TopMeter> fresh_meter_;
  std::vector<double> top1_, top5_;
  int64_t samples_ = 0;
  double seconds_ = 0;
};

}  // namespace

void run(const RunArguments& arguments) {
  Outputs outputs({arguments.program, arguments.input, arguments.labels});
  OutputFile* result_file = outputs.open(arguments.output, {".npz", ".npy", ".zip"});
  OutputFile* trace_file = outputs.open(arguments.trace, {".json", ".txt"});
  if (arguments.vectors) outputs.make_folder(*arguments.vectors);
  const CompiledModel stored = CompiledModel::load(arguments.program);
  check_options(stored, arguments.options);
  const CompiledModel model = repriced(stored, arguments.options);

  std::optional<Trials> trials;
  if (arguments.input) trials.emplace(model, arguments);
  run_side_by_side(
      [&] {
        model.statistics();
        if (trace_file != nullptr) write_trace(model, *trace_file);
      },
      [&] {
        if (trials) trials->run(result_file);
      });
  if (arguments.vectors) {
    write_vectors(model, *arguments.input, arguments.options,
                  [&](const std::string& name) -> OutputFile& {
                    ensure(is_vector_file(name), "is_vector_file lacks the name " + name);
                    return outputs.open(*arguments.vectors / name, {".hex"});
                  });
    for (const Path& file : std::filesystem::directory_iterator(*arguments.vectors)) {
      if (is_vector_file(file.filename())) outputs.remove_unless_written(file);
    }
  }
  outputs.commit();

  if (arguments.json) {
    Json json = to_json_value(model.statistics());
    if (trials) trials->add_to(json);
    finish(json.pretty());
  }
  Table table = headline_table(model.statistics());
  if (trials) trials->add_to(table);
  finish(summary_title(model.statistics()) + table.text("  "));
}

}  // namespace cimc::inline tools::cli
