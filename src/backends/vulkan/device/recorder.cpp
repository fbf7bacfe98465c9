#include "backends/vulkan/device/recorder.h"

#include <algorithm>
#include <cstring>

#include "backends/vulkan/device/divisor.h"
#include "base/arithmetic.h"

namespace impasto::vulkan {
namespace {

constexpr VkAccessFlags kAnyAccess = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;

bool any_overlap(std::span<const AddressRange> some, std::span<const AddressRange> others) {
  return std::ranges::any_of(some, [&](const AddressRange& one) {
    return std::ranges::any_of(others, [&](const AddressRange& other) { return one.overlaps(other); });
  });
}

}  // namespace

Recorder::Recorder(std::shared_ptr<Context> context, Use use)
    : context_(std::move(context)), vk_(*context_->device), use_(use) {
  vk_.require_usable();
  pool_ = vk_.create(
      vk_.vkCreateCommandPool, vk_.vkDestroyCommandPool,
      {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = vk_.queue_family()});
  if (use == Use::Once)
    fence_ = vk_.create(vk_.vkCreateFence, vk_.vkDestroyFence, {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO});
}

void Recorder::record_barrier(VkPipelineStageFlags from, VkPipelineStageFlags to,
                              VkAccessFlags visible_to) const {
  const VkAccessFlags writes =
      from == VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? VK_ACCESS_SHADER_WRITE_BIT : VK_ACCESS_MEMORY_WRITE_BIT;
  const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, writes, visible_to};
  vk_.vkCmdPipelineBarrier(open_, from, to, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void Recorder::open_segment() {
  if (used_buffers_ == command_buffers_.size()) {
    const VkCommandBufferAllocateInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
                                           pool_.get(), VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    VkCommandBuffer fresh = nullptr;
    check(vk_.vkAllocateCommandBuffers(vk_.handle(), &info, &fresh), "recording a frame");
    command_buffers_.push_back(fresh);
  }
  const VkCommandBufferUsageFlags usage = use_ == Use::Once ? VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
                                                            : VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT;
  const VkCommandBufferBeginInfo info{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr, usage};
  check(vk_.vkBeginCommandBuffer(command_buffers_[used_buffers_], &info), "recording a frame");
  open_ = command_buffers_[used_buffers_++];
  segments_.push_back({open_});
  record_barrier(VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, kAnyAccess);
}

VkCommandBuffer Recorder::commands() {
  if (open_ == nullptr) {
    open_segment();
  } else if (needs_barrier_) {
    record_barrier(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                   VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
  }
  needs_barrier_ = false;
  return open_;
}

void Recorder::order(std::span<const AddressRange> reads, std::span<const AddressRange> writes) {
  // Thousands of tile copies may not conflict, and comparing each with all would take quadratic time.
  constexpr std::size_t kMaxTracked = 256;
  if (needs_barrier_ || reads_.size() + writes_.size() > kMaxTracked || any_overlap(reads, writes_) ||
      any_overlap(writes, writes_) || any_overlap(writes, reads_)) {
    barrier();
    reads_.clear();
    writes_.clear();
  }
  reads_.insert(reads_.end(), reads.begin(), reads.end());
  writes_.insert(writes_.end(), writes.begin(), writes.end());
}

Recorder::Page& Recorder::parameter_page(std::size_t bytes) {
  constexpr std::size_t kFirstPageBytes = 2048;
  constexpr std::size_t kMaxDoublings = 7;
  for (Page& page : parameter_pages_) {
    if (page.used + bytes <= page.bytes) return page;
  }
  Page page{.bytes = kFirstPageBytes << std::min(parameter_pages_.size(), kMaxDoublings)};
  // The descriptor's range may start at any block, and must lie inside the buffer.
  page.memory =
      context_->allocator->allocate(MemoryKind::Parameters, page.bytes + Pipelines::kParameterBytes);
  const VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1};
  page.pool = vk_.create(vk_.vkCreateDescriptorPool, vk_.vkDestroyDescriptorPool,
                         {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                          .maxSets = 1,
                          .poolSizeCount = 1,
                          .pPoolSizes = &size});
  VkDescriptorSetLayout layout = pipelines().set_layout();
  const VkDescriptorSetAllocateInfo info{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                         page.pool.get(), 1, &layout};
  check(vk_.vkAllocateDescriptorSets(vk_.handle(), &info, &page.set), "recording a frame");
  const VkDescriptorBufferInfo range{page.memory->buffer, page.memory->offset, Pipelines::kParameterBytes};
  const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = page.set,
                                   .descriptorCount = 1,
                                   .descriptorType = size.type,
                                   .pBufferInfo = &range};
  vk_.vkUpdateDescriptorSets(vk_.handle(), 1, &write, 0, nullptr);
  return parameter_pages_.emplace_back(std::move(page));
}

void Recorder::bind_parameters(std::span<const std::byte> parameters) {
  const std::size_t bytes = round_up(parameters.size(), kStorageAlignment);
  Page& page = parameter_page(bytes);
  const auto offset = static_cast<std::uint32_t>(std::exchange(page.used, page.used + bytes));
  std::ranges::copy(parameters, page.memory->mapped + offset);
  vk_.vkCmdBindDescriptorSets(open_, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines().layout(), 0, 1, &page.set, 1,
                              &offset);
}

void Recorder::dispatch(VkPipeline pipeline, std::span<const std::byte> parameters,
                        shader::PushConstants constants, std::int64_t groups, double group_flops) {
  const Gpu& gpu = vk_.gpu();
  const double max_groups = std::clamp<double>(gpu.submission_flops / group_flops, 1,
                                               gpu.properties.limits.maxComputeWorkGroupCount[0]);
  // The parts are equal, since a small last one would leave most of the GPU idle.
  for (std::int64_t parts = divide_up(groups, static_cast<std::int64_t>(max_groups)); parts > 0; --parts) {
    const std::int64_t count = divide_up(groups, parts);
    const double flops = static_cast<double>(count) * group_flops;
    if (open_ != nullptr && segments_.back().flops + flops > gpu.submission_flops) close();
    vk_.vkCmdBindPipeline(commands(), VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    bind_parameters(parameters);
    vk_.vkCmdPushConstants(open_, pipelines().layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(constants),
                           &constants);
    vk_.vkCmdDispatch(open_, static_cast<std::uint32_t>(count), 1, 1);
    segments_.back().flops += flops;
    constants.first_group += static_cast<int>(count);
    groups -= count;
  }
}

void Recorder::copy(DeviceRows to, DeviceRows from, std::size_t bytes, std::size_t count) {
  constexpr std::size_t kMaxNarrowBytes = std::size_t{1} << 30;  // Items are counted in 32 bits.
  if (bytes * count == 0) return;
  if (to.pitch <= bytes && from.pitch <= bytes) bytes *= std::exchange(count, 1);
  const auto range_of = [&](const DeviceRows& rows) {
    return AddressRange{rows.address, rows.address + (count - 1) * std::max(rows.pitch, bytes) + bytes};
  };
  order({{range_of(from)}}, {{range_of(to)}});
  to.pitch = std::max(to.pitch, bytes);
  from.pitch = std::max(from.pitch, bytes);
  // Items as wide as the rows' alignment keep accesses coalesced, which matters most over the bus.
  const Address offsets = to.address | from.address | (count > 1 ? to.pitch | from.pitch : 0);
  const int item_bytes = offsets % 16 == 0 || bytes * count > kMaxNarrowBytes ? 16 : offsets % 4 == 0 ? 4 : 1;
  const auto row_items = static_cast<std::int64_t>(divide_up(bytes, item_bytes));
  const shader::CopyRows parameters{to.address,
                                    from.address,
                                    to.pitch,
                                    from.pitch,
                                    bytes,
                                    divisor(row_items),
                                    static_cast<int>(row_items * count),
                                    item_bytes};
  dispatch(pipelines().get({"copy_rows"}), std::as_bytes(std::span(&parameters, 1)), {},
           divide_up(parameters.items, shader::kDefaultThreads),
           shader::kDefaultThreads * item_bytes * kFlopsPerCopiedByte);
}

void Recorder::transfer_ownership(VkBuffer buffer, std::uint32_t from_family, std::uint32_t to_family) {
  const VkBufferMemoryBarrier barrier{VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
                                      nullptr,
                                      VK_ACCESS_MEMORY_WRITE_BIT,
                                      kAnyAccess,
                                      from_family,
                                      to_family,
                                      buffer,
                                      0,
                                      VK_WHOLE_SIZE};
  vk_.vkCmdPipelineBarrier(commands(), VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                           0, 0, nullptr, 1, &barrier, 0, nullptr);
}

void Recorder::acquire_if_exported(Address address) {
  VkBuffer buffer = context_->allocator->find_exported(address);
  if (buffer != nullptr && acquired_.insert(buffer).second)
    transfer_ownership(buffer, VK_QUEUE_FAMILY_EXTERNAL, vk_.queue_family());
}

void Recorder::append(const Recorder& other) {
  close();
  segments_.insert(segments_.end(), other.segments_.begin(), other.segments_.end());
  reads_.clear();
  writes_.clear();
}

BufferSlice Recorder::staging(std::size_t bytes) {
  constexpr std::size_t kMinPageBytes = std::size_t{256} << 10;
  bytes = round_up(bytes, kStorageAlignment);
  staged_bytes_ += bytes;
  auto page =
      std::ranges::find_if(staging_pages_, [&](const Page& each) { return each.used + bytes <= each.bytes; });
  if (page == staging_pages_.end()) {
    const std::size_t size = std::max(bytes, kMinPageBytes);
    page = staging_pages_.insert(page, {context_->allocator->allocate(MemoryKind::Host, size), size});
  }
  return *page->memory + std::exchange(page->used, page->used + bytes);
}

void Recorder::close() {
  if (open_ != nullptr) check(vk_.vkEndCommandBuffer(std::exchange(open_, nullptr)), "recording a frame");
}

void Recorder::submit(std::span<const ExternalSemaphore> waits, std::span<const ExternalSemaphore> signals) {
  for (VkBuffer buffer : std::exchange(acquired_, {}))
    transfer_ownership(buffer, vk_.queue_family(), VK_QUEUE_FAMILY_EXTERNAL);
  if (open_ == nullptr) open_segment();
  record_barrier(VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                 VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT,
                 kAnyAccess | VK_ACCESS_HOST_READ_BIT);
  close();
  std::vector<VkCommandBuffer> together;
  double flops = 0;
  for (const Segment& segment : segments_) {
    if (!together.empty() && flops + segment.flops > vk_.gpu().submission_flops) {
      vk_.submit(std::exchange(together, {}), std::exchange(waits, {}), {}, nullptr);
      flops = 0;
    }
    together.push_back(segment.commands);
    flops += segment.flops;
  }
  vk_.submit(together, waits, signals, fence_.get());
}

void Recorder::reset() {
  check(vk_.vkResetCommandPool(vk_.handle(), pool_.get(), 0), "recording a frame");
  used_buffers_ = 0;
  segments_.clear();
  reads_.clear();
  writes_.clear();
  acquired_.clear();
  // Staging memory goes once other memory is used in its place, as after a change of size.
  const auto is_unused = [](const Page& page) { return page.used == 0; };
  if (!std::ranges::all_of(staging_pages_, is_unused)) std::erase_if(staging_pages_, is_unused);
  if (std::exchange(staged_bytes_, 0) > kAmpleStagingBytes) staging_pages_.clear();
  for (Page& page : staging_pages_) page.used = 0;
  for (Page& page : parameter_pages_) page.used = 0;
}

}  // namespace impasto::vulkan
