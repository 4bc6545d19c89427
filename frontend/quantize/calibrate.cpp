#include "frontend/quantize/calibrate.h"

#include <fmt/format.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "frontend/export/float_model.h"
#include "frontend/quantize/channels.h"
#include "frontend/quantize/grid.h"
#include "frontend/quantize/summary.h"
#include "support/error.h"
#include "support/in_order.h"
#include "support/log.h"
#include "support/onnx/session.h"

namespace cimc::inline frontend {
namespace {

/// This many samples always run side by side. The first ones show how much memory each takes.
constexpr int64_t kLeastAtOnce = 2;
/// More do while they take no more than this and the size of the weights that need no copy.
constexpr int64_t kFeatureBudget = int64_t{96} << 20;

/// The sums over all samples for one channel.
struct Totals {
  Span span = Span::none(), runner_up = Span::none();
  double mean = 0, power = 0;

  void add(const Summary& sample) {
    runner_up = hull(runner_up,
                     {std::max(span.low, sample.span.low), std::min(span.high, sample.span.high)});
    span = hull(span, sample.span);
    mean += sample.mean;
    power += sample.power;
  }

  ChannelStatistics over(double samples) const {
    return {.span = span,
            .runner_up = samples > 1 ? runner_up : span,
            .mean = static_cast<float>(mean / samples),
            .variance = static_cast<float>(std::max(power - mean * mean / samples, 0.0) / samples)};
  }
};

/// One sample on its way through the pipeline.
struct Job {
  int64_t index = 0;
  Tensors inputs, outputs;
  std::vector<std::vector<Summary>> summaries;  // By probe,
  std::vector<Levels> levels;                   // and the same.
  const Value* bad_value = nullptr;             // The first that is not finite.
};

void refuse_non_finite(const Job& job) {
  for (const auto& [name, tensor] : job.inputs) {
    const Tensor floats = cast(tensor, DType::kFloat32);
    const auto is_finite = [](float x) { return std::isfinite(x); };
    if (std::ranges::all_of(floats.as<float>(), is_finite)) continue;
    throw Error(fmt::format("calibration sample {}", job.index),
                fmt::format("input '{}' holds NaN or infinity", name),
                "remove that sample, or fix the preprocessing that made it");
  }
}

/// An integer input that never changes may be a mask, so it passes if another input varies.
void warn_of_constant_data(const Tensors& first, const std::set<std::string>& varied,
                           int64_t samples) {
  bool named = false;
  for (const auto& [name, tensor] : first) {
    const bool may_be_mask = !is_float(tensor.type) && !varied.empty();
    if (varied.contains(name) || tensor.bytes.empty() || may_be_mask) continue;
    const Tensor floats = cast(tensor, DType::kFloat32);
    const std::span<const float> elements = floats.as<float>();
    if (!is_uniform(elements)) continue;
    log_warning(
        fmt::format("input '{}' is {} throughout the calibration data, so the scales will "
                    "suit no other; give real samples, or --timing-only",
                    name, elements[0]));
    named = true;
  }
  if (!named && varied.empty() && samples > 1) {
    log_warning(fmt::format("all {} calibration samples are the same; give varied ones", samples));
  }
}

class Calibrator {
 public:
  explicit Calibrator(const Network& network)
      : network_(network),
        model_(float_model(network)),
        session_(model_.bytes, {.where = network.name,
                                .optimize = true,
                                .taps = true,
                                .initializers = model_.initializers}) {
    for (const FloatModel::Probe& probe : model_.probes) {
      probe_by_name_[probe.name] = totals_.size();
      totals_.emplace_back(value_of(probe).extent.channels);
      levels_.emplace_back();
    }
  }

  int64_t samples_added() const { return result_.samples; }

  /// Call it once the first samples have run.
  int64_t samples_at_once() const {
    int64_t bytes = 1 + session_.peak_run_bytes() / kLeastAtOnce;
    for (const auto& [name, tensor] : result_.reference.inputs) bytes += std::ssize(tensor.bytes);
    int64_t budget = kFeatureBudget;
    for (const auto& [name, weights] : model_.weights) budget += std::ssize(weights.bytes);
    return std::max(budget / bytes, kLeastAtOnce);
  }

  /// Thread-safe.
  void run(Job& job) const {
    refuse_non_finite(job);
    TensorViews inputs = model_.weights;
    for (const auto& [name, tensor] : job.inputs) inputs[name] = TensorView::of(tensor);
    job.summaries.resize(model_.probes.size());
    job.levels.resize(model_.probes.size());
    session_.run(inputs, [&](const std::string& name, const TensorView& output) {
      if (const auto probe = probe_by_name_.find(name); probe != probe_by_name_.end()) {
        observe(job, probe->second, output);
      } else if (job.index == 0 &&
                 std::ranges::contains(network_.outputs, name, &TensorInfo::name)) {
        job.outputs[name] = output.copy();
      }
    });
  }

  /// Jobs must come in order, since floating-point sums depend on it.
  void add(Job& job) {
    if (job.bad_value != nullptr) {
      throw Error(
          job.bad_value->name,
          fmt::format("the float model gives NaN or overflows here on calibration sample {}",
                      job.index),
          "check the model's weights and the samples' preprocessing");
    }
    for (size_t probe = 0; probe < totals_.size(); ++probe) {
      for (size_t c = 0; c < totals_[probe].size(); ++c) {
        totals_[probe][c].add(job.summaries[probe][c]);
      }
      levels_[probe].merge(job.levels[probe]);
    }
    for (const auto& [name, first] : result_.reference.inputs) {
      if (job.inputs.at(name).bytes != first.bytes) varied_inputs_.insert(name);
    }
    if (result_.samples++ == 0) result_.reference = {std::move(job.inputs), std::move(job.outputs)};
  }

  Calibration finish() && {
    if (result_.samples == 0) {
      throw Error(network_.name, "the calibration data has no samples", "give at least one");
    }
    warn_of_constant_data(result_.reference.inputs, varied_inputs_, result_.samples);
    for (size_t i = 0; i < totals_.size(); ++i) {
      const FloatModel::Probe& probe = model_.probes[i];
      std::vector<ValueStatistics>& values = result_.values[probe.graph];
      values.resize(probe.graph->values.size());
      ValueStatistics& value = values[probe.value];
      for (const Totals& totals : totals_[i]) {
        (probe.argument ? value.argument : value.channels)
            .push_back(totals.over(static_cast<double>(result_.samples)));
      }
      value.grid = levels_[i].grid(std::ssize(totals_[i]));
    }
    return std::move(result_);
  }

 private:
  static const Value& value_of(const FloatModel::Probe& probe) {
    return probe.graph->values[probe.value];
  }

  void observe(Job& job, size_t index, const TensorView& output) const {
    const FloatModel::Probe& probe = model_.probes[index];
    const std::span elements(reinterpret_cast<const float*>(output.bytes.data()),
                             output.bytes.size() / sizeof(float));
    ensure(std::ssize(elements) == value_of(probe).extent.size(), "a value fills its extent");
    const Value& value = value_of(probe);
    job.summaries[index] = summarize(elements, value.extent);
    const auto is_finite = [](const Summary& channel) { return std::isfinite(channel.power); };
    if (!std::ranges::all_of(job.summaries[index], is_finite)) {
      job.bad_value = job.bad_value != nullptr ? job.bad_value : &value;
    } else if (std::ranges::contains(probe.graph->inputs, probe.value, &Port::value)) {
      job.levels[index] = Levels(elements, value.extent);
    }
  }

  const Network& network_;
  FloatModel model_;
  Session session_;
  std::map<std::string, size_t> probe_by_name_;
  std::vector<std::vector<Totals>> totals_;
  std::vector<Levels> levels_;
  std::set<std::string> varied_inputs_;  // That differ between samples.
  Calibration result_;
};

/// Runs the next `count` samples, or as many as are left. Returns whether there were that many.
bool run_samples(Calibrator& calibrator, Samples& samples, int64_t count, int64_t at_once) {
  // Spare tokens let a thread start its next sample while an earlier one is still running.
  const int64_t threads = tbb::this_task_arena::max_concurrency();
  const int64_t tokens = at_once >= threads ? 2 * threads : at_once;
  const int64_t first = calibrator.samples_added();
  int64_t read = 0;
  const auto next = [&]() -> std::optional<Job> {
    std::optional<Tensors> inputs = read < count ? samples.next() : std::nullopt;
    if (!inputs) return std::nullopt;
    return Job{first + read++, *std::move(inputs)};
  };
  process_in_order<Job>(
      tokens, next, [&](Job& job) { calibrator.run(job); }, [&](Job& job) { calibrator.add(job); });
  return read == count;
}

}  // namespace

Calibration calibrate(const Network& network, Samples& samples) {
  Calibrator calibrator(network);
  if (run_samples(calibrator, samples, kLeastAtOnce, kLeastAtOnce)) {
    run_samples(calibrator, samples, std::numeric_limits<int64_t>::max(),
                calibrator.samples_at_once());
  }
  return std::move(calibrator).finish();
}

}  // namespace cimc::inline frontend
