#pragma once

#include <chrono>
#include <mutex>
#include <optional>
#include <utility>

namespace impasto::viewer {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// A single-slot mailbox between threads. A new value replaces one that has not been taken.
template <class T>
class Latest {
 public:
  /// Stores `value`, and returns whether it replaced another.
  bool put(T value) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(value_, std::move(value)).has_value();
  }

  std::optional<T> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(value_, std::nullopt);
  }

 private:
  std::mutex mutex_;
  std::optional<T> value_;
};

}  // namespace impasto::viewer
