#pragma once

#include <chrono>
#include <future>
#include <mutex>
#include <optional>
#include <utility>

namespace impasto::viewer {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

template <class T>
bool is_ready(const std::future<T>& future) {
  return future.valid() && future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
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
