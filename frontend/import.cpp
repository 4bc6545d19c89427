#include "frontend/import.h"

#include <llvm/ADT/SetVector.h>

#include "frontend/lower/operators.h"
#include "frontend/lower/partition.h"
#include "frontend/source/fingerprint.h"
#include "frontend/source/inputs.h"
#include "frontend/source/onnx_io.h"
#include "frontend/source/simplify.h"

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

bool SourceModel::has_tensor(std::string_view name) const {
  return state_->graph.by_name.contains(name);
}

std::string SourceModel::serialize(const std::vector<std::string>& extra_outputs) const {
  importer::SourceGraph graph = state_->graph;  // The copy shares the weights.
  llvm::SetVector<importer::TensorId> outputs(llvm::from_range, graph.outputs);
  for (const std::string& name : extra_outputs) outputs.insert(graph.by_name.at(name));
  make_weights_unsigned(graph);
  return write_model(graph, graph.nodes, outputs.getArrayRef());
}

Network SourceModel::import(const ImportOptions& options) && {
  const std::unique_ptr<State> state = std::move(state_);
  fix_input_shapes(state->graph, options.shapes);
  simplify(state->graph);
  Network network = partition(state->graph, options);
  verify(network, "import");
  return network;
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
