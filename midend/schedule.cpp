#include "midend/schedule.h"

#include <fmt/format.h>

#include "support/error.h"

namespace cimc::inline midend {

Schedule empty_schedule(const Dataflow& flow) {
  return {.homes = std::vector(flow.value_count(), Home::kDram),
          .usual = std::vector<Work>(flow.layer_count())};
}

std::string to_string(const Schedule& schedule, const Dataflow& flow) {
  std::string text;
  auto piece = schedule.pieces.begin();
  for (const Group& group : schedule.groups) {
    text += group.stream ? "stream\n" : "pingpong\n";
    for (; piece != schedule.pieces.end() && group.layers.contains(piece->layer); ++piece) {
      const auto& [rows, cols, channels] = piece->box;
      text += fmt::format("  {} [{}:{}, {}:{}, {}:{}]\n", flow.graph().layers[piece->layer].name,
                          rows.begin, rows.end, cols.begin, cols.end, channels.begin, channels.end);
    }
  }
  return text;
}

void verify(const Schedule& schedule, const Dataflow& flow) {
  std::vector<int64_t> made(flow.layer_count());
  for (const Piece& piece : schedule.pieces) {
    ensure(piece.box.size() > 0 && !piece.images.empty(), "a piece is empty");
    made[piece.layer] += piece.images.size() * piece.box.size();
  }
  int64_t next = 0;
  for (const Group& group : schedule.groups) {
    ensure(group.layers.begin == next, "the groups skip or repeat a layer");
    for (; next < group.layers.end; ++next) {
      const ValueId value = flow.output(next);
      if (schedule.homes[value] == Home::kStream) {
        ensure(group.layers.contains(flow.lifetime(value)), "a line buffer outlives its group");
      } else {
        ensure(made[next] >= flow.extent(value).size(), "a value is not made whole");
      }
    }
  }
  ensure(next == flow.layer_count(), "the groups leave out a layer");
}

}  // namespace cimc::inline midend
