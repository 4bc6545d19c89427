#include "support/log.h"

#include <fmt/format.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <mutex>
#include <set>

#include "support/text.h"

namespace cimc::inline support {
namespace {

std::atomic<bool> shows_progress = false;

const std::shared_ptr<spdlog::logger>& logger() {
  static const auto instance = [] {
    auto made =
        std::make_shared<spdlog::logger>("cimc", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("cimc: %l: %v");
    made->set_level(spdlog::level::warn);
    return made;
  }();
  return instance;
}

/// Replaces the terminal's last line.
void show(std::string_view line) {
  if (shows_progress) std::fputs(fmt::format("\r\x1b[K{}", line).c_str(), stderr);
}

void log(spdlog::level::level_enum level, std::string_view message) {
  if (!logger()->should_log(level)) return;
  show("");
  logger()->log(level, printable(message));
}

}  // namespace

void set_verbosity(Verbosity verbosity) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::err, spdlog::level::warn,
                                                   spdlog::level::debug};
  logger()->set_level(kLevels[static_cast<int>(verbosity)]);
  spdlog::set_default_logger(logger());
  shows_progress = verbosity != Verbosity::kQuiet && isatty(STDERR_FILENO) != 0;
}

/// Each is given once, though a command may pass over its data many times.
void log_warning(std::string_view message) {
  static std::mutex mutex;
  static std::set<std::string> given;
  if (!logger()->should_log(spdlog::level::warn)) return;
  const std::scoped_lock lock(mutex);
  if (given.emplace(message).second) log(spdlog::level::warn, message);
}

void log_detail(std::string_view message) { log(spdlog::level::info, message); }

Progress::Progress(std::string label, std::optional<int64_t> total)
    : label_(std::move(label)), total_(total) {
  show(label_ + "...");
}

Progress::~Progress() {
  show("");
  const std::chrono::duration<double, std::milli> time = Clock::now() - start_;
  log_detail(fmt::format("{:7.1f} ms  {}", time.count(), label_));
}

void Progress::advance(int64_t items) {
  done_ += items;
  if (!shows_progress || Clock::now() - shown_ < std::chrono::milliseconds(100)) return;
  shown_ = Clock::now();
  if (!total_ || *total_ < done_) return show(fmt::format("{}: {}", label_, done_));
  constexpr int64_t kWidth = 24;
  const double seconds = std::chrono::duration<double>(shown_ - start_).count();
  show(fmt::format("{} [{:{}}] {}/{}, {:.0f} s left", label_,
                   std::string(kWidth * done_ / *total_, '='), kWidth, done_, *total_,
                   seconds * static_cast<double>(*total_ - done_) / static_cast<double>(done_)));
}

}  // namespace cimc::inline support
