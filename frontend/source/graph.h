#pragma once

// The source model as plain data: ONNX's own nodes and tensors, without Protobuf.

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "support/tensor.h"

namespace cimc::inline frontend::importer {

constexpr int64_t kMaxNodes = 1'000'000;                  // After inlining functions.
constexpr int64_t kMaxNesting = 30;                       // Of subgraphs, and of function calls.
constexpr int64_t kMaxElements = (int64_t{1} << 31) - 1;  // Of one tensor.

using TensorId = int32_t;
using NodeId = int32_t;
constexpr int32_t kAbsent = -1;

/// Whether `type` is one of DType's names. A source tensor may have any of ONNX's type numbers.
bool is_plain(DType type);
bool is_byte(DType type);

struct Constant {
  /// The elements, or a serialized TensorProto if their type is not plain. Null if they are
  /// missing.
  std::shared_ptr<const std::string> bytes;
  std::vector<float> scales;  // If the elements were stored as integers with these scales.
};

struct SourceTensor {
  std::string name;
  DType type{};                // Zero if unknown.
  std::optional<Shape> shape;  // Empty if even the rank is unknown.
  std::string container;       // The serialized TypeProto of a sequence, map or optional.
  std::optional<Constant> constant;
  bool output = false;
  bool original = true;  // The model had it as loaded.

  NodeId producer = kAbsent;  // These two are set by `link`.
  llvm::SmallVector<NodeId, 2> readers;

  bool has_fixed_shape() const;
  TensorInfo info() const;
};

/// A serialized AttributeProto that only ONNX Runtime needs to understand.
struct OpaqueAttribute {
  std::string bytes;
  bool is_graph = false;
  bool operator==(const OpaqueAttribute&) const = default;
};
using Attribute = std::variant<int64_t, float, std::string, std::vector<int64_t>,
                               std::vector<float>, OpaqueAttribute>;

struct Node {
  std::string name, op, domain;
  std::vector<TensorId> inputs, outputs;  // An optional one may be kAbsent.
  std::map<std::string, Attribute, std::less<>> attributes;
  std::vector<TensorId> captured;    // What its subgraphs read from outside.
  std::vector<std::string> origins;  // The model's names for the nodes that it came from.

  bool operator==(const Node&) const = default;
  bool is(std::string_view standard_op) const { return domain.empty() && op == standard_op; }
  bool is_one_of(std::initializer_list<std::string_view> standard_ops) const;
  bool has_subgraph() const { return !subgraphs().empty(); }
  /// The names of the attributes that hold graphs.
  std::vector<std::string> subgraphs() const;
  TensorId input(size_t i) const { return i < inputs.size() ? inputs[i] : kAbsent; }
  /// The inputs that are present, and what is captured.
  llvm::SmallVector<TensorId> reads() const;
  llvm::SmallVector<TensorId> writes() const;

  int64_t integer(std::string_view key, int64_t otherwise) const;
  float real(std::string_view key, float otherwise) const;
  std::vector<float> reals(std::string_view key) const;
  std::string text(std::string_view key, std::string_view otherwise) const;
  std::vector<int64_t> integers(std::string_view key, std::vector<int64_t> otherwise = {}) const;
};

/// A constant's elements as float32, copied only if they have another type.
class Floats {
 public:
  /// Missing elements read as ones, which are harmless as gains, divisors and variances.
  explicit Floats(const SourceTensor& tensor);
  std::span<const float> span() const;

 private:
  std::shared_ptr<const std::string> shared_;
  Tensor converted_;
};

struct SourceGraph {
  std::string name, path;
  std::vector<std::string> weight_files;
  std::map<std::string, int> opsets;  // By domain; the standard one is "".
  std::deque<SourceTensor> tensors;
  std::vector<Node> nodes;  // Each comes after those that it reads.
  /// The nodes before their opset was converted, if it was and ONNX Runtime knows the old one.
  std::vector<Node> nodes_as_written;
  int opset_as_written = 0;
  std::vector<TensorId> inputs, outputs;
  llvm::StringMap<TensorId> by_name;

  SourceTensor& operator[](TensorId id) { return tensors[id]; }
  const SourceTensor& operator[](TensorId id) const { return tensors[id]; }

  /// The tensor of that name, which is made if need be. The empty name is kAbsent.
  TensorId named(std::string_view tensor_name);
  /// A tensor of our own, with an unused name that starts with `stem`.
  TensorId add_tensor(std::string_view stem);
  TensorId add_constant(std::string_view stem, const Tensor& value);
  void set_constant(TensorId id, const Tensor& value);

  bool is_constant(TensorId id) const { return id != kAbsent && tensors[id].constant; }
  Tensor value(TensorId constant) const;
  std::vector<int64_t> integers(TensorId constant) const;
  std::vector<float> floats(TensorId constant) const;

  /// Names a node in errors.
  std::string where(const Node& node) const;
  /// Reports a node that breaks the rules of its operator.
  [[noreturn]] void reject(const Node& node, std::string_view cause) const;

  /// Drops the nodes and constants that reach no output, and sets producers and readers.
  void link();
};

template <class T>
Tensor make_tensor(DType type, Shape shape, const std::vector<T>& elements) {
  const auto bytes = std::as_bytes(std::span(elements));
  return {.type = type, .shape = std::move(shape), .bytes = {bytes.begin(), bytes.end()}};
}

/// Refuses a shape with a negative dimension or over kMaxElements. -1 passes if `may_be_dynamic`.
void check_size(const Shape& shape, bool may_be_dynamic, std::string_view where);

/// Counts a negative axis from the end.
constexpr int64_t wrap_axis(int64_t axis, int64_t rank) { return axis < 0 ? axis + rank : axis; }

}  // namespace cimc::inline frontend::importer
