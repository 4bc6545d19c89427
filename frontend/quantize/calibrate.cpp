#include "frontend/quantize/calibrate.h"

#include <fmt/format.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "frontend/export/float_model.h"
#include "frontend/quantize/grid.h"
#include "frontend/quantize/probed_session.h"
#include "support/error.h"
#include "support/in_order.h"
#include "support/log.h"

namespace cimc::inline frontend {
namespace {

/// Samples run side by side while they take no more than this and the size of the weights that need
/// no copy. Two always do, unless the maps are large enough for bands.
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
    const double variance = std::max(power - mean * mean / samples, 0.0) / samples;
    return {.span = span,
            .runner_up = samples > 1 ? runner_up : span,
            .mean = static_cast<float>(mean / samples),
            .variance = span.width() > 0 ? variance : 0};
  }
};

/// One sample on its way through the pipeline.
struct Job {
  int64_t index = 0;
  Tensors inputs;
  ProbedSession::Result result;
  std::map<ValueRef, Levels> levels;  // Of the graphs' inputs.
};

bool holds(const Tensor& tensor, auto test) {
  const Tensor floats = cast(tensor, DType::kFloat32);
  return std::ranges::any_of(floats.as<float>(), test);
}

/// Minus infinity in an output is a mask.
bool are_sound(const Tensors& outputs) {
  return std::ranges::none_of(std::views::values(outputs), [](const Tensor& output) {
    return holds(output, [](float x) { return !(x < Span::kInfinity); });
  });
}

void refuse_non_finite_inputs(const Job& job) {
  for (const auto& [name, tensor] : job.inputs) {
    if (!holds(tensor, [](float x) { return !std::isfinite(x); })) continue;
    throw Error(
        fmt::format("calibration sample {}", job.index),
        fmt::format("input '{}' holds NaN or infinity, and so do the model's outputs", name),
        "remove that sample, or fix the preprocessing that made it");
  }
}

bool has_bands(const FloatNetwork& network, int64_t band_elements) {
  return std::ranges::any_of(graphs_of(network), [&](const FloatGraph& graph) {
    return std::ranges::any_of(
        graph.values, [&](const FloatValue& value) { return value.extent.size() > band_elements; });
  });
}

}  // namespace

class Calibrator::State {
 public:
  State(const FloatNetwork& network, int64_t band_elements)
      : network_(network),
        session_(network, float_model(network, band_elements), /*optimize=*/true),
        least_at_once_(has_bands(network, band_elements) ? 1 : 2) {
    for (const ProbedSession::Subject& subject : session_.subjects()) {
      totals_.emplace_back(value(subject.value).extent.channels);
    }
  }

  void add(Samples& samples, const Observer& observe) {
    // The first ones show how much memory each takes.
    if (samples_ == 0 && !add(samples, observe, least_at_once_, least_at_once_)) return;
    if (at_once_ == 0) {
      const int64_t bytes = 1 + session_.peak_run_bytes() / least_at_once_ + input_bytes_;
      at_once_ = std::max((kFeatureBudget + session_.lent_bytes()) / bytes, least_at_once_);
    }
    add(samples, observe, std::numeric_limits<int64_t>::max(), at_once_);
  }

  int64_t samples_at_once() const { return std::max(at_once_, least_at_once_); }

  Calibration result() const {
    Calibration result{std::vector(network_.steps.size(), GraphStatistics{samples_}),
                       {std::from_range, infinite_}};
    for (const auto& [subject, totals] : std::views::zip(session_.subjects(), totals_)) {
      const auto [step, id] = subject.value;
      std::vector<ValueStatistics>& values = result.steps[step].values;
      values.resize(graph_at(network_, step).values.size());
      for (const Totals& channel : totals) {
        (subject.argument ? values[id].argument : values[id].channels)
            .push_back(channel.over(static_cast<double>(samples_)));
      }
    }
    for (const auto& [input, levels] : levels_) {
      result.steps[input.step].values[input.value].grid = levels.grid(value(input).extent.channels);
    }
    return result;
  }

 private:
  const FloatValue& value(ValueRef ref) const {
    return graph_at(network_, ref.step).values[ref.value];
  }

  /// Runs the next `count` samples, or as many as are left. Returns whether there were that many.
  bool add(Samples& samples, const Observer& observe, int64_t count, int64_t at_once) {
    // Spare tokens let a thread start its next sample while an earlier one is still running.
    const int64_t threads = tbb::this_task_arena::max_concurrency();
    const int64_t tokens = at_once >= threads ? 2 * threads : at_once;
    const int64_t first = samples_;
    int64_t read = 0;
    const auto next = [&]() -> std::optional<Job> {
      std::optional<Tensors> inputs = read < count ? samples.next() : std::nullopt;
      if (!inputs) return std::nullopt;
      return Job{first + read++, *std::move(inputs)};
    };
    const auto finish = [&](Job& job) {
      add_up(job);
      if (observe) observe(job.index, std::move(job.result.outputs));
    };
    process_in_order<Job>(tokens, next, [&](Job& job) { run(job); }, finish);
    return read == count;
  }

  /// Thread-safe.
  void run(Job& job) const {
    job.result = session_.run(job.inputs, [&](ValueRef ref, std::span<const float> elements) {
      if (std::ranges::contains(graph_at(network_, ref.step).inputs, ref.value, &Port::value)) {
        job.levels[ref] = Levels(elements, value(ref).extent);
      }
    });
  }

  /// Jobs must come in order, since floating-point sums depend on it.
  void add_up(const Job& job) {
    bool checked = false;
    for (const auto& [subject, summaries, totals] :
         std::views::zip(session_.subjects(), job.result.summaries, totals_)) {
      for (size_t c = 0; c < totals.size(); ++c) totals[c].add(summaries[c]);
      if (std::ranges::all_of(summaries, &Summary::is_finite)) continue;
      if (!std::exchange(checked, true) && !are_sound(job.result.outputs)) {
        report_unsound(job, subject);
      }
      infinite_.insert(subject.value);
    }
    for (const auto& [input, levels] : job.levels) levels_[input].merge(levels);
    input_bytes_ = 0;
    for (const auto& [name, tensor] : job.inputs) input_bytes_ += std::ssize(tensor.bytes);
    ++samples_;
  }

  /// A function that leaves its domain, such as Sqrt, can give the same NaN on the host.
  void report_unsound(const Job& job, const ProbedSession::Subject& subject) {
    const auto is_its_function = [&](const FloatLayer& layer) {
      return layer.output == subject.value.value && !layer.epilogue.function.empty();
    };
    const std::string& name = value(subject.value).name;
    refuse_non_finite_inputs(job);
    const std::string cause = fmt::format(
        "the float model gives NaN or overflows here on calibration sample {}", job.index);
    constexpr std::string_view kRemedy = "check the model's weights and the samples' preprocessing";
    if (subject.argument ||
        std::ranges::none_of(graph_at(network_, subject.value.step).layers, is_its_function)) {
      throw Error(name, cause, kRemedy);
    }
    if (infinite_.empty()) log_warning(fmt::format("{}: {}; {}", name, cause, kRemedy));
  }

  const FloatNetwork& network_;
  ProbedSession session_;
  int64_t least_at_once_, at_once_ = 0, input_bytes_ = 0, samples_ = 0;
  std::vector<std::vector<Totals>> totals_;  // By subject.
  std::map<ValueRef, Levels> levels_;
  std::set<ValueRef> infinite_;
};

Calibrator::Calibrator(const FloatNetwork& network, int64_t band_elements)
    : state_(std::make_unique<State>(network, band_elements)) {}
Calibrator::~Calibrator() = default;

void Calibrator::add(Samples& samples, const Observer& observe) { state_->add(samples, observe); }
Calibration Calibrator::result() const { return state_->result(); }
int64_t Calibrator::samples_at_once() const { return state_->samples_at_once(); }

}  // namespace cimc::inline frontend
