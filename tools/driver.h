#pragma once

// The public API, which the command line and the Python module share. Bad input throws Error.
//
//   const auto model = QuantizedModel::from("net.onnx", {.calibration = "calib.npz"});
//   const CompiledModel compiled = model.compile(load_target("sram-edge"));
//   compiled.save("net.cim");
//   compiled.run("test.npz", {}, [](SampleResult result) { ... });

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "machine/format/program.h"
#include "machine/target/target.h"
#include "midend/options.h"
#include "runtime/simulator.h"
#include "runtime/timing/timing.h"
#include "support/data/preprocessing.h"
#include "support/error.h"
#include "support/tensor.h"
#include "tools/stats/statistics.h"

namespace cimc::inline tools {

/// A serialized ONNX model that holds all its data. `name` stands for it in errors and reports.
struct ModelBytes {
  std::string_view bytes;
  std::string name;
};
using ModelSource = std::variant<std::filesystem::path, ModelBytes>;

/// A file or folder of samples, or a stream of arrays, which is read from any thread but from one
/// at a time. An item of the stream is treated as an .npz is: it holds one sample or many, with or
/// without a batch axis, in any numeric type, and under any name if the model has one input.
using Data = std::variant<std::filesystem::path, Samples*>;

struct QuantizeOptions {
  std::optional<Data> calibration;      // Not needed for a quantized model, or for timing only.
  std::map<std::string, Shape> shapes;  // Other dynamic dimensions come from the calibration data.
  Preprocessing preprocessing;          // For image files. The program remembers it.
  bool strict = false;                  // A host step is an error.
  bool timing_only = false;             // Needs neither data nor weights, and gives no values.
  std::vector<std::string> on_host;     // Globs on the names of nodes that must run on the host.
  /// Inputs that become constants: one number for all elements, or one for each.
  std::map<std::string, std::vector<double>> constants;

  /// If the chip is known, a model with more weights than it can ever hold is refused at once, and
  /// not after calibration. It changes no result.
  std::optional<Target> must_fit;
};

struct RunOptions {
  SimulatorOptions simulator;
  std::vector<std::string> settings;  // Such as "analog.adc_bits=6": those that keep the program.
  std::string scored_output;          // For labels, where several outputs may hold the scores.
};

/// A verified program. Copies share it, and all methods are thread-safe.
class CompiledModel {
 public:
  /// Verifies `program`. `where` names it in errors.
  CompiledModel(Program program, std::string where);
  static CompiledModel load(const std::filesystem::path& path);

  /// Writes the file whole or not at all.
  void save(const std::filesystem::path& path) const;

  const std::string& name() const;  // As errors give it.
  const Program& program() const;
  const Timing& timing() const;
  /// When each instruction runs. Unlike all else here, this grows with their number.
  const TimeSpans& spans() const;
  const Statistics& statistics() const;

  /// Simulates the samples in parallel, and hands the results to `sink` in order, one at a time.
  void run(const Data& inputs, const RunOptions& options,
           const std::function<void(SampleResult)>& sink) const;

 private:
  friend class QuantizedModel;
  struct State;
  explicit CompiledModel(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

/// A model that is imported, calibrated and quantized, none of which depends on the target. Copies
/// share it, and all methods are thread-safe.
class QuantizedModel {
 public:
  static QuantizedModel from(const ModelSource& model, const QuantizeOptions& options);

  /// Its statistics include the outputs' noise on samples that were held out of calibration.
  CompiledModel compile(const Target& target, const PlanOptions& options = {}) const;

  /// The statistics that `compile` would give, but for the noise. For sweeps: it lays out no
  /// weights and runs no sample. Throws Error where the model does not fit.
  Statistics measure(const Target& target, const PlanOptions& options = {}) const;

  /// A serialized ONNX model, on which ONNX Runtime equals the simulator bit for bit.
  std::string export_onnx() const;

  /// The files that the model's external data came from.
  const std::vector<std::string>& weight_files() const;

 private:
  struct State;
  explicit QuantizedModel(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

/// The files beside an ONNX model that hold its weights, of those that are there.
std::vector<std::filesystem::path> weight_files_of(const std::filesystem::path& model);

/// While one lives, the whole process uses at most `threads` threads for work; 0 means all cores.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ~ThreadLimit();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Writes one self-contained HTML page, whole or not at all.
void write_report(const CompiledModel& model, const std::filesystem::path& path);

/// Writes a Chrome trace with a track for each engine, whole or not at all.
void write_trace(const CompiledModel& model, const std::filesystem::path& path);

}  // namespace cimc::inline tools
