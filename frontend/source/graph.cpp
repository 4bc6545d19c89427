#include "frontend/source/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "support/error.h"

namespace cimc::inline frontend::importer {
namespace {

template <class T>
const T* find_attribute(const Node& node, std::string_view key) {
  const auto found = node.attributes.find(key);
  return found == node.attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

Tensor value_of(const SourceTensor& tensor) {
  ensure(tensor.constant && is_plain(tensor.type), "the tensor is not a plain constant");
  const Shape& shape = *tensor.shape;
  if (!tensor.constant->bytes) {
    const std::vector<uint8_t> ones(element_count(shape), 1);
    return cast(make_tensor(DType::kUint8, shape, ones), tensor.type);
  }
  const auto bytes = std::as_bytes(std::span(*tensor.constant->bytes));
  return {.type = tensor.type, .shape = shape, .bytes = {bytes.begin(), bytes.end()}};
}

}  // namespace

bool is_plain(DType type) {
  constexpr DType kString{8};
  return type >= DType::kFloat32 && type <= DType::kUint64 && type != kString;
}

bool is_byte(DType type) { return type == DType::kUint8 || type == DType::kInt8; }

bool SourceTensor::has_fixed_shape() const {
  return shape && std::ranges::all_of(*shape, [](int64_t dim) { return dim >= 0; });
}

TensorInfo SourceTensor::info() const { return {name, type, shape.value_or(Shape{-1})}; }

bool Node::is_one_of(std::initializer_list<std::string_view> standard_ops) const {
  return domain.empty() && std::ranges::contains(standard_ops, op);
}

std::vector<std::string> Node::subgraphs() const {
  std::vector<std::string> names;
  for (const auto& [key, attribute] : attributes) {
    const auto* opaque = std::get_if<OpaqueAttribute>(&attribute);
    if (opaque && opaque->is_graph) names.push_back(key);
  }
  return names;
}

llvm::SmallVector<TensorId> Node::reads() const {
  llvm::SmallVector<TensorId> result;
  std::ranges::remove_copy(inputs, std::back_inserter(result), kAbsent);
  result.append(captured.begin(), captured.end());
  return result;
}

llvm::SmallVector<TensorId> Node::writes() const {
  llvm::SmallVector<TensorId> result;
  std::ranges::remove_copy(outputs, std::back_inserter(result), kAbsent);
  return result;
}

int64_t Node::integer(std::string_view key, int64_t otherwise) const {
  const auto* found = find_attribute<int64_t>(*this, key);
  return found ? *found : otherwise;
}

float Node::real(std::string_view key, float otherwise) const {
  const auto* found = find_attribute<float>(*this, key);
  return found ? *found : otherwise;
}

std::vector<float> Node::reals(std::string_view key) const {
  const auto* found = find_attribute<std::vector<float>>(*this, key);
  return found ? *found : std::vector<float>{};
}

std::string Node::text(std::string_view key, std::string_view otherwise) const {
  const auto* found = find_attribute<std::string>(*this, key);
  return found ? *found : std::string(otherwise);
}

std::vector<int64_t> Node::integers(std::string_view key, std::vector<int64_t> otherwise) const {
  const auto* found = find_attribute<std::vector<int64_t>>(*this, key);
  if (found && !found->empty()) return *found;
  return otherwise;
}

Floats::Floats(const SourceTensor& tensor) {
  if (tensor.type == DType::kFloat32) shared_ = tensor.constant->bytes;
  if (!shared_) converted_ = cast(value_of(tensor), DType::kFloat32);
}

std::span<const float> Floats::span() const {
  if (!shared_) return converted_.as<float>();
  return {reinterpret_cast<const float*>(shared_->data()), shared_->size() / sizeof(float)};
}

TensorId SourceGraph::named(std::string_view tensor_name) {
  if (tensor_name.empty()) return kAbsent;
  const auto [entry, added] = by_name.try_emplace(tensor_name, tensors.size());
  if (added) tensors.push_back({.name = std::string(tensor_name)});
  return entry->second;
}

TensorId SourceGraph::add_tensor(std::string_view stem) {
  std::string unused(stem);
  while (unused.empty() || by_name.contains(unused)) unused += fmt::format("_{}", tensors.size());
  const TensorId id = named(unused);
  tensors[id].original = false;
  return id;
}

TensorId SourceGraph::add_constant(std::string_view stem, const Tensor& value) {
  const TensorId id = add_tensor(stem);
  set_constant(id, value);
  return id;
}

void SourceGraph::set_constant(TensorId id, const Tensor& value) {
  const auto* data = reinterpret_cast<const char*>(value.bytes.data());
  tensors[id].type = value.type;
  tensors[id].shape = value.shape;
  tensors[id].constant = {std::make_shared<std::string>(data, data + value.bytes.size())};
}

Tensor SourceGraph::value(TensorId constant) const { return value_of(tensors[constant]); }

std::vector<int64_t> SourceGraph::integers(TensorId constant) const {
  const Tensor wide = cast(value(constant), DType::kInt64);
  return {std::from_range, wide.as<int64_t>()};
}

std::vector<float> SourceGraph::floats(TensorId constant) const {
  return {std::from_range, Floats(tensors[constant]).span()};
}

std::string SourceGraph::where(const Node& node) const {
  return fmt::format("{}: node '{}' ({})", path, node.name, node.op);
}

void SourceGraph::reject(const Node& node, std::string_view cause) const {
  throw Error(where(node), cause, "check the input shapes, or export the model again");
}

void SourceGraph::link() {
  std::vector<bool> needed(tensors.size());
  for (const TensorId id : outputs) needed[id] = true;
  std::vector<Node> live;
  for (Node& node : std::views::reverse(nodes)) {
    if (std::ranges::none_of(node.writes(), [&](TensorId id) { return needed[id]; })) continue;
    for (const TensorId id : node.reads()) needed[id] = true;
    live.push_back(std::move(node));
  }
  std::ranges::reverse(live);
  nodes = std::move(live);

  for (auto [id, tensor] : std::views::enumerate(tensors)) {
    tensor.producer = kAbsent;
    tensor.readers.clear();
    if (!needed[id]) tensor.constant.reset();
  }
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    for (const TensorId read : nodes[id].reads()) tensors[read].readers.push_back(id);
    for (const TensorId written : nodes[id].writes()) tensors[written].producer = id;
  }
}

void check_size(const Shape& shape, bool may_be_dynamic, std::string_view where) {
  double count = 1;  // An integer could overflow.
  for (const int64_t dim : shape) {
    if (dim < (may_be_dynamic ? -1 : 0)) {
      throw Error(where, fmt::format("a tensor has the negative dimension {}", dim),
                  "check the input shapes, or export the model again");
    }
    count *= static_cast<double>(std::max<int64_t>(dim, 1));
  }
  if (count <= kMaxElements) return;
  throw Error(where,
              fmt::format("a tensor of shape {} is over the limit of {} elements", to_string(shape),
                          kMaxElements),
              "use a smaller input or batch");
}

}  // namespace cimc::inline frontend::importer
