#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "frontend/export/model_writer.h"
#include "support/arithmetic.h"

namespace cimc::inline frontend {

/// What is being written of a layer: all of it, or a band of its rows.
struct Region {
  Extent input, output;                   // Of the tensors at hand,
  int64_t input_top = 0, output_top = 0;  // whose first rows are these of the whole maps.

  Range output_rows() const { return {output_top, output_top + output.rows}; }
};

/// Spells edges, windows, resampling and codes in ONNX operators on NCHW tensors.
class PlaneWriter : protected ModelWriter {
 protected:
  using ModelWriter::ModelWriter;

  Name to_planes(const Name& tensor, const Edge& edge);
  Name from_planes(const Name& planes, const Edge& edge);
  /// Some of the rows of a tensor that holds the rows `held` of a map.
  Name take_rows(const Name& planes, Range held, Range wanted);

  /// The padding of a window, in ONNX's order, and the rows and columns of the input that it reads.
  struct Frame {
    Shape pads;
    Range rows, cols;
  };
  static Frame frame(const Region& region, Window y, Window x);
  Name crop(const Name& planes, const Region& region, const Frame& frame);
  Name pad(const Name& planes, const Frame& frame, const Name& filler);
  static std::vector<Attribute> window_attributes(Window y, Window x, const Shape& pads);

  Name max_pool(const Name& floats, const Region& region, const Pool& pool);
  Name divide_by_place(const Name& floats, const Region& region, const Pool& pool);
  Name resample(const Name& planes, DType type, const Region& region, const Resample& resample);
  Name combine(Combine how, const Name& v, const Name& r);
  Name clamp(const Name& v, float low, float high);

  /// saturate(round(v) + zero), as uint8.
  Name to_codes(const Name& v, int32_t zero);
  /// The codes of a tensor of the edge's type, and the reverse. Float codes will do for the latter.
  Name encode(const Name& planes, DType type, const Quantization& quantization);
  Name decode(const Name& codes, DType type, const Quantization& quantization);

  /// Applies `type` with one number for each channel, or nothing if there are none.
  template <class T>
  Name by_channel(std::string_view type, const Name& v, const std::vector<T>& numbers) {
    if (numbers.empty()) return v;
    const bool same = std::ranges::count(numbers, numbers[0]) == std::ssize(numbers);
    return op(type,
              {v, same ? scalar(numbers[0]) : constant(numbers, {std::ssize(numbers), 1, 1})});
  }

  /// A constant's channels-last elements, as NCHW.
  template <class T>
  Name planes_of(const std::vector<T>& elements, const Extent& extent) {
    return transpose(constant(elements, {1, extent.rows, extent.cols, extent.channels}),
                     {0, 3, 1, 2});
  }
};

}  // namespace cimc::inline frontend
