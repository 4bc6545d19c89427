#include "frontend/import.h"

#include <fmt/format.h>

#include "frontend/lower/operators.h"
#include "frontend/lower/partition.h"
#include "frontend/quantize/prepare.h"
#include "frontend/source/fingerprint.h"
#include "frontend/source/inputs.h"
#include "frontend/source/onnx_io.h"
#include "frontend/source/reference.h"
#include "frontend/source/simplify.h"
#include "support/error.h"
#include "support/log.h"

namespace cimc::inline frontend {

struct SourceModel::State {
  importer::SourceGraph graph;
};

SourceModel::SourceModel(std::unique_ptr<State> state) : state_(std::move(state)) {}
SourceModel::SourceModel(SourceModel&&) noexcept = default;
SourceModel& SourceModel::operator=(SourceModel&&) noexcept = default;
SourceModel::~SourceModel() = default;

SourceModel SourceModel::load(const std::filesystem::path& path, bool allow_missing_weights) {
  return SourceModel(std::make_unique<State>(importer::load_model(path, allow_missing_weights)));
}

SourceModel SourceModel::parse(std::string_view bytes, std::string name) {
  return SourceModel(std::make_unique<State>(importer::parse_model(bytes, std::move(name))));
}

std::vector<TensorInfo> SourceModel::inputs() const {
  std::vector<TensorInfo> inputs;
  for (const importer::TensorId id : state_->graph.inputs)
    inputs.push_back(state_->graph[id].info());
  return inputs;
}

void SourceModel::make_constant(const std::string& input, const std::vector<double>& numbers,
                                const Shape* shape) {
  make_input_constant(state_->graph, input, numbers, shape);
}

const std::vector<std::string>& SourceModel::weight_files() const {
  return state_->graph.weight_files;
}

Fingerprint SourceModel::fingerprint() const { return importer::fingerprint(state_->graph); }

std::set<std::string, std::less<>> SourceModel::computed_tensors() const {
  const importer::SourceGraph& graph = state_->graph;
  std::set<std::string, std::less<>> names;
  for (const auto& node : graph.opset_as_written > 0 ? graph.nodes_as_written : graph.nodes) {
    for (const importer::TensorId id : node.writes()) names.insert(graph[id].name);
  }
  return names;
}

Session SourceModel::open_reference(const std::map<std::string, Shape>& shapes,
                                    const std::vector<std::string>& taps, int threads) const {
  importer::SourceGraph converted = state_->graph;  // Copies share the weights.
  fix_input_shapes(converted, shapes);
  importer::SourceGraph shaped = converted, as_written = converted;
  simplify(shaped);
  for (importer::SourceTensor& tensor : shaped.tensors) tensor.constant.reset();
  const auto open = [&](importer::SourceGraph graph) {
    return Session(write_reference(std::move(graph), shaped, taps),
                   {.where = shaped.path, .optimize = true, .taps = true, .threads = threads});
  };
  if (as_written.opset_as_written == 0) return open(std::move(as_written));
  undo_conversion(as_written);
  try {
    return open(std::move(as_written));
  } catch (const Error&) {  // Its kernels for old opsets lack some types.
    log_warning(
        fmt::format("ONNX Runtime cannot load {} at its own opset, so the reference is the model "
                    "after conversion to opset {}, and a fault of that would go unseen",
                    shaped.path, shaped.opsets.at("")));
    return open(std::move(converted));
  }
}

FloatNetwork SourceModel::import(const ImportOptions& options) && {
  const std::unique_ptr<State> state = std::move(state_);
  fix_input_shapes(state->graph, options.shapes);
  simplify(state->graph);
  FloatNetwork network = partition(state->graph, options);
  verify(network, "import");
  return prepare(std::move(network));
}

std::vector<OperatorSupport> supported_operators() {
  std::vector<OperatorSupport> table;
  for (const importer::Operator& op : importer::operators()) {
    table.emplace_back(std::string(op.op), std::string(op.runs_as), std::string(op.limits));
  }
  for (const auto& [op, runs_as] : importer::expanded_operators()) {
    table.emplace_back(std::string(op), std::string(runs_as), "");
  }
  return table;
}

}  // namespace cimc::inline frontend
