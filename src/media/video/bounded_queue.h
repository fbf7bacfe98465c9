#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <stop_token>

namespace impasto::video {

/// A blocking queue between threads. `push` waits while it is full, and this backpressure bounds the memory
/// in flight.
template <class Item>
class BoundedQueue {
 public:
  explicit BoundedQueue(std::size_t capacity) : capacity_(capacity) {}

  /// Waits for space and appends `item`. If a stop is requested while the queue is full, the item is dropped.
  void push(Item item, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return items_.size() < capacity_; })) return;
    items_.push_back(std::move(item));
    changed_.notify_all();
  }

  /// Waits for the next item. Returns nullopt if the queue is still empty at a stop request or after
  /// `timeout`.
  std::optional<Item> pop(const std::stop_token& stop, std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, stop, timeout, [&] { return !items_.empty(); })) return std::nullopt;
    std::optional<Item> item = std::move(items_.front());
    items_.pop_front();
    changed_.notify_all();
    return item;
  }

 private:
  std::size_t capacity_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Item> items_;
};

}  // namespace impasto::video
