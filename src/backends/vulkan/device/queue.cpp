// Commands are recorded as they are given, and a flush closes them into a batch. All batches of a device go
// to one `VkQueue`, so one that is submitted later runs later. A batch is submitted at once, unless it
// depends on something that is not yet in that queue. A worker thread then submits it, and in any case waits
// for it and finishes its reads.
#include "backends/vulkan/device/queue.h"

#include <algorithm>

#include "backends/batch_worker.h"
#include "backends/host_backend.h"
#include "backends/vulkan/kernels/builtins.h"
#include "backends/vulkan/kernels/shader_kernel.h"
#include "base/fail.h"

namespace impasto::vulkan {
namespace {

Address address_of(const void* device_pointer) { return reinterpret_cast<Address>(device_pointer); }

/// A copy between staging memory and host memory that shaders cannot reach.
struct HostCopy {
  void run() const {
    for (std::size_t row = 0; row < count; ++row)
      std::copy_n(from + row * from_pitch, bytes, to + row * to_pitch);
  }
  AddressRange source() const {
    return {address_of(from), address_of(from) + (count - 1) * from_pitch + bytes};
  }
  AddressRange target() const { return {address_of(to), address_of(to) + (count - 1) * to_pitch + bytes}; }

  std::byte* to;
  std::size_t to_pitch;
  const std::byte* from;
  std::size_t from_pitch;
  std::size_t bytes;
  std::size_t count;
};

struct Batch {
  std::unique_ptr<Recorder> recorder;
  std::vector<std::shared_ptr<const Event>> awaited;
  std::vector<ExternalSemaphore> waits;
  std::vector<ExternalSemaphore> signals;
  std::vector<HostCopy> uploads;    ///< These run just before the submission.
  std::vector<HostCopy> downloads;  ///< These run once the device is done.
  std::atomic<bool> is_submitted = false;
};

class BatchEvent final : public Event {
 public:
  BatchEvent(std::shared_future<void> end, std::shared_ptr<const Batch> batch, const Context& context,
             bool writes_host)
      : end_(std::move(end)), batch_(std::move(batch)), context_(&context), writes_host_(writes_host) {}

  bool done() const override { return end_.done(); }
  void wait() const override { end_.wait(); }

  bool is_in_queue_of(const Context& context) const { return &context == context_ && batch_->is_submitted; }
  /// Whether this batch, or one that it follows, has yet to copy to host memory that a later upload might
  /// read.
  bool writes_host() const { return writes_host_ && !done(); }

 private:
  HostEvent end_;
  std::shared_ptr<const Batch> batch_;
  const Context* context_;
  bool writes_host_;
};

bool may_write_host(const std::shared_ptr<const Event>& event) {
  const auto* own = dynamic_cast<const BatchEvent*>(event.get());
  return own != nullptr ? own->writes_host() : !event->done();
}

void record_dispatches(Recorder& recorder, std::span<const Dispatch> dispatches) {
  const auto ranges_of = [](std::span<const BufferRange> ranges) {
    std::vector<AddressRange> all;
    for (const auto& [start, bytes] : ranges)
      all.push_back({address_of(start.address()), address_of(start.address()) + bytes});
    return all;
  };
  // The overflow flag is in no range, so copies are kept apart from the whole list.
  recorder.barrier();
  for (const Dispatch& dispatch : dispatches) {
    if (dispatch.range.begin == dispatch.range.end) continue;
    recorder.order(ranges_of(dispatch.reads), dispatch.writes.empty()
                                                  ? std::vector{AddressRange{0, ~Address{0}}}
                                                  : ranges_of(dispatch.writes));
    static_cast<const ShaderKernel&>(*dispatch.kernel).record(dispatch, recorder);
  }
  recorder.barrier();
}

class VulkanQueue final : public CommandQueue {
 public:
  VulkanQueue(std::shared_ptr<Context> context, std::shared_ptr<Uploader> uploader)
      : context_(std::move(context)), uploader_(std::move(uploader)) {}

  void write(Location to, std::span<const std::byte> from) override {
    copy_rows(dense_rows(to), {Memory::Host, const_cast<std::byte*>(from.data())}, from.size(), 1);
  }
  void read(std::span<std::byte> to, Location from) override {
    copy_rows({Memory::Host, to.data()}, dense_rows(from), to.size(), 1);
  }
  void copy(Location to, Location from, std::size_t bytes) override {
    copy_rows(dense_rows(to), dense_rows(from), bytes, 1);
  }

  void copy_rows(PitchedMemory to, PitchedMemory from, std::size_t bytes, std::size_t count) override {
    if (bytes * count == 0) return;
    const DeviceRows source =
        from.has_addresses() ? reach(from, bytes, count, /*is_written=*/false) : DeviceRows{};
    const DeviceRows target =
        to.has_addresses() ? reach(to, bytes, count, /*is_written=*/true) : DeviceRows{};
    for (const Address address : {source.address, target.address}) recorder().acquire_if_exported(address);
    if (!from.has_addresses())
      return copy_image(from, target, bytes, count, VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL);
    if (!to.has_addresses())
      return copy_image(to, source, bytes, count, VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL);
    recorder().copy(target, source, bytes, count);
  }

  void await(std::shared_ptr<const Event> event) override {
    if (!event->done()) batch().awaited.push_back(std::move(event));
  }
  void await_semaphore(ExternalSemaphore semaphore) override { batch().waits.push_back(checked(semaphore)); }
  void signal_semaphore(ExternalSemaphore semaphore) override {
    if (!batch().downloads.empty()) flush(nullptr);  // The signal must follow the copies on the host too.
    batch().signals.push_back(checked(semaphore));
  }

  void run(std::span<const Dispatch> dispatches) override { record_dispatches(recorder(), dispatches); }

  std::unique_ptr<CommandBuffer> record(std::span<const Dispatch> dispatches) override {
    auto recorded = std::make_unique<Recorder>(context_, Recorder::Use::Repeatedly);
    record_dispatches(*recorded, dispatches);
    recorded->close();
    return recorded;
  }

  void run(const CommandBuffer& command_buffer) override {
    recorder().append(static_cast<const Recorder&>(command_buffer));
  }
  void run(const BuiltinLaunch& launch) override { record_builtin(launch, recorder()); }
  void run(ParallelFor /*loop*/) override { fail("Vulkan runs no loops that are written in C++"); }

  std::shared_ptr<Event> flush(std::shared_ptr<const void> in_use) override {
    if (last_) await(last_);
    batch();
    const std::shared_ptr<Batch> closed = std::move(open_);
    const bool writes_host =
        !closed->downloads.empty() || std::ranges::any_of(closed->awaited, may_write_host);
    const auto is_no_obstacle = [&](const auto& event) { return can_follow(*closed, *event); };
    // An application may wait for a semaphore only once its signal is submitted, so that cannot be left to
    // the worker.
    for (const std::shared_ptr<const Event>& event : closed->awaited) {
      if (!closed->signals.empty() && !is_no_obstacle(event)) event->wait_quietly();
    }
    if (std::ranges::all_of(closed->awaited, is_no_obstacle)) submit(*closed);
    const std::shared_future<void> end =
        worker_.get().start({[this, closed] { complete(*closed); }}, std::move(in_use));
    return last_ = std::make_shared<BatchEvent>(end, closed, *context_, writes_host);
  }

  void finish() override {
    const std::shared_ptr<Batch> closed = std::move(open_);
    worker_.get().drain();
    if (closed) complete(*closed);
    context_->device->require_usable();
  }

  std::vector<double> time(std::span<const CommandBuffer* const> command_buffers) override {
    const LogicalDevice& vk = *context_->device;
    const auto count = static_cast<std::uint32_t>(command_buffers.size() + 1);
    const Owned<VkQueryPool> pool = vk.create(vk.vkCreateQueryPool, vk.vkDestroyQueryPool,
                                              {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                               .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                               .queryCount = count});
    vk.vkCmdResetQueryPool(recorder().commands(), pool.get(), 0, count);
    for (std::uint32_t index = 0; index < count; ++index) {
      if (index > 0) run(*command_buffers[index - 1]);
      vk.vkCmdWriteTimestamp(recorder().commands(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool.get(), index);
    }
    finish();
    std::vector<std::uint64_t> ticks(count);
    check(vk.vkGetQueryPoolResults(vk.handle(), pool.get(), 0, count, std::span(ticks).size_bytes(),
                                   ticks.data(), sizeof(ticks[0]),
                                   VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
          "timing");
    // A counter has at least 36 bits, and may wrap.
    constexpr std::uint64_t kValidBits = (std::uint64_t{1} << 36) - 1;
    std::vector<double> milliseconds;
    for (std::uint32_t index = 1; index < count; ++index)
      milliseconds.push_back(static_cast<double>((ticks[index] - ticks[index - 1]) & kValidBits) *
                             vk.gpu().properties.limits.timestampPeriod / 1e6);
    return milliseconds;
  }

 private:
  static ExternalSemaphore checked(ExternalSemaphore semaphore) {
    if (semaphore.handle == 0) fail("the semaphore is null");
    return semaphore;
  }

  Batch& batch() {
    context_->device->require_usable();
    if (open_) return *open_;
    auto fresh = std::make_shared<Batch>();
    if (const std::scoped_lock lock(spare_mutex_); !spare_recorders_.empty()) {
      fresh->recorder = std::move(spare_recorders_.back());
      spare_recorders_.pop_back();
    }
    if (!fresh->recorder) fresh->recorder = std::make_unique<Recorder>(context_, Recorder::Use::Once);
    return *(open_ = std::move(fresh));
  }

  Recorder& recorder() { return *batch().recorder; }

  /// Returns the device's address of some rows. Host memory that is not from `host_tensor` goes through
  /// staging memory.
  DeviceRows reach(const PitchedMemory& rows, std::size_t bytes, std::size_t count, bool is_written) {
    if (rows.memory == Memory::Device) return {address_of(rows.handle), rows.pitch};
    if (const std::optional<BufferSlice> mapped = context_->allocator->find_mapped(rows.handle))
      return {mapped->address, rows.pitch};
    auto* host = static_cast<std::byte*>(rows.handle);
    const std::size_t pitch = std::max(rows.pitch, bytes);
    // A frame in tiles would otherwise stage all of its pixels at once. At most two such batches are under
    // way.
    if (recorder().staged_bytes() > Recorder::kAmpleStagingBytes) {
      if (last_) last_->wait_quietly();
      flush(nullptr);
    }
    if (is_written) {
      const BufferSlice staging = recorder().staging(bytes * count);
      batch().downloads.push_back({host, pitch, staging.mapped, bytes, bytes, count});
      return {staging.address};
    }
    HostCopy upload{nullptr, bytes, host, pitch, bytes, count};
    if (std::ranges::any_of(batch().downloads, [&](const HostCopy& earlier) {
          return earlier.target().overlaps(upload.source());
        }))
      flush(nullptr);
    const BufferSlice staging = recorder().staging(bytes * count);
    upload.to = staging.mapped;
    batch().uploads.push_back(upload);
    return {staging.address};
  }

  /// Copies between an application's image and rows of our own memory. `transfer` is the layout that the copy
  /// needs.
  void copy_image(const PitchedMemory& texture, DeviceRows rows, std::size_t bytes, std::size_t count,
                  VkImageLayout transfer) {
    const auto& image = *static_cast<const VulkanImage*>(texture.handle);
    const auto layout = static_cast<VkImageLayout>(image.layout);
    if (image.image == 0 || layout == VK_IMAGE_LAYOUT_UNDEFINED || layout == VK_IMAGE_LAYOUT_PREINITIALIZED)
      fail("a Vulkan image needs a handle, and a layout that it can return to");
    if (image.height != count || image.width == 0 || bytes % image.width != 0 ||
        !std::has_single_bit(bytes / image.width))
      fail("a Vulkan image of {}x{} does not hold {} rows of {} bytes, in texels of 1, 2 or 4 channels",
           image.width, image.height, count, bytes);
    const std::optional<BufferSlice> slice = context_->allocator->find(rows.address);
    if (!slice) fail("a Vulkan image can be copied only to and from Impasto's own memory");

    const LogicalDevice& vk = *context_->device;
    VkCommandBuffer commands = recorder().commands();
    auto* const handle = reinterpret_cast<VkImage>(image.image);
    const auto layer = static_cast<std::uint32_t>(texture.slice);
    const auto change_layout = [&](VkImageLayout from, VkImageLayout to) {
      constexpr VkAccessFlags kAccesses = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;
      const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_MEMORY_WRITE_BIT,
                                   kAccesses};
      const VkImageMemoryBarrier change{VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                        nullptr,
                                        VK_ACCESS_MEMORY_WRITE_BIT,
                                        kAccesses,
                                        from,
                                        to,
                                        VK_QUEUE_FAMILY_IGNORED,
                                        VK_QUEUE_FAMILY_IGNORED,
                                        handle,
                                        {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, layer, 1}};
      vk.vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                              VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 1, &memory, 0, nullptr, 1, &change);
    };
    const VkBufferImageCopy region{
        .bufferOffset = slice->offset,
        .bufferRowLength = static_cast<std::uint32_t>(rows.pitch / (bytes / image.width)),
        .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, layer, 1},
        .imageExtent = {image.width, image.height, 1}};
    change_layout(layout, transfer);
    if (transfer == VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL) {
      vk.vkCmdCopyImageToBuffer(commands, handle, transfer, slice->buffer, 1, &region);
    } else {
      vk.vkCmdCopyBufferToImage(commands, slice->buffer, handle, transfer, 1, &region);
    }
    change_layout(transfer, layout);
  }

  /// Returns whether a batch can be submitted now, although it must run after the event.
  bool can_follow(const Batch& batch, const Event& event) const {
    const auto* own = dynamic_cast<const BatchEvent*>(&event);
    const bool needs_host_writes = !batch.uploads.empty() || !batch.signals.empty();
    return event.done() ||
           (own != nullptr && own->is_in_queue_of(*context_) && !(needs_host_writes && own->writes_host()));
  }

  void submit(Batch& batch) {
    uploader_->flush();
    for (const HostCopy& upload : batch.uploads) upload.run();
    batch.recorder->submit(batch.waits, batch.signals);
    batch.is_submitted = true;
  }

  void complete(Batch& batch) {
    constexpr std::size_t kMaxSpareRecorders = 4;
    // The batch's event outlives it, and must not keep its memory or a chain of earlier events alive.
    for (const std::shared_ptr<const Event>& event : std::exchange(batch.awaited, {})) event->wait_quietly();
    if (!batch.is_submitted) submit(batch);
    std::unique_ptr<Recorder> recorder = std::move(batch.recorder);
    recorder->wait();
    for (const HostCopy& download : batch.downloads) download.run();
    recorder->reset();
    const std::scoped_lock lock(spare_mutex_);
    if (spare_recorders_.size() < kMaxSpareRecorders) spare_recorders_.push_back(std::move(recorder));
  }

  std::shared_ptr<Context> context_;
  std::shared_ptr<Uploader> uploader_;
  std::shared_ptr<Batch> open_;
  std::shared_ptr<BatchEvent> last_;
  std::mutex spare_mutex_;
  std::vector<std::unique_ptr<Recorder>> spare_recorders_;
  PerProcess<BatchWorker> worker_;  // The worker comes last, so that it ends before the members that it uses.
};

}  // namespace

std::unique_ptr<CommandQueue> make_queue(std::shared_ptr<Context> context,
                                         std::shared_ptr<Uploader> uploader) {
  return std::make_unique<VulkanQueue>(std::move(context), std::move(uploader));
}

}  // namespace impasto::vulkan
