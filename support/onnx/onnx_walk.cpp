#include "support/onnx/onnx_walk.h"

namespace cimc::inline support {
namespace {

void walk(onnx::SparseTensorProto& sparse, const TensorVisitor& visit) {
  if (sparse.has_values()) visit(*sparse.mutable_values());
  if (sparse.has_indices()) visit(*sparse.mutable_indices());
}

void walk(onnx::GraphProto& graph, const TensorVisitor& visit) {
  for (auto& tensor : *graph.mutable_initializer()) visit(tensor);
  for (auto& sparse : *graph.mutable_sparse_initializer()) walk(sparse, visit);
  for (auto& node : *graph.mutable_node()) for_each_tensor(node, visit);
}

void walk(onnx::AttributeProto& attribute, const TensorVisitor& visit) {
  if (attribute.has_t()) visit(*attribute.mutable_t());
  if (attribute.has_sparse_tensor()) walk(*attribute.mutable_sparse_tensor(), visit);
  if (attribute.has_g()) walk(*attribute.mutable_g(), visit);
  for (auto& tensor : *attribute.mutable_tensors()) visit(tensor);
  for (auto& sparse : *attribute.mutable_sparse_tensors()) walk(sparse, visit);
  for (auto& graph : *attribute.mutable_graphs()) walk(graph, visit);
}

}  // namespace

void for_each_tensor(onnx::NodeProto& node, const TensorVisitor& visit) {
  for (auto& attribute : *node.mutable_attribute()) walk(attribute, visit);
}

void for_each_tensor(onnx::ModelProto& model, const TensorVisitor& visit) {
  if (model.has_graph()) walk(*model.mutable_graph(), visit);
  for (auto& function : *model.mutable_functions()) {
    for (auto& node : *function.mutable_node()) for_each_tensor(node, visit);
    for (auto& attribute : *function.mutable_attribute_proto()) walk(attribute, visit);
  }
}

}  // namespace cimc::inline support
