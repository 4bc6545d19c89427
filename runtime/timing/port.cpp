#include "runtime/timing/port.h"

#include <algorithm>

namespace cimc::inline runtime {

void SharedPort::advance(double now) {
  served_ = satisfied_ < flows_.size() ? served_ + share_ * (now - now_) : 0;
  now_ = now;
  changed_ = true;
}

void SharedPort::insert(EngineId engine, double bytes, double demand) {
  const auto at = std::ranges::upper_bound(flows_, demand, {}, &Flow::demand);
  const bool satisfied = static_cast<size_t>(at - flows_.begin()) < satisfied_;
  flows_.insert(at, {demand, satisfied ? now_ + bytes / demand : served_ + bytes, engine});
  if (satisfied) ++satisfied_, demanded_ += demand;
}

double SharedPort::erase(size_t index) {
  const Flow flow = flows_[index];
  flows_.erase(flows_.begin() + static_cast<ptrdiff_t>(index));
  if (index >= satisfied_) return flow.mark - served_;
  demanded_ = --satisfied_ > 0 ? demanded_ - flow.demand : 0;
  return (flow.mark - now_) * flow.demand;
}

size_t SharedPort::index_of(EngineId engine) const {
  return std::ranges::find(flows_, engine, &Flow::engine) - flows_.begin();
}

void SharedPort::rebalance() {
  const auto held = [&] { return static_cast<double>(flows_.size() - satisfied_); };
  while (satisfied_ > 0 && flows_[satisfied_ - 1].demand * held() > capacity_ - demanded_) {
    Flow& flow = flows_[--satisfied_];
    flow.mark = served_ + (flow.mark - now_) * flow.demand;
    demanded_ -= flow.demand;
  }
  while (held() > 0 && flows_[satisfied_].demand * held() <= capacity_ - demanded_) {
    Flow& flow = flows_[satisfied_++];
    flow.mark = now_ + (flow.mark - served_) / flow.demand;
    demanded_ += flow.demand;
  }
  share_ = held() > 0 ? (capacity_ - demanded_) / held() : kNever;
}

void SharedPort::add(double now, EngineId engine, double bytes, double demand) {
  advance(now);
  insert(engine, bytes, demand);
  rebalance();
}

void SharedPort::set_demand(double now, EngineId engine, double demand) {
  advance(now);
  insert(engine, erase(index_of(engine)), demand);
  rebalance();
}

void SharedPort::remove(double now, EngineId engine) {
  advance(now);
  erase(index_of(engine));
  rebalance();
}

double SharedPort::next_end() {
  if (!changed_) return next_end_;
  double time = kNever, mark = kNever;
  for (size_t i = 0; i < satisfied_; ++i) time = std::min(time, flows_[i].mark);
  for (size_t i = satisfied_; i < flows_.size(); ++i) mark = std::min(mark, flows_[i].mark);
  if (mark != kNever) time = std::min(time, now_ + (mark - served_) / share_);
  changed_ = false;
  return next_end_ = std::max(time, now_);
}

void SharedPort::finish_next(std::vector<EngineId>& ended) {
  // Transfers that end together do so in one step, whatever the rounding.
  const double end = next_end(), horizon = end * (1 + 1e-14) + 1e-9;
  const double served = (served_ + share_ * (horizon - now_)) * (1 + 1e-14);
  advance(end);
  for (size_t i = flows_.size(); i-- > 0;) {
    if (flows_[i].mark > (i < satisfied_ ? horizon : served)) continue;
    ended.push_back(flows_[i].engine);
    erase(i);
  }
  rebalance();
}

}  // namespace cimc::inline runtime
