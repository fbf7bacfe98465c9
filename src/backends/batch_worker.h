#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace impasto {

using HostCommand = std::function<void()>;

/// Runs batches of commands in order, on a thread that starts with the first batch.
class BatchWorker {
 public:
  std::shared_future<void> start(std::vector<HostCommand> commands, std::shared_ptr<const void> in_use) {
    if (!thread_.joinable()) thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
    Batch batch{std::move(commands), std::move(in_use)};
    last_batch_ = batch.done.get_future().share();
    {
      const std::scoped_lock lock(mutex_);
      batches_.push_back(std::move(batch));
    }
    batch_ready_.notify_one();
    return last_batch_;
  }

  /// Returns once all batches are done.
  void drain() const {
    if (last_batch_.valid()) last_batch_.wait();
  }

 private:
  struct Batch {
    std::vector<HostCommand> commands;
    std::shared_ptr<const void> in_use;
    std::promise<void> done;
  };

  /// Runs batches until it is told to stop and none is left.
  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (batch_ready_.wait(lock, stop, [this] { return !batches_.empty(); })) {
      Batch batch = std::move(batches_.front());
      batches_.pop_front();
      lock.unlock();
      try {
        for (const HostCommand& command : batch.commands) command();
        batch.done.set_value();
      } catch (...) {
        batch.done.set_exception(std::current_exception());
      }
      lock.lock();
    }
  }

  std::shared_future<void> last_batch_;
  std::mutex mutex_;
  std::condition_variable_any batch_ready_;
  std::deque<Batch> batches_;
  std::jthread thread_;  // The thread is the last member, so it is joined before the others are destroyed.
};

}  // namespace impasto
