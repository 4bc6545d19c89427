// The products in each operator of ONNX and of ONNX Runtime. The two sets share their names where
// they share their meaning, but for Attention.

#include <algorithm>
#include <map>
#include <ranges>

#include "frontend/source/work.h"

namespace cimc::inline frontend::importer {
namespace {

/// A node's sizes, in doubles since their products may overflow.
struct Sizes {
  const SourceGraph& graph;
  const Node& node;

  double input(size_t i) const { return least_elements(graph, node.input(i)); }
  double output() const {
    return node.outputs.empty() ? 0 : least_elements(graph, node.outputs[0]);
  }
  int64_t rank(size_t i) const {
    const TensorId id = node.input(i);
    return id != kAbsent && graph[id].shape ? std::ssize(*graph[id].shape) : 0;
  }
  /// One dimension of an input: 0 if the input is absent, and 1 if its size is unknown.
  double dim(size_t i, int64_t axis) const {
    if (node.input(i) == kAbsent) return 0;
    axis = wrap_axis(axis, rank(i));
    if (axis < 0 || axis >= rank(i)) return 1;
    const int64_t size = (*graph[node.inputs[i]].shape)[axis];
    return size < 0 ? 1 : static_cast<double>(size);
  }
  /// The elements of an input for each place along one of its axes.
  double across(size_t i, int64_t axis) const { return input(i) / std::max(dim(i, axis), 1.0); }
  bool is_set(std::string_view key) const { return node.integer(key, 0) != 0; }
};

template <size_t kWeights>
double conv(const Sizes& s) {
  return s.output() * s.across(kWeights, 0);
}

double conv_transpose(const Sizes& s) { return s.input(0) * s.across(1, 0); }

double matmul(const Sizes& s) {
  const bool flipped = s.is_set("transA") && s.rank(0) > 1;
  return s.output() * s.dim(0, !flipped ? -1 : s.is_set("transBatchA") ? 0 : -2);
}

/// Each step of each sequence meets every input weight and recurrent weight once.
double recurrence(const Sizes& s) { return s.across(0, -1) * (s.input(1) + s.input(2)); }

/// Each label's size in one operand of an Einsum. Axes under the ellipsis have negative labels.
std::map<int64_t, double> einsum_labels(const Sizes& s, size_t input, std::string_view term) {
  std::map<int64_t, double> sizes;
  const int64_t letters = std::ssize(term) - std::ranges::count(term, '.');
  int64_t axis = 0, hidden = s.rank(input) - letters;
  for (const char label : term) {
    if (label != '.') sizes[label] = s.dim(input, axis++);
    for (; label == '.' && hidden > 0; --hidden) sizes[-hidden] = s.dim(input, axis++);
  }
  return sizes;
}

/// Operands are multiplied from left to right, and a label is summed once nothing later has it.
double einsum(const Sizes& s) {
  std::string equation = s.node.text("equation", "");
  std::erase(equation, ' ');
  const std::string_view terms = std::string_view(equation).substr(0, equation.find('-'));
  const bool is_implicit = terms.size() == equation.size();
  std::map<int64_t, double> held;
  double macs = 0;
  for (const auto [i, part] : std::views::enumerate(std::views::split(terms, ','))) {
    const std::string_view term(part);
    for (const auto [label, size] : einsum_labels(s, i, term)) {
      held[label] = std::max(held[label], size);
    }
    if (i == 0) continue;
    macs += std::ranges::fold_left(std::views::values(held), 1.0, std::multiplies{});
    const size_t later = term.data() + term.size() - terms.data();
    std::erase_if(held, [&](const auto& entry) {
      const auto label = static_cast<char>(entry.first);
      return entry.first >= 0 && equation.find(label, later) == equation.npos &&
             !(is_implicit && std::ranges::count(terms, label) == 1);
    });
  }
  return macs;
}

// In attention, each element of the queries and of the result takes one product for each key.
// Masked keys count too, as the operators compute them.

double standard_attention(const Sizes& s) {
  return (s.input(0) + s.output()) * (s.dim(1, -2) + s.dim(4, -2));
}

/// It makes its own queries, keys and values, with one matrix.
template <size_t kPast>
double projected_attention(const Sizes& s) {
  const double tokens = s.across(0, -1);
  const Shape widths = s.node.integers("qkv_hidden_sizes");
  const double queries = widths.empty() ? s.output() : tokens * static_cast<double>(widths[0]);
  return tokens * s.input(1) + (queries + s.output()) * (s.dim(0, 1) + s.dim(kPast, -2));
}

double attention(const Sizes& s) {
  return s.node.domain.empty() ? standard_attention(s) : projected_attention<4>(s);
}

double multi_head_attention(const Sizes& s) {
  const bool is_packed = s.node.input(1) == kAbsent;  // The first input holds all three.
  const double keys = is_packed ? s.dim(0, 1) : s.dim(1, s.rank(1) == 4 ? 2 : 1);
  return (s.input(0) / (is_packed ? 3 : 1) + s.output()) * (keys + s.dim(6, -2));
}

double group_query_attention(const Sizes& s) {
  // A cache may be a buffer of full length, which the new keys are written into.
  const TensorId total = s.node.input(6);
  const bool is_given = s.graph.is_constant(total) && s.input(6) == 1;
  return 2 * s.output() * (is_given ? s.graph.floats(total)[0] : s.dim(0, 1) + s.dim(3, -2));
}

/// Each token meets the three matrices of `k` experts.
double mixture_of_experts(const Sizes& s) {
  const bool is_quantized = s.node.op == "QMoE";
  const size_t step = is_quantized ? 3 : 2;
  const int64_t bits = is_quantized ? s.node.integer("expert_weight_bits", 4) : 8;
  const double stored = s.across(2, 0) + s.across(2 + step, 0) + s.across(2 + 2 * step, 0);
  return s.across(0, -1) * static_cast<double>(s.node.integer("k", 1)) * stored * 8 /
         static_cast<double>(std::max<int64_t>(bits, 1));
}

double linear_model(const Sizes& s) {
  return s.across(0, -1) * static_cast<double>(s.node.reals("coefficients").size());
}

struct Product {
  std::string_view op;
  double (*count)(const Sizes&);
  size_t weights = 1;  // The input that holds them, if it is a constant.
};

constexpr Product kProducts[] = {
    {"Conv", conv<1>},
    {"ConvInteger", conv<1>},
    {"DeformConv", conv<1>},
    {"FusedConv", conv<1>},
    {"NhwcConv", conv<1>},
    {"NhwcFusedConv", conv<1>},
    {"QLinearConv", conv<3>, 3},
    {"ConvTranspose", conv_transpose},
    {"ConvTransposeWithDynamicPads", conv_transpose},
    {"Gemm", matmul},
    {"MatMul", matmul},
    {"DynamicQuantizeMatMul", matmul},
    {"FusedGemm", matmul},
    {"FusedMatMul", matmul},
    {"MatMulBnb4", matmul},
    {"MatMulFpQ4", matmul},
    {"MatMulInteger", matmul},
    {"MatMulInteger16", matmul},
    {"MatMulIntegerToFloat", matmul},
    {"MatMulNBits", matmul},
    {"QGemm", matmul, 3},
    {"QLinearMatMul", matmul, 3},
    {"TransposeMatMul", matmul},
    {"RNN", recurrence},
    {"GRU", recurrence},
    {"LSTM", recurrence},
    {"AttnLSTM", recurrence},
    {"DynamicQuantizeLSTM", recurrence},
    {"Einsum", einsum},
    {"Attention", attention},
    {"QAttention", projected_attention<8>},
    {"MultiHeadAttention", multi_head_attention},
    {"DecoderMaskedMultiHeadAttention", multi_head_attention},
    {"GroupQueryAttention", group_query_attention},
    {"MoE", mixture_of_experts, 2},
    {"QMoE", mixture_of_experts, 2},
    {"LinearClassifier", linear_model},
    {"LinearRegressor", linear_model},
};

}  // namespace

int64_t count_macs(const SourceGraph& graph, const Node& node) {
  const Product* product = std::ranges::find(kProducts, node.op, &Product::op);
  if (product == std::end(kProducts)) return 0;
  const Sizes sizes{graph, node};
  const auto is_fixed = [&](TensorId id) { return graph[id].has_fixed_shape(); };
  const bool is_known =
      std::ranges::all_of(node.reads(), is_fixed) && std::ranges::all_of(node.writes(), is_fixed);
  // Whatever the shapes are, each weight is used once.
  const bool has_floor = !is_known && graph.is_constant(node.input(product->weights));
  return to_count(std::max(product->count(sizes), has_floor ? sizes.input(product->weights) : 0));
}

}  // namespace cimc::inline frontend::importer
