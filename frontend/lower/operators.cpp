#include "frontend/lower/operators.h"

#include <algorithm>

namespace cimc::inline frontend::importer {
namespace {

constexpr std::string_view kArrays = "a layer on the arrays";
constexpr std::string_view kPool = "a pool";
constexpr std::string_view kEpilogue = "part of a layer's epilogue";
constexpr std::string_view kTable = "a table in a layer's epilogue";
constexpr std::string_view kAddressing = "addressing";
constexpr std::string_view kPicking = "addressing on channels; a resample on rows and columns";
constexpr std::string_view kShuffle = "a resample, or addressing at the model's edges";

constexpr std::string_view kPlanar = "one or two spatial axes";
constexpr std::string_view kWeights = "constant weights; one or two spatial axes";
constexpr std::string_view kBroadcast = "a constant must be the same for each image of a batch";
constexpr std::string_view kSpatial = "over all rows, all columns or both";
constexpr std::string_view kScalars = "any other input is a constant scalar";
constexpr std::string_view kInside = "inside a function of one tensor";
constexpr std::string_view kOneScale = "int8 or uint8, with one constant scale";
constexpr std::string_view kNotBatch = "constant arguments; not along the batch";

constexpr Operator arithmetic(std::string_view op) {
  return {op, lower_arithmetic, Role::kLight, false, kEpilogue, kBroadcast};
}
constexpr Operator table(std::string_view op, std::string_view limits = "") {
  return {op, lower_pointwise, Role::kLight, false, kTable, limits};
}
constexpr Operator reshape(std::string_view op) {
  return {op, lower_reshape, Role::kEdge, true, kAddressing, ""};
}

constexpr Operator kOperators[] = {
    {"Conv", lower_conv, Role::kAnchor, false, kArrays, kWeights},
    {"ConvTranspose", lower_conv_transpose, Role::kAnchor, false,
     "a sub-pixel layer on the arrays, and a resample", kWeights},
    {"Gemm", lower_matmul, Role::kAnchor, false, kArrays, "one factor is a constant"},
    {"MatMul", lower_matmul, Role::kAnchor, false, kArrays,
     "one factor is a constant matrix or vector"},

    {"MaxPool", lower_pool, Role::kAnchor, true, kPool, "one or two spatial axes; no indices"},
    {"AveragePool", lower_pool, Role::kAnchor, false, kPool, kPlanar},
    {"GlobalAveragePool", lower_reduction, Role::kAnchor, false, kPool, ""},
    {"GlobalMaxPool", lower_reduction, Role::kAnchor, false, kPool, ""},
    {"ReduceMean", lower_reduction, Role::kReduction, false, kPool, kSpatial},
    {"ReduceSum", lower_reduction, Role::kReduction, false, kPool, kSpatial},
    {"ReduceMax", lower_reduction, Role::kReduction, true, kPool, kSpatial},
    {"Resize", lower_resize, Role::kAnchor, true, "a resample",
     "nearest or linear on one or two spatial axes; no cropping or antialiasing"},

    {"BatchNormalization", lower_batch_norm, Role::kAnchor, false, kEpilogue,
     "constant statistics"},
    arithmetic("Add"),
    arithmetic("Sub"),
    arithmetic("Mul"),
    arithmetic("Div"),
    arithmetic("Min"),
    arithmetic("Max"),
    arithmetic("Sum"),
    arithmetic("Mean"),
    {"Relu", lower_pointwise, Role::kAnchor, false, kEpilogue, ""},
    {"Clip", lower_pointwise, Role::kLight, false, kEpilogue, "constant bounds"},
    {"LeakyRelu", lower_pointwise, Role::kLight, false, kEpilogue, ""},
    {"PRelu", lower_prelu, Role::kLight, false, kEpilogue, "one constant slope for each channel"},
    {"HardSigmoid", lower_pointwise, Role::kLight, false, kEpilogue, ""},
    {"Neg", lower_pointwise, Role::kLight, false, kEpilogue, ""},
    {"HardSwish", lower_pointwise, Role::kAnchor, false, kTable, ""},
    table("Abs"),
    table("Atan"),
    table("Celu"),
    table("Cos"),
    table("Elu"),
    table("Erf"),
    table("Exp"),
    table("Gelu"),
    table("Log"),
    table("Mish"),
    table("Pow", kScalars),
    table("Reciprocal"),
    table("Selu"),
    table("Shrink"),
    table("Sigmoid"),
    table("Sin"),
    table("Softplus"),
    table("Softsign"),
    table("Sqrt"),
    table("Tanh"),
    table("ThresholdedRelu"),
    table("Greater", kInside),
    table("GreaterOrEqual", kInside),
    table("Less", kInside),
    table("LessOrEqual", kInside),
    table("Where", kInside),

    reshape("Identity"),
    reshape("Reshape"),
    reshape("Flatten"),
    reshape("Squeeze"),
    reshape("Unsqueeze"),
    {"Transpose", lower_transpose, Role::kEdge, true, kAddressing,
     "if the next layer then needs pixels as channels, or rows as columns, it goes through the "
     "host"},
    {"DepthToSpace", lower_block_shuffle, Role::kEdge, true, kShuffle, ""},
    {"SpaceToDepth", lower_block_shuffle, Role::kEdge, true, kShuffle, "blocks of up to 8x8"},
    {"Concat", lower_concat, Role::kSelection, true, kAddressing, "along the channels"},
    {"Split", lower_split, Role::kSelection, true, kPicking, kNotBatch},
    {"Slice", lower_slice, Role::kSelection, true, kPicking, kNotBatch},
    {"Gather", lower_gather, Role::kSelection, true, kPicking, kNotBatch},
    {"Pad", lower_pad, Role::kSelection, true,
     "the padding of the next layer; else addressing or a resample",
     "zeros, or reflect, edge or wrap; not along the batch"},
    {"Expand", lower_repeat, Role::kSelection, true, kPicking, kNotBatch},
    {"Tile", lower_repeat, Role::kSelection, true, kPicking, kNotBatch},

    {"QuantizeLinear", lower_quantize, Role::kEdge, false, "the scale of a tensor", kOneScale},
    {"DequantizeLinear", lower_dequantize, Role::kEdge, true, "the scale of a tensor", kOneScale},
    {"Cast", lower_cast, Role::kEdge, true, "nothing", "to a float, from a float, int8 or uint8"},
};

}  // namespace

std::span<const Operator> operators() { return kOperators; }

const Operator* find_operator(const Node& node) {
  const Operator* found = std::ranges::find(kOperators, node.op, &Operator::op);
  return node.domain.empty() && found != std::end(kOperators) ? found : nullptr;
}

}  // namespace cimc::inline frontend::importer
