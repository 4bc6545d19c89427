#include "runtime/timing/image_fetcher.h"

#include <algorithm>

namespace cimc::inline runtime {
namespace {

/// Further ahead than this many pages, the fetch leaves the channel to features and weights.
constexpr int64_t kLeadPages = 16;

}  // namespace

ImageFetcher::ImageFetcher(ControlMemory& memory, int64_t engines)
    : memory_(memory),
      gates_(engines),
      first_(memory.stretch()),
      allowed_(first_),
      relaxed_(first_),
      finished_(first_) {
  stretches_.push_back(memory_.next());
  allow(stretch(allowed_++));
}

void ImageFetcher::allow(const Stretch& stretch) {
  for (const Wait& reached : stretch.reached) gates_[reached.engine].allowed = reached.count;
  if (stretch.fetch) return;
  for (Gate& gate : gates_) gate.allowed = INT64_MAX;
}

void ImageFetcher::relax(const Stretch& stretch) {
  for (const Wait& reached : stretch.reached) gates_[reached.engine].relaxed = reached.count;
  is_urgent_ = std::ranges::any_of(gates_, [](const Gate& g) { return g.asked > g.relaxed; });
}

void ImageFetcher::arrive(std::vector<EngineId>& woken) {
  allow(stretch(allowed_++));
  std::erase_if(stalled_, [&](EngineId engine) {
    const bool may_go = gates_[engine].asked <= gates_[engine].allowed;
    if (may_go) woken.push_back(engine);
    return may_go;
  });
}

bool ImageFetcher::have_finished(int64_t stretches, const Semaphores& finished) {
  for (; finished_ < stretches; ++finished_, finished_engines_ = 0) {
    const std::vector<Wait>& reached = stretch(finished_).reached;
    for (; finished_engines_ < reached.size(); ++finished_engines_) {
      const Wait& end = reached[finished_engines_];
      if (finished.count(end.engine) < end.count) return false;
    }
  }
  return true;
}

std::optional<Stretch::PageFetch> ImageFetcher::take_if_there_is_room(const Semaphores& finished) {
  const std::optional<Stretch::PageFetch> fetch = stretches_.back().fetch;
  if (!fetch || !have_finished(fetch->after_stretches, finished)) return std::nullopt;
  stretches_.push_back(memory_.next());
  if (first_ + std::ssize(stretches_) - relaxed_ > kLeadPages) relax(stretch(relaxed_++));
  for (; first_ < std::min({allowed_, relaxed_, finished_}); ++first_) stretches_.pop_front();
  return fetch;
}

}  // namespace cimc::inline runtime
