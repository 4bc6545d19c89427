#pragma once

// Which rows each step of a pass makes, and which must outlast it. The search and the emitter both
// take their steps from here.

#include <cstdint>
#include <span>
#include <vector>

#include "midend/group_graph.h"

namespace cimc::inline midend {

/// The search only samples what repeats; the emitter needs all of it.
enum class Detail : uint8_t { kSampled, kExact };

/// What one step does to one line. In a pipeline, rows are counted on through all images.
struct RowStep {
  Range made;  // Or fetched.
  Range live;  // After the step.
};

class Stripes {
 public:
  Stripes(const GroupGraph& group, const Tiling& tiling, Detail detail);

  int64_t steps() const { return std::ssize(repeats_); }
  /// By line.
  std::span<const RowStep> step(int64_t index) const {
    return std::span(table_).subspan(index * lines_, lines_);
  }
  /// How many steps like it a sampled step stands for.
  int64_t repeats(int64_t index) const { return repeats_[index]; }

  /// The pieces repeat, shifted, after this many steps.
  int64_t period() const { return period_; }
  /// The rows of a member's largest piece.
  int64_t height(int64_t member) const { return heights_[member]; }
  /// Of a pipeline: how many images the steps cover.
  int64_t images() const { return images_; }

 private:
  void advance_in_order(const GroupGraph& group, bool staggered, std::span<const int64_t> before);
  void advance_pipelined(const GroupGraph& group);
  /// The first row of a line that some reader has yet to use.
  int64_t needed_from(const GroupGraph& group, int64_t line) const;
  void record(const GroupGraph& group, std::span<const int64_t> before);
  void skip_steady_steps(const GroupGraph& group);

  int64_t lines_, period_ = 1, images_ = 1;
  std::vector<int64_t> heights_, done_;  // By member.
  std::vector<RowStep> table_;
  std::vector<int64_t> repeats_;
};

/// How many rows of the group's first layer make one of its coarsest. Stripes of a multiple of that
/// give every layer the same work in each step.
int64_t stripe_unit(const GroupGraph& group);

}  // namespace cimc::inline midend
