#include "runtime/verify/check_tables.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "machine/image/tables.h"
#include "runtime/verify/seating.h"
#include "runtime/verify/violation.h"

namespace cimc::inline runtime {
namespace {

constexpr int64_t kMaxBatch = 1 << 16, kMaxRank = 32, kMaxTable = 1 << 17, kMaxTapWeight = 2048;

/// Any number along one axis of a tile or a window.
constexpr int64_t kMaxAxis = 1 << 24;

template <class T>
void check_each(std::string_view what, const std::vector<T>& items, auto check) {
  for (size_t i = 0; i < items.size(); ++i) {
    within([&] { return fmt::format("{} {}", what, i); }, [&] { check(items[i]); });
  }
}

void require_all_within(std::string_view what, const auto& values, int64_t least,
                        int64_t most = kMaxNumber) {
  for (const int64_t value : values) require_within(what, value, least, most);
}

void require_part(std::string_view what, Range part, int64_t size) {
  require(0 <= part.begin && part.begin <= part.end && part.end <= size,
          "its {} {}..{} are not within 0..{}", what, part.begin, part.end, size);
}

int64_t checked_size(std::string_view what, const Shape& shape) {
  require_within("the rank", std::ssize(shape), 0, kMaxRank);
  require_all_within(what, shape, 1);
  int64_t size = 1;
  for (const int64_t dimension : shape) size = capped_product({size, dimension});
  require_within("the number of elements", size, 1);
  return size;
}

int64_t checked_size(const Extent& e) {
  return checked_size("a dimension of the extent", {e.images, e.rows, e.cols, e.channels});
}

std::array<size_t, 10> channel_counts(const Epilogue& e) {
  return {e.bias.size(),          e.scale.size(),         e.shift.size(), e.operand_zero.size(),
          e.operand_scale.size(), e.operand_shift.size(), e.slope.size(), e.low.size(),
          e.high.size(),          e.table_scale.size()};
}

void check_epilogue(const Epilogue& epilogue) {
  const int64_t channels = epilogue_channels(epilogue);
  for (const size_t count : channel_counts(epilogue)) {
    require(count == 0 || std::cmp_equal(count, channels),
            "its epilogue has lists for both {} and {} channels", channels, count);
  }
  require(epilogue.low.size() == epilogue.high.size(), "its epilogue has only one of low and high");
  require_within("the size of a code", epilogue.bytes, 1, 2);
  require_within("the zero point", epilogue.zero, 0, (1 << (8 * epilogue.bytes)) - 1);
  require_within("the table's length", std::ssize(epilogue.table), 0, kMaxTable);
  require_within("the table's zero point", epilogue.table_zero, -kMaxTable, kMaxTable);
}

void check_reduction(const Map&, const LayerParameters&) {}

void check_reduction(const Pool& pool, const LayerParameters&) {
  for (const Window& w : {pool.y, pool.x}) {
    require_all_within("a window's size or step", std::array{w.kernel, w.stride, w.dilation}, 1,
                       kMaxAxis);
    require_within("a window's span", w.span(), 1, kMaxAxis);
    require_within("a window's padding", w.pad_before, -kMaxAxis, kMaxAxis);
  }
  require(pool.row_divisors.empty() == pool.col_divisors.empty(),
          "it has divisors for only one axis");
  for (const auto* divisors : {&pool.row_divisors, &pool.col_divisors}) {
    require_all_within("a divisor", *divisors, 1, kMaxAxis);
  }
}

void check_reduction(const Resample& resample, const LayerParameters& layer) {
  require_within("the number of phases", resample.phases, 1, kMaxAxis);
  require(std::ssize(layer.input_zero) % resample.phases == 0,
          "its input channels do not divide into {} phases", resample.phases);
  int64_t last_phase = 0;
  for (const Taps* axis : {&resample.y, &resample.x}) {
    require_within("the number of taps", axis->taps, 1, kMaxAxis);
    const size_t outputs = axis->index.size() / axis->taps;
    require(axis->index.size() == outputs * axis->taps && axis->weight.size() == axis->index.size(),
            "it needs {} indices and weights for each output", axis->taps);
    require(axis->phase.empty() || axis->phase.size() == outputs, "it has {} phases for {} outputs",
            axis->phase.size(), outputs);
    require_all_within("a tap's index", axis->index, 0);
    require_all_within("a tap's weight", axis->weight, 0, kMaxTapWeight);
    require_all_within("a phase", axis->phase, 0);
    if (!axis->phase.empty()) last_phase += std::ranges::max(axis->phase);
  }
  require_index("phase", last_phase, resample.phases);
}

void check_layer(const LayerParameters& layer) {
  check_epilogue(layer.epilogue);
  std::visit([&](const auto& reduction) { check_reduction(reduction, layer); }, layer.reduction);
}

void check_tile(const Tile& t) {
  for (const TileAxis& a : {t.y, t.x}) {
    require_all_within("a size or step of the tile",
                       std::array{a.kernel, a.stride, a.dilation, a.inputs, a.gap, a.advance}, 1,
                       kMaxAxis);
    require_within("the tile's `behind`", a.behind, 0, kMaxAxis);
    require_within("the tile's step over the input", a.advance * a.stride, 1, kMaxAxis);
    require_within("the tile's span of the input", a.inputs * a.gap, 1, kMaxAxis);
    require_within("the kernel's span", a.kernel * a.dilation, 1, kMaxAxis);
  }
  require_all_within("a number of channels", std::array{t.groups, t.in_channels, t.out_channels},
                     1);
  require_within("the number of bias rows", t.bias_rows, 0, kMaxAxis);
  require_within("the tile's height",
                 capped_product({t.y.inputs, t.x.inputs, t.groups, t.in_channels}) + t.bias_rows,
                 1);
  require_within("the tile's width",
                 capped_product({t.y.outputs(), t.x.outputs(), t.groups, t.out_channels}), 1);
  const int64_t rows = capped_product({t.y.kernel, t.x.kernel, t.in_channels}) + t.bias_rows;
  require_within("the size of the compact form", capped_product({rows, t.pixel_outputs()}), 1);
}

void check_sub_operator(const Program& program, const SubOperator& sub) {
  require_index("layer", sub.layer, program.layers.size());
  check_tile(sub.tile);
  require_part("rows", sub.rows, sub.tile.rows());
  require_part("columns", sub.cols, sub.tile.cols());
  require_within("the number of rows", sub.rows.size(), 1, program.target.array.block_rows);
  require_within("the number of columns", sub.cols.size(), 1, program.target.array.block_cols);
  require_within("the number of bias rows", sub.tile.bias_rows, 0, program.target.array.bias_rows);
  require_within("the first input channel", sub.in_channel, 0);
  require_part("input channels", {sub.in_channel, sub.in_channel + sub.tile.pixel_inputs()},
               std::ssize(program.layers[sub.layer].input_zero));
  require(std::isfinite(sub.adc_range) && sub.adc_range >= 0, "its ADC range is {}", sub.adc_range);
}

void check_preload(const Program& program, const Preload& preload) {
  require(!program.target.array.rewritable, "a rewritable target starts with empty arrays");
  require_index("core", preload.core, program.target.cores.count);
  check_seat(program, preload.seat);
  require_within("the address of its weights", preload.src, 0);
  const int64_t bytes = program.sub_operators[preload.seat.sub].tile.compact_bytes();
  require_part("weights", {preload.src, preload.src + bytes}, program.weight_bytes);
}

void check_quantization(const Quantization& quantization, int64_t channels) {
  require(std::ssize(quantization.scale) == channels, "it has {} scales for {} channels",
          quantization.scale.size(), channels);
  require_within("the zero point", quantization.zero, 0, UINT16_MAX);
  require(quantization.origin.empty() || std::ssize(quantization.origin) == channels,
          "it has {} origins for {} channels", quantization.origin.size(), channels);
}

void check_layout(const Edge& edge) {
  const int64_t size = checked_size(edge.extent);
  require(checked_size("a dimension", edge.tensor.shape) == size &&
              checked_size("a dimension of the view", edge.view) == size,
          "its shape, view and extent differ in size");
  Shape axes(edge.view.size());
  std::iota(axes.begin(), axes.end(), 0);
  require(std::ranges::is_permutation(edge.order, axes),
          "its order must list each axis of its view");
}

void check_edge(const Edge& edge) {
  check_layout(edge);
  const bool holds_codes = edge.tensor.type == DType::kUint8 || edge.tensor.type == DType::kInt8;
  require_within("the size of a code", edge.bytes, 1, holds_codes ? 1 : 2);
  check_quantization(edge.quantization, edge.extent.channels);
}

void check_segment(const Program& program, const Segment& segment) {
  require_within("the size of its DRAM", segment.dram_bytes, 0);
  const auto check_binding = [&](const Binding& binding) {
    check_edge(binding.edge);
    require_within("the address", binding.address, 0);
    require_part("addresses", binding_addresses(program, binding), segment.dram_bytes);
  };
  check_each("input", segment.inputs, check_binding);
  check_each("output", segment.outputs, check_binding);
  check_each("constant", segment.constants, [&](const Constant& constant) {
    require_within("the address", constant.address, 0);
    require_part("addresses", {constant.address, constant.address + std::ssize(constant.bytes)},
                 segment.dram_bytes);
  });
}

void check_tensor(const TensorInfo& tensor) {
  Shape known;
  std::ranges::copy_if(tensor.shape, std::back_inserter(known),
                       [](int64_t d) { return d != -1 && d != 0; });
  checked_size("a dimension", known);
}

/// Tools index by these numbers. A program may do without layers or pieces here.
void check_debug(const DebugInfo& debug, size_t layers) {
  require(debug.layers.empty() || debug.layers.size() == layers,
          "it describes {} layers, and the program has {}", debug.layers.size(), layers);
  const int64_t described = std::ssize(debug.layers);
  check_each("layer", debug.layers, [&](const DebugInfo::Layer& layer) {
    for (const int64_t source : layer.sources) require_index("layer", source, layers);
    checked_size(layer.input);
    checked_size(layer.output);
    require_all_within("a count", std::array{layer.macs, layer.weights, layer.least_activations}, 0,
                       kMaxWork << 4);
    if (layer.source) within([] { return "its source"; }, [&] { check_layout(*layer.source); });
  });
  check_each("group", debug.groups, [&](const DebugInfo::Group& group) {
    require_part("layers", group.layers, described);
  });
  check_each("piece", debug.pieces, [&](const DebugInfo::Piece& piece) {
    require_index("layer", piece.layer, layers);
    for (const Range range : {piece.box.rows, piece.box.cols, piece.box.channels}) {
      require_part("bounds", range, kMaxNumber);
    }
  });
  check_each("allocation", debug.allocations, [&](const DebugInfo::Allocation& allocation) {
    require_part("rows", allocation.rows, kMaxNumber);
    require_part("addresses", allocation.addresses, kMaxNumber);
    require_part("pieces", allocation.pieces, std::ssize(debug.pieces));
  });
  check_each("line buffer", debug.line_buffers, [&](const DebugInfo::LineBuffer& buffer) {
    require_index("layer", buffer.layer, described);
    require_all_within("a size", std::array{buffer.rows, buffer.row_bytes}, 0);
  });
}

}  // namespace

int64_t epilogue_channels(const Epilogue& epilogue) {
  const size_t most = std::ranges::max(channel_counts(epilogue));
  return most == 0 ? kMaxNumber : static_cast<int64_t>(most);
}

Range binding_addresses(const Program& program, const Binding& binding) {
  const int64_t bytes = program.batch * binding.edge.extent.size() * binding.edge.bytes;
  return {binding.address, binding.address + bytes};
}

void check_tables(const Program& program) {
  require_within("the batch", program.batch, 1, kMaxBatch);
  require_within("the size of the weights", program.weight_bytes, 0);
  require(std::ssize(program.weights) == program.weight_bytes ||
              (program.timing_only && program.weights.empty()),
          "it has {} bytes of weights, but weight_bytes is {}", program.weights.size(),
          program.weight_bytes);
  require_within("the size to resize images to", program.preprocessing.resize, 0, kMaxAxis);
  check_each("input", program.inputs, check_tensor);
  check_each("output", program.outputs, check_tensor);
  int64_t entries = 0;
  check_each("layer", program.layers, [&](const LayerParameters& layer) {
    check_layer(layer);
    const auto [total, longest] = count_entries(layer);
    require_within("the length of a list", longest, 0, kMaxListLength);
    require_within("the number of entries in all layers so far", entries += total, 0,
                   kMaxTableEntries);
  });
  check_each("sub-operator", program.sub_operators,
             [&](const SubOperator& sub) { check_sub_operator(program, sub); });
  check_each("preload", program.preloads,
             [&](const Preload& preload) { check_preload(program, preload); });
  check_each("step", program.steps, [&](const auto& step) {
    if (const auto* segment = std::get_if<Segment>(&step)) check_segment(program, *segment);
  });
  within([] { return "debug information"; },
         [&] { check_debug(program.debug, program.layers.size()); });
}

}  // namespace cimc::inline runtime
