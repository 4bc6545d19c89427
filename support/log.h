#pragma once

// Logs and progress, on standard error.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cimc::inline support {

enum class Verbosity : uint8_t { kQuiet, kNormal, kVerbose };

/// Also turns on progress, if standard error is a terminal. A library user sees warnings alone.
void set_verbosity(Verbosity verbosity);

void log_warning(std::string_view message);
void log_detail(std::string_view message);

/// A stage of work. While it lives a terminal shows it, and at its end a verbose log has its time.
class Progress {
 public:
  explicit Progress(std::string label, std::optional<int64_t> total = {});
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Counts a finished item. Not thread-safe.
  void advance(int64_t items = 1);

 private:
  using Clock = std::chrono::steady_clock;
  std::string label_;
  std::optional<int64_t> total_;
  int64_t done_ = 0;
  Clock::time_point start_ = Clock::now(), shown_ = start_;
};

}  // namespace cimc::inline support
