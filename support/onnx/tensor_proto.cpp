#include "support/onnx/tensor_proto.h"

#include <onnx/onnx_pb.h>

#include <span>

#include "support/error.h"
#include "support/files.h"

namespace cimc::inline support {
namespace {

/// Each number of `field` holds one element of `width` bytes in its low bytes.
template <class Field>
void append_elements(const Field& field, int64_t width, std::vector<std::byte>& bytes) {
  for (const auto& number : field) {
    const auto all = std::as_bytes(std::span(&number, 1));
    bytes.append_range(all.first(std::min<size_t>(width, all.size())));
  }
}

}  // namespace

std::pair<std::string, Tensor> read_tensor_proto(const std::filesystem::path& path) {
  const auto refuse = [&](std::string_view cause) {
    throw Error(path.string(), cause, "save it again with onnx.save_tensor, or as an .npy");
  };
  onnx::TensorProto proto;
  if (!proto.ParseFromString(read_file(path))) refuse("is not an ONNX tensor");
  if (proto.data_type() < onnx::TensorProto::FLOAT ||
      proto.data_type() > onnx::TensorProto::UINT64 ||
      proto.data_type() == onnx::TensorProto::STRING) {
    refuse("is not an ONNX tensor of plain numbers");
  }
  Tensor tensor{.type = static_cast<DType>(proto.data_type()),
                .shape = {proto.dims().begin(), proto.dims().end()}};
  const int64_t width = byte_size(tensor.type);
  tensor.bytes.append_range(std::as_bytes(std::span(proto.raw_data())));
  append_elements(proto.float_data(), width, tensor.bytes);
  append_elements(proto.double_data(), width, tensor.bytes);
  append_elements(proto.int32_data(), width, tensor.bytes);
  append_elements(proto.int64_data(), width, tensor.bytes);
  append_elements(proto.uint64_data(), width, tensor.bytes);
  int64_t size = width;
  for (const int64_t dim : tensor.shape) {
    if (dim < 0 || __builtin_mul_overflow(size, dim, &size)) refuse("has a negative or huge size");
  }
  if (size != std::ssize(tensor.bytes)) refuse("does not hold the data that its shape needs");
  return {proto.name(), std::move(tensor)};
}

}  // namespace cimc::inline support
