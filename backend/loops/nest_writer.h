#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "backend/loops/loop_program.h"

namespace cimc::inline backend {

/// Writes a nest from ordinary loops. The caller says where each loop is, and adds its rounds one
/// by one. Rounds whose numbers change by constant steps become one loop of the nest, and the
/// others, such as those at the edge of a map, stand before and after it. So a nest is right
/// whatever its rounds are, and its memory follows only what does not repeat.
class NestWriter {
 public:
  /// Later instructions belong to this piece.
  void set_piece(int64_t piece) { piece_ = piece; }

  /// Later loads wait for all the fetches so far.
  void hold_back_loads() { holds_loads_ = true; }

  /// The fields that `data` names are offsets into its buffers.
  void add(int64_t core, const Operation& operation, std::initializer_list<DataNode> data);
  void add(Node node) { nodes_.push_back(std::move(node)); }

  /// Calls `body(round)` for each round.
  void repeat(int64_t rounds, auto body) {
    if (rounds > 1) open_loop();
    for (int64_t round = 0; round < rounds; ++round) {
      body(round);
      if (rounds > 1) end_round();
    }
    if (rounds > 1) close_loop();
  }

  void open_loop();
  void end_round();
  void close_loop();

  Nest take() && { return std::move(nodes_); }

 private:
  /// The latest rounds of an open loop that are alike. The first is in `nodes_`.
  struct Run {
    size_t begin = 0, length = 0;
    int64_t rounds = 0;
    Nest second;  // Less the first. The second round itself is in `nodes_` until a third agrees.
  };

  /// The round that ends the nest begins at `at`.
  bool continues(const Run& run, size_t at) const;
  void restart(Run& run, size_t begin, size_t at);
  void fold(Run& run);

  Nest nodes_;
  std::vector<Run> runs_;  // One for each open loop, and spares.
  size_t depth_ = 0;
  int64_t piece_ = 0;
  bool holds_loads_ = false;
};

}  // namespace cimc::inline backend
