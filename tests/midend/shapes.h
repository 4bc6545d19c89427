#pragma once

#include <fmt/format.h>

#include "ir/graph.h"

namespace cimc {

/// Builds graphs that have shapes but no numbers, which is all that planning needs.
class Shapes {
 public:
  ValueId input(int64_t rows, int64_t cols, int64_t channels) {
    const ValueId id = value({1, rows, cols, channels});
    graph_.inputs.push_back({id});
    return id;
  }

  /// With "same" padding.
  ValueId conv(ValueId in, int64_t channels, int64_t kernel, int64_t stride = 1,
               int64_t groups = 1) {
    const Window window{kernel, stride, 1, kernel / 2};
    const Extent from = graph_.values[in].extent;
    return layer(Conv{window, window, groups}, in,
                 {1, ceil_div(from.rows, stride), ceil_div(from.cols, stride), channels});
  }

  ValueId max_pool(ValueId in, int64_t kernel, int64_t stride = 1) {
    const Window window{kernel, stride, 1, (kernel - 1) / 2};
    const Extent from = graph_.values[in].extent;
    return layer(Pool{true, window, window}, in,
                 {1, ceil_div(from.rows, stride), ceil_div(from.cols, stride), from.channels});
  }

  /// Repeats each row.
  ValueId upsample(ValueId in, int32_t factor) {
    const auto nearest = [](int64_t inputs, int32_t times) {
      Taps taps{.weight = std::vector(inputs * times, 1)};
      for (int32_t output = 0; output < inputs * times; ++output)
        taps.index.push_back(output / times);
      return taps;
    };
    const Extent from = graph_.values[in].extent;
    return layer(Resample{nearest(from.rows, factor), nearest(from.cols, 1)}, in,
                 {1, from.rows * factor, from.cols, from.channels});
  }

  ValueId global_pool(ValueId in) {
    const Extent from = graph_.values[in].extent;
    return layer(Pool{.y = {from.rows}, .x = {from.cols}}, in, {.channels = from.channels});
  }

  /// Adds `residual` in the last layer's epilogue.
  ValueId plus(ValueId residual) {
    graph_.layers.back().operand = whole(residual);
    return graph_.layers.back().output;
  }

  Graph finish(ValueId output) {
    graph_.outputs.push_back({output});
    return graph_;
  }

 private:
  ValueId value(Extent extent) {
    graph_.values.push_back({fmt::format("v{}", graph_.values.size()), extent});
    return static_cast<ValueId>(graph_.values.size() - 1);
  }

  Operand whole(ValueId id) const {
    const Extent& extent = graph_.values[id].extent;
    return {{{id, 0, extent.channels}}, extent.rows, extent.cols};
  }

  ValueId layer(Op op, ValueId in, Extent extent) {
    const ValueId out = value(extent);
    graph_.layers.push_back({.name = fmt::format("layer{}", graph_.layers.size()),
                             .op = std::move(op),
                             .input = whole(in),
                             .output = out,
                             .epilogue = {.bias = std::vector<int32_t>(extent.channels)}});
    return out;
  }

  Graph graph_;
};

}  // namespace cimc
