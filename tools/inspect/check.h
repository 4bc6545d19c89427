#pragma once

// Where a program loses accuracy against its float model.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/driver.h"

namespace cimc::inline tools {

struct CheckOptions {
  std::filesystem::path input;
  std::optional<std::filesystem::path> labels;
  RunOptions run;
  int64_t analog_samples = 8;  // On which each effect, and each layer, is tried alone.
};

/// The ideal chip against the float model, at one layer's output.
struct LayerNoise {
  std::string name, kind;
  std::optional<double> snr_db;  // None if the source model has no such tensor.
  double added = 0;  // Its noise over its signal, less that of its noisiest source; at least 0.
};

/// One source of analog error alone: the worst output against the ideal chip's.
struct AnalogCause {
  std::string name;
  double snr_db = 0;
};

struct CheckResult {
  struct Chip {
    std::vector<OutputNoise> outputs;  // Against the float model.
    std::optional<double> top1;
  };
  bool other_model = false;  // The program was compiled from another.
  int64_t samples = 0;
  std::optional<double> float_top1;
  std::string scored_output;
  Chip ideal;
  std::vector<LayerNoise> layers;
  bool ranked = false;  // Enough layers have figures to tell which add the noise.

  std::optional<Chip> analog;
  int64_t analog_samples = 0;
  std::vector<AnalogCause> effects, analog_layers;  // The worst first.
};

CheckResult check_accuracy(const std::filesystem::path& source, const CompiledModel& model,
                           const CheckOptions& options);

std::string to_text(const CheckResult& result);
std::string to_json(const CheckResult& result);

}  // namespace cimc::inline tools
