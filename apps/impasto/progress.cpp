#include "progress.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "platform/console.h"
#include "text.h"

namespace impasto::cli {
namespace {

constexpr double kBarInterval = 0.1;
constexpr double kLineInterval = 10;

std::string clock_time(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

ProgressBar::ProgressBar(std::string unit, std::int64_t first)
    : unit_(std::move(unit)),
      first_(first),
      is_terminal_(is_terminal(stderr)),
      next_update_(is_terminal_ ? 0 : kLineInterval) {}

void ProgressBar::show(std::int64_t count, std::optional<double> fraction, const std::string& detail) {
  constexpr int kWidth = 24;
  const double elapsed = seconds();
  if (elapsed < next_update_ || count == first_) return;
  next_update_ = elapsed + (is_terminal_ ? kBarInterval : kLineInterval);
  const double rate = static_cast<double>(count - first_) / elapsed;
  std::string text =
      fmt::format("{} {}, {:.1f} a second{}{}", count, unit_, rate, detail.empty() ? "" : ", ", detail);
  if (fraction > 0) {
    text = fmt::format("[{:<{}}] {:3.0f}% {}, {} left", std::string(std::lround(*fraction * kWidth), '#'),
                       kWidth, std::floor(100 * *fraction), text,
                       clock_time(static_cast<double>(count) * (1 / *fraction - 1) / rate));
  }
  if (!is_terminal_) return log_message(text);
  // Spaces cover the rest of the last line, since not every console takes escape sequences.
  write_text(stderr, fmt::format("\r{:<{}}", text, shown_width_));
  shown_width_ = text.size();
}

void ProgressBar::clear() {
  if (shown_width_ > 0) write_text(stderr, fmt::format("\r{:<{}}\r", "", std::exchange(shown_width_, 0)));
}

}  // namespace impasto::cli
