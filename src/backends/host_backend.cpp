#include "backends/host_backend.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "backends/batch_worker.h"
#include "backends/builtins/builtins.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/out_of_memory.h"
#include "platform/memory.h"

namespace impasto {
namespace {

/// Fails early if memory is short. Linux overcommits, and its OOM killer would end the process with no
/// message.
void check_room_for(std::size_t bytes) {
  constexpr std::size_t kWorthAsking = std::size_t{16} << 20;
  if (bytes < kWorthAsking) return;
  if (const std::size_t available = available_memory(); bytes > available) {
    fail_for_memory("not enough memory: this size needs {} MB, and {} MB are free", bytes >> 20,
                    available >> 20);
  }
}

class HostBuffer final : public Buffer {
 public:
  explicit HostBuffer(std::size_t bytes) {
    const std::size_t alignment = bytes >= kHugePage ? kHugePage : kStorageAlignment;
    const std::size_t size = round_up(bytes + kStorageAlignment, alignment);
    check_room_for(size);
    data_ = allocate_aligned(size, alignment);
    if (!data_) fail_for_memory("not enough memory: this size needs {} MB", size >> 20);
    // A last huge page that is mostly empty would enlarge the packed weights of some networks by a third.
    prefer_huge_pages({data_.get(), std::min(size, bytes + kHugePage / 2)});
  }

  std::byte* data() const override { return data_.get(); }

 private:
  AlignedMemory data_{nullptr, nullptr};
};

struct HostCommandBuffer final : CommandBuffer {
  std::vector<Dispatch> dispatches;
};

void execute(std::span<const Dispatch> dispatches) {
  for (const Dispatch& dispatch : dispatches) static_cast<const HostKernel*>(dispatch.kernel)->run(dispatch);
}

void execute(const CommandBuffer& command_buffer) {
  execute(static_cast<const HostCommandBuffer&>(command_buffer).dispatches);
}

/// A queue whose flushed commands run on its worker thread. `finish` runs the unflushed ones on the caller's
/// thread, so a blocking frame pays for no thread switch.
class HostQueue final : public CommandQueue {
 public:
  explicit HostQueue(ThreadPool* pool) : pool_(pool) {}

  void write(Location to, std::span<const std::byte> from) override {
    pending_.emplace_back([=] { std::ranges::copy(from, to.address()); });
  }

  void read(std::span<std::byte> to, Location from) override {
    pending_.emplace_back([=] { std::copy_n(from.address(), to.size(), to.data()); });
  }

  void copy(Location to, Location from, std::size_t bytes) override {
    copy_rows(dense_rows(to), dense_rows(from), bytes, 1);
  }

  void copy_rows(PitchedMemory to, PitchedMemory from, std::size_t bytes, std::size_t count) override {
    pending_.emplace_back([=, pool = pool_] {
      // One core cannot saturate the memory bandwidth, and tiled inference copies whole feature maps.
      constexpr std::size_t kBytesPerTask = std::size_t{128} << 10;
      const std::size_t total = bytes * count;
      const auto copy_part = [&](std::size_t begin, std::size_t end) {
        while (begin < end) {
          const auto at = [&](const PitchedMemory& rows) {
            return static_cast<std::byte*>(rows.handle) + begin / bytes * std::max(rows.pitch, bytes) +
                   begin % bytes;
          };
          const std::size_t length = std::min(bytes - begin % bytes, end - begin);
          std::copy_n(at(from), length, at(to));
          begin += length;
        }
      };
      if (pool == nullptr || pool->size() == 1 || total < 2 * kBytesPerTask) return copy_part(0, total);
      pool->run(static_cast<std::int64_t>(divide_up(total, kBytesPerTask)),
                [&](std::int64_t task, int /*thread*/) {
                  copy_part(task * kBytesPerTask, std::min((task + 1) * kBytesPerTask, total));
                });
    });
  }

  void await(std::shared_ptr<const Event> event) override {
    pending_.emplace_back([awaited = std::move(event)] { awaited->wait_quietly(); });
  }

  void run(std::span<const Dispatch> dispatches) override {
    pending_.emplace_back([=] { execute(dispatches); });
  }

  std::unique_ptr<CommandBuffer> record(std::span<const Dispatch> dispatches) override {
    auto command_buffer = std::make_unique<HostCommandBuffer>();
    command_buffer->dispatches.assign(dispatches.begin(), dispatches.end());
    return command_buffer;
  }

  void run(const CommandBuffer& command_buffer) override {
    pending_.emplace_back([&command_buffer] { execute(command_buffer); });
  }

  void run(ParallelFor loop) override {
    pending_.emplace_back([pool = pool_, count = loop.count, body = std::move(loop.on_host)] {
      constexpr std::int64_t kTasksPerThread = 32;
      if (pool == nullptr) return body(0, count);
      const std::int64_t tasks = std::min(count, kTasksPerThread * pool->size());
      pool->run(tasks, [&](std::int64_t task, int /*thread*/) {
        body(count * task / tasks, count * (task + 1) / tasks);
      });
    });
  }

  void run(const BuiltinLaunch& launch) override {
    run(std::visit([&](const auto& kernel) { return make_host_parallel_for(launch.work_items, kernel); },
                   launch.kernel));
  }

  std::shared_ptr<Event> flush(std::shared_ptr<const void> in_use) override {
    return std::make_shared<HostEvent>(worker_.get().start(std::exchange(pending_, {}), std::move(in_use)));
  }

  void finish() override {
    worker_.get().drain();
    for (const HostCommand& command : std::exchange(pending_, {})) command();
  }

  std::vector<double> time(std::span<const CommandBuffer* const> command_buffers) override {
    finish();
    std::vector<double> milliseconds;
    milliseconds.reserve(command_buffers.size());
    for (const CommandBuffer* command_buffer : command_buffers) {
      const auto start = std::chrono::steady_clock::now();
      execute(*command_buffer);
      const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
      milliseconds.push_back(elapsed.count());
    }
    return milliseconds;
  }

 private:
  ThreadPool* pool_;
  std::vector<HostCommand> pending_;
  PerProcess<BatchWorker> worker_;
};

}  // namespace

bool HostEvent::is_ready() const {
  return future_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

bool HostEvent::done() const { return is_ready() || process_.is_inherited(); }

void HostEvent::wait() const {
  if (process_.is_inherited() && !is_ready())
    fail("this work was still running when the process forked, so only the parent has its result");
  future_.get();
}

Capabilities HostBackend::capabilities() const {
  return {.kind = kind_,
          .host_threads = pool() != nullptr ? pool()->size() : 1,
          .ample_arena_bytes = std::size_t{1} << 30};
}

std::unique_ptr<Buffer> HostBackend::allocate(std::size_t bytes) {
  return std::make_unique<HostBuffer>(bytes);
}

std::size_t HostBackend::available_memory() const { return impasto::available_memory(); }

void HostBackend::require_access(Memory memory) const {
  if (!PitchedMemory{memory}.has_addresses())
    fail("a GPU's arrays, images and OpenGL textures need that GPU, and not the device {}", name());
}

std::unique_ptr<CommandQueue> HostBackend::create_queue(std::optional<void*> native_stream) {
  if (native_stream) fail("the device {} has no streams; make the queue without one", name());
  return std::make_unique<HostQueue>(pool());
}

}  // namespace impasto
