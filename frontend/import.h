#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "frontend/float_graph.h"
#include "support/fingerprint.h"
#include "support/onnx/session.h"

namespace cimc::inline frontend {

struct ImportOptions {
  std::map<std::string, Shape> shapes;  // For inputs with dynamic dimensions.
  bool strict = false;                  // A host step is an error.
  bool timing_only = false;             // External weights may be missing.
  std::vector<std::string> on_host;     // Globs on node names. Each must match some node.
  /// The compiler's own choices: a reason for each node, by its name in the simplified graph.
  std::map<std::string, std::string> forced_to_host;
};

/// An ONNX model that has been read and checked.
class SourceModel {
 public:
  static SourceModel load(const std::filesystem::path& path, bool allow_missing_weights);
  static SourceModel parse(std::string_view bytes, std::string name);
  SourceModel(SourceModel&&) noexcept;
  SourceModel& operator=(SourceModel&&) noexcept;
  ~SourceModel();

  /// The true inputs, with -1 for dynamic dimensions.
  std::vector<TensorInfo> inputs() const;

  /// Makes an input a constant, from one number for all its elements or one for each. `shape` may
  /// be null.
  void make_constant(const std::string& input, const std::vector<double>& numbers,
                     const Shape* shape);

  /// The files that its external data came from.
  const std::vector<std::string>& weight_files() const;

  Fingerprint fingerprint() const;

  /// The names of the tensors that its nodes make.
  std::set<std::string, std::less<>> computed_tensors() const;

  /// The model as it was written, for ONNX Runtime to run with inputs of these shapes. The session
  /// shows each computed tensor of `taps` under its name, and may show an output twice.
  Session open_reference(const std::map<std::string, Shape>& shapes,
                         const std::vector<std::string>& taps, int threads) const;

  /// Simplifies, partitions and fuses. The weights move into the result.
  FloatNetwork import(const ImportOptions& options) &&;

 private:
  struct State;
  explicit SourceModel(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

struct OperatorSupport {
  std::string op, runs_as, limits;
};

/// The operators that run on the accelerator.
std::vector<OperatorSupport> supported_operators();

}  // namespace cimc::inline frontend
