#pragma once

#include <cstdint>
#include <vector>

#include "midend/dataflow.h"
#include "midend/schedule.h"

namespace cimc::inline midend {

/// The layers of one group and the values that they touch, and which part of each value a pass
/// covers.
class GroupGraph {
 public:
  /// A value that the group touches.
  struct Line {
    struct Reader {
      int64_t member = 0;
      const Read* read = nullptr;
    };
    ValueId value = 0;
    int64_t maker = -1;  // A member, or -1 if the value comes from before the group.
    std::vector<Reader> readers;
    bool kept = false;  // It is in the SRAM whole, and so needs no line buffer.
    bool fetched = false, stored = false;
  };

  /// A layer of the group.
  struct Member {
    struct Input {
      int64_t line = 0;
      const Read* read = nullptr;
    };
    int64_t layer = 0, rows = 0;
    int64_t line = 0;  // That it makes.
    std::vector<Input> inputs;
  };

  /// `spaces` says where each value waits if it outlives its group.
  GroupGraph(const Dataflow& flow, Range layers, std::span<const MemorySpace> spaces,
             int64_t samples);

  const Dataflow& flow() const { return flow_; }
  Range layers() const { return layers_; }
  int64_t samples() const { return samples_; }
  const std::vector<Line>& lines() const { return lines_; }
  const std::vector<Member>& members() const { return members_; }
  const Extent& extent(int64_t line) const { return flow_.extent(lines_[line].value); }

  bool on_arrays(int64_t member) const { return flow_.traits(members_[member].layer).on_arrays; }

  /// That every member has, or 0 if they differ and so cannot advance together.
  int64_t images() const { return images_; }

  /// Strips cut the narrowest value that leaves the group, which has this many columns.
  int64_t strip_cols() const { return strip_cols_; }

  /// The columns of a value that leaves the group which the strip is to deliver.
  Range own_columns(int64_t line, int64_t strips, int64_t strip) const;

  /// By line: its own columns in the strip, and its readers' halos.
  std::vector<Range> columns(int64_t strips, int64_t strip) const;

  int64_t channel_parts(const Tiling& tiling) const;
  Range channels(int64_t line, const Tiling& tiling, int64_t part) const;

  int64_t passes(const Tiling& tiling) const {
    return channel_parts(tiling) * ceil_div(images_, tiling.images) * tiling.strips;
  }

  /// The kept value whose bytes the kept output of a lone layer takes over, if any.
  std::optional<ValueId> overwritten() const;

 private:
  int64_t add_line(ValueId value, MemorySpace space);

  const Dataflow& flow_;
  Range layers_;
  int64_t samples_, images_, strip_cols_ = INT64_MAX;
  std::vector<Line> lines_;
  std::vector<Member> members_;
};

}  // namespace cimc::inline midend
