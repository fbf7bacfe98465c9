#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace impasto::cli {

/// A progress bar on standard error, with the rate and the time left. If standard error is not a terminal, it
/// logs a line every ten seconds instead.
class ProgressBar {
 public:
  /// `unit` names the items, such as "frames". `first` is the count at the start, which is excluded from the
  /// rate.
  explicit ProgressBar(std::string unit, std::int64_t first = 0);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void show(std::int64_t count, std::optional<double> fraction, const std::string& detail = {});
  /// Erases the bar, so that a message can be printed.
  void clear();
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  std::string unit_;
  std::int64_t first_;
  bool is_terminal_;
  Clock::time_point start_ = Clock::now();
  double next_update_;  ///< The time of the next update, in seconds since `start_`.
  std::size_t shown_width_ = 0;
};

}  // namespace impasto::cli
