#pragma once

#include <set>

#include "backends/vulkan/device/context.h"

namespace impasto::vulkan {

/// The device addresses in `[begin, end)`.
struct AddressRange {
  Address begin = 0;
  Address end = 0;

  bool overlaps(const AddressRange& other) const { return begin < other.end && other.begin < end; }
};

/// Rows of bytes at a device address.
struct DeviceRows {
  Address address = 0;
  std::size_t pitch = 0;
};

/// Records commands with their parameters and barriers, and submits them. Use it from one thread at a time.
///
/// The commands are cut into segments of bounded work, each a `VkCommandBuffer`, so that no submission nears
/// a driver's timeout. A segment starts with a barrier, and so follows all that the device's queue was given
/// before.
class Recorder final : public CommandBuffer {
 public:
  enum class Use : std::uint8_t { Once, Repeatedly };

  /// A recorder that has staged more than this frees that memory when it is reset.
  static constexpr std::size_t kAmpleStagingBytes = std::size_t{256} << 20;
  /// A copy over the bus takes as long as this much arithmetic.
  static constexpr double kFlopsPerCopiedByte = 64;

  Recorder(std::shared_ptr<Context> context, Use use);

  Pipelines& pipelines() const { return context_->pipelines; }

  /// Adds a barrier if the next commands, with these accesses, conflict with any since the last barrier.
  void order(std::span<const AddressRange> reads, std::span<const AddressRange> writes);
  /// Makes the next commands follow all earlier ones. Calling it twice adds one barrier.
  void barrier() { needs_barrier_ = true; }

  /// Runs `groups` workgroups from `constants.first_group` on. `group_flops` estimates the work of each.
  void dispatch(VkPipeline pipeline, std::span<const std::byte> parameters, shader::PushConstants constants,
                std::int64_t groups, double group_flops);
  void copy(DeviceRows to, DeviceRows from, std::size_t bytes, std::size_t count);
  /// Takes over the buffer at this address until the submission ends, if another API shares it.
  void acquire_if_exported(Address address);
  /// Adds the segments of a closed recorder, which must live until they have run.
  void append(const Recorder& other);
  /// Returns the open command buffer, after any barrier that is due.
  VkCommandBuffer commands();

  /// Returns host memory that shaders can reach, which lives until `reset`.
  BufferSlice staging(std::size_t bytes);
  std::size_t staged_bytes() const { return staged_bytes_; }

  void close();
  /// Closes the recorder and submits it. Its writes become visible to the host and to all later commands.
  void submit(std::span<const ExternalSemaphore> waits = {}, std::span<const ExternalSemaphore> signals = {});
  void wait() const { context_->device->wait(fence_.get()); }
  /// Forgets the commands, which must have run, and keeps the memory that they used for the next.
  void reset();

 private:
  struct Segment {
    VkCommandBuffer commands = nullptr;
    double flops = 0;
  };

  /// Memory that is handed out from its start on. A page of parameters has a descriptor set.
  struct Page {
    std::unique_ptr<Allocation> memory;
    std::size_t bytes = 0;
    std::size_t used = 0;
    Owned<VkDescriptorPool> pool;
    VkDescriptorSet set = nullptr;
  };

  void open_segment();
  Page& parameter_page(std::size_t bytes);
  void bind_parameters(std::span<const std::byte> parameters);
  void transfer_ownership(VkBuffer buffer, std::uint32_t from_family, std::uint32_t to_family);
  void record_barrier(VkPipelineStageFlags from, VkPipelineStageFlags to, VkAccessFlags visible_to) const;

  std::shared_ptr<Context> context_;
  LogicalDevice& vk_;
  Use use_;
  Owned<VkCommandPool> pool_;
  Owned<VkFence> fence_;
  std::vector<VkCommandBuffer>
      command_buffers_;  ///< All that the pool has given. The first `used_buffers_` are in use.
  std::size_t used_buffers_ = 0;
  std::vector<Segment> segments_;
  VkCommandBuffer open_ = nullptr;
  std::vector<Page> parameter_pages_;
  std::vector<Page> staging_pages_;
  std::size_t staged_bytes_ = 0;

  bool needs_barrier_ = false;
  std::vector<AddressRange> reads_;  ///< The reads since the last barrier.
  std::vector<AddressRange> writes_;
  std::set<VkBuffer> acquired_;
};

}  // namespace impasto::vulkan
