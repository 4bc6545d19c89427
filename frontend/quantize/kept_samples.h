#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "frontend/float_graph.h"
#include "support/data/samples.h"

namespace cimc::inline frontend {

/// Holds the first samples of a stream, so that each remedy can be tried on them. As a stream, it
/// gives the others.
class KeptSamples final : public Samples {
 public:
  explicit KeptSamples(Samples& source);

  std::span<const Tensors> kept() const { return kept_; }
  bool has_more() const { return waiting_.has_value(); }

  /// Counts of the last kept samples.
  struct Split {
    int64_t held_out = 0;  // These test the scales that the others set.
    int64_t examined = 0;  // These, which include them, are searched for collapses.
  };
  Split split(const FloatNetwork& network) const;

  std::optional<Tensors> next() override;
  std::optional<int64_t> count() const override { return std::nullopt; }

  /// Call it once all samples are read.
  void warn_of_constant_data() const;

 private:
  std::optional<Tensors> read();

  Samples& source_;
  std::vector<Tensors> kept_;
  std::optional<Tensors> waiting_;
  std::set<std::string> varied_;  // The inputs that differ between samples.
};

}  // namespace cimc::inline frontend
