#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "machine/isa/isa.h"

namespace cimc::inline runtime {

inline constexpr double kNever = std::numeric_limits<double>::infinity();

/// A port that its transfers share equally. One that demands less than its share leaves the rest to
/// the others.
///
/// Transfers that get their demand end at a fixed time. All others get the same rate, so they end
/// when one counter, of the bytes served to each, reaches a fixed mark. A change therefore touches
/// only the transfers that pass from one class to the other.
class SharedPort {
 public:
  explicit SharedPort(double bytes_per_cycle) : capacity_(bytes_per_cycle) {}

  /// `demand` is the most bytes a cycle that the transfer can take.
  void add(double now, EngineId engine, double bytes, double demand);
  void set_demand(double now, EngineId engine, double demand);
  void remove(double now, EngineId engine);

  /// Removes the transfers that end at next_end(), and adds their engines to `ended`.
  void finish_next(std::vector<EngineId>& ended);

  bool is_idle() const { return flows_.empty(); }

  /// The bytes a cycle for a transfer that is held back here; infinite if none is.
  double share() const { return share_; }

  /// When the next transfer ends, if nothing changes before.
  double next_end();

 private:
  struct Flow {
    double demand = 0;
    double mark = 0;  // The time of its end if it is satisfied, and otherwise `served_` at its end.
    EngineId engine = 0;
  };

  void advance(double now);
  void insert(EngineId engine, double bytes, double demand);
  /// Gives the bytes that it had left.
  double erase(size_t index);
  size_t index_of(EngineId engine) const;
  void rebalance();

  double capacity_;
  std::vector<Flow> flows_;  // By rising demand.
  size_t satisfied_ = 0;     // This many get their demand,
  double demanded_ = 0;      // which adds up to this.
  double share_ = kNever, served_ = 0, now_ = 0;
  double next_end_ = kNever;
  bool changed_ = false;  // Since `next_end_` was found.
};

}  // namespace cimc::inline runtime
