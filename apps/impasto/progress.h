#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace impasto::cli {

/// A bar on standard error, with the rate and the time left. Where that is no terminal, it is a line now and
/// then.
class ProgressBar {
 public:
  /// `unit` is what is counted, such as "frames". `first` of them were done before.
  explicit ProgressBar(std::string unit, std::int64_t first = 0);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void show(std::int64_t count, std::optional<double> fraction, const std::string& detail = {});
  /// Makes room for another line.
  void clear();
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  std::string unit_;
  std::int64_t first_;
  bool is_terminal_;
  Clock::time_point start_ = Clock::now();
  double due_;  ///< In seconds.
  bool is_shown_ = false;
};

}  // namespace impasto::cli
