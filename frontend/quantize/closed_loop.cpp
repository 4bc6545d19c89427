#include "frontend/quantize/closed_loop.h"

#include <fmt/format.h>
#include <malloc.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_invoke.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <memory>
#include <ranges>

#include "frontend/export/integer_model.h"
#include "frontend/quantize/kept_samples.h"
#include "support/error.h"
#include "support/log.h"
#include "support/onnx/session.h"

namespace cimc::inline frontend {
namespace {

/// Outputs that keep this much of their variation need no remedy.
constexpr double kGoodDecibels = 30;
/// A reader that is left with less has collapsed.
constexpr double kCollapseDecibels = 15;
/// A milder loss at an edge is mended if it is within this of the outputs', and so a main cause.
constexpr double kMainCauseDecibels = 6;
/// What some output must gain for a wider code, and for work on the host.
constexpr double kGainForWidth = 3, kGainForHost = 6;
/// Each round mends the links of a chain that the one before laid bare.
constexpr int kMostRounds = 6;

/// Freed weights would stay with the thread that made them, where no other can reuse their memory.
void release_freed_memory() { malloc_trim(0); }

/// A quantized network in ONNX Runtime, with one copy of its weights. It may outlive the network.
class IntegerSession {
 public:
  explicit IntegerSession(const Network& network)
      : session_(integer_model(network, kBandElements, &weights_), {.where = network.name}) {}

  std::vector<Tensors> run(std::span<const Tensors> samples, int64_t at_once) const {
    std::vector<Tensors> outputs(samples.size());
    std::atomic<size_t> next = 0;
    tbb::parallel_for(int64_t{0}, std::min(at_once, std::ssize(samples)), [&](int64_t) {
      for (size_t i = next++; i < samples.size(); i = next++) outputs[i] = run(samples[i]);
    });
    return outputs;
  }

 private:
  Tensors run(const Tensors& sample) const {
    TensorViews views;
    for (const Tensors* tensors : {&sample, &weights_}) {
      for (const auto& [name, tensor] : *tensors) views[name] = TensorView::of(tensor);
    }
    Tensors outputs;
    session_.run(views, [&](const std::string& name, const TensorView& output) {
      outputs[name] = output.copy();
    });
    return outputs;
  }

  Tensors weights_;
  Session session_;
};

/// A float network that has seen the kept samples.
struct Calibrated {
  FloatNetwork network;
  int64_t held_out, samples_at_once = 1;
  References examined;
  Calibration before_held_out, all;
  std::optional<Calibrator> calibrator;  // Kept if further samples are to come.

  Calibrated(FloatNetwork imported, const KeptSamples& samples, KeptSamples::Split split)
      : network(std::move(imported)),
        held_out(split.held_out),
        examined{.inputs = samples.kept().last(split.examined),
                 .meter = OutputMeter(network.outputs)} {
    SampleList list(samples.kept());
    calibrator.emplace(network).add(list, [&](int64_t index, Tensors outputs) {
      const int64_t left = std::ssize(samples.kept()) - index - 1;
      examined.meter.observe(outputs);
      if (left == held_out) before_held_out = calibrator->result();
      if (left < split.examined) examined.outputs.push_back(std::move(outputs));
    });
    all = calibrator->result();
    samples_at_once = calibrator->samples_at_once();
    if (!samples.has_more()) calibrator.reset();
  }

  /// Of scales that the held-out samples had no part in. A single sample has to test its own.
  std::vector<OutputNoise> held_out_noise(const WideOutputs& wide) const {
    const size_t count = std::max<int64_t>(held_out, 1);
    const IntegerSession trial(quantize(network, &before_held_out, wide));
    return examined.meter.compare(std::span(examined.outputs).last(count),
                                  trial.run(examined.inputs.last(count), samples_at_once));
  }
};

/// A set of remedies and its result, with scales from all kept samples. So it shows what rounding
/// does, and not what a small set of samples leaves to clipping.
struct Attempt {
  Remedies remedies;
  std::shared_ptr<Calibrated> source;
  Network network;

  // Of the examined samples. A large model gets them only where its outputs are poor.
  std::vector<Tensors> outputs;
  std::vector<OutputNoise> noise;
  std::vector<RoundingLoss> losses;
};

double worst(const std::vector<OutputNoise>& noise) {
  double least = std::numeric_limits<double>::infinity();
  for (const OutputNoise& output : noise) least = std::min(least, output.variation_db);
  return least;
}

bool is_better(const Attempt& attempt, const Attempt& best) {
  const double needed =
      attempt.remedies.on_host == best.remedies.on_host ? kGainForWidth : kGainForHost;
  double most = 0, least = 0;
  for (const auto& [now, before] : std::views::zip(attempt.noise, best.noise)) {
    if (before.variation_db >= kGoodDecibels && now.variation_db >= kGoodDecibels) continue;
    most = std::max(most, now.variation_db - before.variation_db);
    least = std::min(least, now.variation_db - before.variation_db);
  }
  return most >= needed && most + least > 0;
}

[[noreturn]] void refuse_infinity(const FloatNetwork& network, ValueRef value,
                                  std::string_view remedy) {
  throw Error(graph_at(network, value.step).values[value.value].name,
              "it holds infinity on a calibration sample, and no code can stand for that", remedy);
}

bool has_nan(const Tensor& tensor) {
  const Tensor floats = cast(tensor, DType::kFloat32);
  return std::ranges::any_of(floats.as<float>(), [](float x) { return std::isnan(x); });
}

void refuse_nan(const Attempt& attempt) {
  for (const auto& [want, got] :
       std::views::zip(attempt.source->examined.outputs, attempt.outputs)) {
    for (const auto& [name, tensor] : got) {
      if (!has_nan(tensor) || has_nan(want.at(name))) continue;
      throw Error(attempt.losses.empty() ? name : attempt.losses.front().reader,
                  fmt::format("quantized, it makes '{}' NaN where the float model is finite", name),
                  "keep the nodes before it in float with --on-host, and do not give --strict");
    }
  }
}

void warn_of_collapse(const Attempt& attempt, double output_decibels) {
  const auto collapse = std::ranges::find(attempt.losses, false, &RoundingLoss::discrete);
  if (collapse == attempt.losses.end() || collapse->decibels >= kCollapseDecibels ||
      output_decibels >= kCollapseDecibels + kMainCauseDecibels) {
    return;
  }
  log_warning(
      fmt::format("{}: the rounding of what it reads leaves it with {:.0f} dB, and no remedy mends "
                  "that; narrow "
                  "the range of its input in the model, or keep it in float with --on-host",
                  collapse->reader, collapse->decibels));
}

class ClosedLoop {
 public:
  ClosedLoop(Samples& samples, const Reimport& reimport) : samples_(samples), reimport_(reimport) {}

  CalibratedNetwork run(FloatNetwork network) && {
    if (samples_.kept().empty()) {
      throw Error(network.name, "the calibration data has no samples", "give at least one");
    }
    split_ = samples_.split(network);
    Attempt best;
    calibrate(best, std::move(network));
    std::vector<OutputNoise> noise;
    tbb::parallel_invoke([&] { noise = best.source->held_out_noise({}); }, [&] { quantize(best); });
    release_freed_memory();
    // A few held-out samples may miss a collapse, so a small model is examined on more.
    if (split_.examined > std::max<int64_t>(split_.held_out, 1)) measure_outputs(best);
    if (const double first = worst(best.noise.empty() ? noise : best.noise);
        first < kGoodDecibels) {
      if (repair(best, first)) noise = best.source->held_out_noise(best.remedies.wide);
      refuse_nan(best);
      warn_of_collapse(best, worst(best.noise.empty() ? noise : best.noise));
    }
    // With more samples, the final scales may have taken a worse turn than the trial ones.
    for (auto [trial, last] : std::views::zip(noise, best.noise)) {
      if (last.variation_db < trial.variation_db - kMainCauseDecibels) trial = last;
    }
    if (samples_.has_more()) add_other_samples(best);
    samples_.warn_of_constant_data();
    std::vector<Remedy> remedies = describe(best.remedies, best.network);
    return {std::move(best.network), {std::move(noise), split_.held_out, std::move(remedies)}};
  }

 private:
  /// Values that hold infinity cannot be quantized at all, so they go to the host first.
  void calibrate(Attempt& attempt, FloatNetwork network) const {
    while (true) {
      attempt.source = std::make_shared<Calibrated>(std::move(network), samples_, split_);
      const std::vector<ValueRef>& infinite = attempt.source->all.infinite;
      if (infinite.empty()) return;
      const Remedies before = attempt.remedies;
      add_remedy_for_infinity(attempt.remedies, infinite, attempt.source->network);
      if (!reimport_ || attempt.remedies == before) {
        refuse_infinity(attempt.source->network, infinite.front(),
                        reimport_ ? "use a finite number where weights read it"
                                  : "drop --strict, so that the host can hold it");
      }
      attempt.source.reset();
      network = reimport_(attempt.remedies.on_host);
    }
  }

  static void quantize(Attempt& attempt) {
    const Calibrated& source = *attempt.source;
    attempt.network = frontend::quantize(source.network, &source.all, attempt.remedies.wide);
  }

  static void measure_outputs(Attempt& attempt) {
    const References& examined = attempt.source->examined;
    attempt.outputs =
        IntegerSession(attempt.network).run(examined.inputs, attempt.source->samples_at_once);
    attempt.noise = examined.meter.compare(examined.outputs, attempt.outputs);
  }

  static void measure_losses(Attempt& attempt) {
    const Calibrated& source = *attempt.source;
    attempt.losses = measure_rounding(source.network, attempt.network, source.all, source.examined);
  }

  /// Adds remedies for the collapses or, if those have none, for the main causes at the edges.
  /// Outputs that collapse without either may hide their cause under a mask or an offset.
  Remedies next_remedies(const Attempt& attempt, double output_decibels) const {
    Remedies remedies = attempt.remedies;
    for (const RoundingLoss& loss : attempt.losses) {
      const bool is_main_cause = loss.at_edge && loss.decibels < kGoodDecibels &&
                                 loss.decibels < output_decibels + kMainCauseDecibels;
      if (loss.decibels < kCollapseDecibels || (is_main_cause && remedies == attempt.remedies)) {
        add_remedy(remedies, loss, attempt.source->network, attempt.network);
      }
    }
    if (output_decibels < kCollapseDecibels && remedies == attempt.remedies) {
      for (const RoundingLoss& loss : attempt.losses) add_remedy_for_swamping(remedies, loss);
    }
    if (!reimport_) remedies.on_host.clear();
    return remedies;
  }

  /// `first` is the worst output's figure. Returns whether it found better. A round that gains
  /// nothing may still lead to one that does.
  bool repair(Attempt& best, double first) const {
    measure_losses(best);
    if (first > kWorstDecibels && next_remedies(best, first) == best.remedies) return false;
    if (best.noise.empty()) measure_outputs(best);
    bool found = false;
    Attempt failed;
    const Attempt* last = &best;
    for (int round = 0; round < kMostRounds && worst(last->noise) < kGoodDecibels; ++round) {
      Attempt next{.remedies = next_remedies(*last, worst(last->noise)), .source = last->source};
      if (next.remedies == last->remedies) break;
      if (next.remedies.on_host != last->remedies.on_host) {
        calibrate(next, reimport_(next.remedies.on_host));
      }
      quantize(next);
      measure_outputs(next);
      if (worst(next.noise) < kGoodDecibels) measure_losses(next);
      log_detail(
          fmt::format("with {} nodes in float and {} wider outputs, the variation is {:.1f} dB",
                      next.remedies.on_host.size(), next.remedies.wide.size(), worst(next.noise)));
      const bool better = is_better(next, best);
      last = &((better ? best : failed) = std::move(next));
      found |= better;
    }
    return found;
  }

  void add_other_samples(Attempt& attempt) {
    Calibrated& source = *attempt.source;
    attempt.network = {};
    source.calibrator->add(samples_);
    source.all = source.calibrator->result();
    source.calibrator.reset();
    if (!source.all.infinite.empty()) {
      refuse_infinity(source.network, source.all.infinite.front(),
                      fmt::format("put such a sample among the first {}", samples_.kept().size()));
    }
    quantize(attempt);
  }

  KeptSamples samples_;
  const Reimport& reimport_;
  KeptSamples::Split split_;
};

}  // namespace

CalibratedNetwork calibrate_and_quantize(FloatNetwork network, Samples& samples,
                                         const Reimport& reimport) {
  CalibratedNetwork result = ClosedLoop(samples, reimport).run(std::move(network));
  release_freed_memory();
  return result;
}

}  // namespace cimc::inline frontend
