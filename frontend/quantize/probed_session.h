#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "frontend/export/float_model.h"
#include "frontend/quantize/summary.h"

namespace cimc::inline frontend {

/// Runs a float model, and summarizes each tensor that it probes while that is in cache.
class ProbedSession {
 public:
  /// What the probes of all bands show together.
  struct Subject {
    ValueRef value;
    bool argument = false;
    auto operator<=>(const Subject&) const = default;
  };
  struct Result {
    std::vector<std::vector<Summary>> summaries;  // By subject and channel.
    Tensors outputs;
  };
  /// It is shown each probed tensor whose elements are finite.
  using Visitor = std::function<void(ValueRef, std::span<const float>)>;

  ProbedSession(const FloatNetwork& network, FloatModel model, bool optimize);

  /// In the order that they are made.
  const std::vector<Subject>& subjects() const { return subjects_; }

  /// Thread-safe.
  Result run(const Tensors& inputs, const Visitor& visit = {}) const;

  int64_t peak_run_bytes() const { return session_.peak_run_bytes(); }
  /// Of the weights that the session holds no copy of.
  int64_t lent_bytes() const;

 private:
  const FloatNetwork& network_;
  FloatModel model_;
  Session session_;
  std::vector<Subject> subjects_;
  std::map<std::string, std::pair<const FloatModel::Probe*, size_t>> probes_;  // With the subject.
};

}  // namespace cimc::inline frontend
