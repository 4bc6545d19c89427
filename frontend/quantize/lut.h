#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "frontend/float_graph.h"
#include "frontend/quantize/span.h"
#include "ir/graph.h"
#include "support/onnx/session.h"

namespace cimc::inline frontend {

/// A function at even steps: entries[i] is its value at (i - zero) * step.
struct LookupTable {
  std::vector<float> entries;
  int32_t zero = 0;
  float step = 1;
};

/// The clamp and the function of a layer's epilogue, over the arguments that are to be expected.
class LutBuilder {
 public:
  /// Many layers have the same function, and loading it takes longer than running it.
  using Sessions = std::map<std::string, Session>;

  LutBuilder(const FloatLayer& layer, Span domain, Sessions& sessions);

  /// What the function gives over its domain.
  Span range() const;

  /// Its values at ascending points. They are finite: a gap takes the nearest value.
  std::vector<float> at(std::span<const float> points) const;

  /// The smallest table whose error is well below the rounding of the output.
  LookupTable tabulate(const Value& output) const;

 private:
  void survey(Span domain);

  const Session& session_;
  Span clamp_;
  std::vector<float> points_, values_;  // A survey of the domain.
};

}  // namespace cimc::inline frontend
