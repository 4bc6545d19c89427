#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "runtime/schedule/semaphores.h"
#include "runtime/timing/control_memory.h"

namespace cimc::inline runtime {

/// Says when the pages of one segment are fetched, and holds instructions back until theirs have
/// come.
class ImageFetcher {
 public:
  /// `memory` must be at the segment's start.
  ImageFetcher(ControlMemory& memory, int64_t engines);

  /// For an instruction whose waits are met. If it may not start, arrive() will wake its engine.
  bool may_start(EngineId engine, int64_t index) {
    Gate& gate = gates_[engine];
    gate.asked = index + 1;
    is_urgent_ |= gate.asked > gate.relaxed;
    if (gate.asked <= gate.allowed) return true;
    stalled_.push_back(engine);
    return false;
  }

  /// The next page, if it should start across the channel now.
  std::optional<Stretch::PageFetch> take_fetch(bool is_channel_idle, const Semaphores& finished) {
    if (!is_urgent_ && !is_channel_idle) return std::nullopt;
    return take_if_there_is_room(finished);
  }

  /// The oldest page that was taken has come. Adds the engines that were held back to `woken`.
  void arrive(std::vector<EngineId>& woken);

 private:
  /// All three count an engine's instructions.
  struct Gate {
    int64_t asked = 0;    // Whose waits are met.
    int64_t allowed = 0;  // Whose pages have come.
    int64_t relaxed = 0;  // That lie so far behind the fetch that it need not hurry.
  };

  const Stretch& stretch(int64_t number) const { return stretches_[number - first_]; }
  std::optional<Stretch::PageFetch> take_if_there_is_room(const Semaphores& finished);
  bool have_finished(int64_t stretches, const Semaphores& finished);
  void allow(const Stretch& stretch);
  void relax(const Stretch& stretch);

  ControlMemory& memory_;
  std::vector<Gate> gates_;
  std::vector<EngineId> stalled_;
  bool is_urgent_ = false;

  std::deque<Stretch> stretches_;  // The last one's fetch is the next to be taken.
  int64_t first_;                  // The number of the first of them.
  /// The numbers of the first stretches that are not yet allowed, relaxed and finished.
  int64_t allowed_, relaxed_, finished_;
  size_t finished_engines_ = 0;  // In that last stretch.
};

}  // namespace cimc::inline runtime
