#pragma once

// Visits the nested parts of an ONNX model. This includes Protobuf, so keep it out of other
// headers.

#include <onnx/onnx_pb.h>

#include <functional>

namespace cimc::inline support {

using TensorVisitor = std::function<void(onnx::TensorProto&)>;

/// Visits every stored tensor: initializers and attributes, in subgraphs and functions too.
void for_each_tensor(onnx::ModelProto& model, const TensorVisitor& visit);
void for_each_tensor(onnx::NodeProto& node, const TensorVisitor& visit);

}  // namespace cimc::inline support
