#include "backends/vulkan/device/memory.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/out_of_memory.h"
#include "platform/memory.h"

namespace impasto::vulkan {
namespace {

constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
constexpr VkMemoryPropertyFlags kMappable =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr VkBufferUsageFlags kCommonUsage = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                                            VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                            VK_BUFFER_USAGE_TRANSFER_DST_BIT;
constexpr auto kOpaqueFd = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT;

bool is_on_device(MemoryKind kind) { return kind == MemoryKind::Device || kind == MemoryKind::Exported; }

/// Returns the properties that a kind of memory should have, the best first.
std::vector<VkMemoryPropertyFlags> wishes_for(MemoryKind kind) {
  if (is_on_device(kind)) return {kLocal};
  return {kMappable |
              (kind == MemoryKind::Host ? VkMemoryPropertyFlags{VK_MEMORY_PROPERTY_HOST_CACHED_BIT} : kLocal),
          kMappable};
}

std::size_t shared_block_bytes(MemoryKind kind) {
  if (kind == MemoryKind::Exported) return 0;
  return std::size_t{kind == MemoryKind::Device ? 32U : 4U} << 20;
}

/// Returns the first memory type among `allowed` that has these properties. Vulkan lists the plainer types
/// first.
std::optional<std::uint32_t> find_memory_type(const VkPhysicalDeviceMemoryProperties& properties,
                                              VkMemoryPropertyFlags wish, std::uint32_t allowed = ~0U) {
  for (std::uint32_t type = 0; type < properties.memoryTypeCount; ++type) {
    if ((allowed >> type & 1) != 0 && (properties.memoryTypes[type].propertyFlags & wish) == wish)
      return type;
  }
  return std::nullopt;
}

}  // namespace

class Allocator::BlockAllocation final : public Allocation {
 public:
  BlockAllocation(std::shared_ptr<Allocator> allocator, Blocks::iterator block, std::size_t start,
                  std::size_t bytes)
      : allocator_(std::move(allocator)), block_(block), bytes_(bytes) {
    static_cast<BufferSlice&>(*this) = block->start + start;
  }
  ~BlockAllocation() override {
    if (!allocator_->device_->is_inherited()) allocator_->release(block_, offset, bytes_);
  }

  const Block& block() const { return *block_; }

 private:
  std::shared_ptr<Allocator> allocator_;
  Blocks::iterator block_;
  std::size_t bytes_;
};

Allocator::Allocator(std::shared_ptr<LogicalDevice> device) : device_(std::move(device)) {
  VkPhysicalDeviceMemoryProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  device_->instance().vkGetPhysicalDeviceMemoryProperties2(device_->gpu().handle, &all);
  properties_ = all.memoryProperties;
}

Allocator::Block Allocator::make_block(MemoryKind kind, std::size_t bytes) const {
  const LogicalDevice& vk = *device_;
  if (bytes > vk.gpu().max_buffer_bytes)
    fail_for_memory("not enough GPU memory in one piece: this size needs {} MB, and the limit is {} MB",
                    bytes >> 20, vk.gpu().max_buffer_bytes >> 20);
  Block block{kind, bytes};
  const VkBufferUsageFlags purpose = kind == MemoryKind::Parameters ? VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
                                                                    : VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
  const bool is_exported = kind == MemoryKind::Exported;
  const VkExternalMemoryBufferCreateInfo external{VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
                                                  nullptr, kOpaqueFd};
  const VkExportMemoryAllocateInfo exported{VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, nullptr,
                                            kOpaqueFd};
  block.buffer = vk.create(vk.vkCreateBuffer, vk.vkDestroyBuffer,
                           {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                            .pNext = is_exported ? &external : nullptr,
                            .size = bytes,
                            .usage = purpose | kCommonUsage});
  VkMemoryRequirements needs{};
  vk.vkGetBufferMemoryRequirements(vk.handle(), block.buffer.get(), &needs);
  block.memory_bytes = needs.size;
  for (const VkMemoryPropertyFlags wish : wishes_for(kind)) {
    const std::optional<std::uint32_t> type = find_memory_type(properties_, wish, needs.memoryTypeBits);
    if (!type || block.memory) continue;
    const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                          .pNext = is_exported ? &exported : nullptr,
                                          .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo info{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, *type};
    VkDeviceMemory memory = nullptr;
    if (vk.vkAllocateMemory(vk.handle(), &info, nullptr, &memory) == VK_SUCCESS)
      block.memory = vk.own(memory, vk.vkFreeMemory);
  }
  if (!block.memory)
    fail_for_memory("not enough {}: this size needs {} MB more",
                    is_on_device(kind) ? "GPU memory" : "memory that the GPU can reach",
                    divide_up(bytes, 1 << 20));
  check(vk.vkBindBufferMemory(vk.handle(), block.buffer.get(), block.memory.get(), 0), "allocating");

  const VkBufferDeviceAddressInfo of_buffer{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr,
                                            block.buffer.get()};
  void* mapped = nullptr;
  if (!is_on_device(kind))
    check(vk.vkMapMemory(vk.handle(), block.memory.get(), 0, VK_WHOLE_SIZE, 0, &mapped), "mapping memory");
  block.start = {block.buffer.get(), 0, vk.vkGetBufferDeviceAddress(vk.handle(), &of_buffer),
                 static_cast<std::byte*>(mapped)};
  return block;
}

std::unique_ptr<Allocation> Allocator::allocate(MemoryKind kind, std::size_t bytes) {
  device_->require_usable();
  bytes = round_up(bytes + kStorageAlignment, kStorageAlignment);
  const std::scoped_lock lock(mutex_);
  for (auto block = blocks_.begin(); block != blocks_.end(); ++block) {
    if (block->kind != kind) continue;
    const auto gap =
        std::ranges::find_if(block->gaps, [&](const auto& each) { return each.second >= bytes; });
    if (gap == block->gaps.end()) continue;
    const auto [offset, size] = *gap;
    block->gaps.erase(gap);
    if (size > bytes) block->gaps[offset + bytes] = size - bytes;
    return std::make_unique<BlockAllocation>(shared_from_this(), block, offset, bytes);
  }
  const bool is_shared = bytes <= shared_block_bytes(kind) / 4;
  Block& block = blocks_.emplace_back(make_block(kind, is_shared ? shared_block_bytes(kind) : bytes));
  block.is_shared = is_shared;
  if (is_shared) block.gaps[bytes] = block.bytes - bytes;
  return std::make_unique<BlockAllocation>(shared_from_this(), std::prev(blocks_.end()), 0, bytes);
}

void Allocator::release(Blocks::iterator block, std::size_t offset, std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  auto gap = block->gaps.emplace(offset, bytes).first;
  const auto join_next = [&](auto first) {
    const auto next = std::next(first);
    if (next == block->gaps.end() || first->first + first->second != next->first) return;
    first->second += next->second;
    block->gaps.erase(next);
  };
  join_next(gap);
  if (gap != block->gaps.begin()) join_next(std::prev(gap));
  if (block->gaps.begin()->second < block->bytes) return;
  // The last shared block of a kind stays, so that a small allocation in each frame does not reach the
  // driver.
  const auto is_alike = [&](const Block& other) { return other.kind == block->kind && other.is_shared; };
  if (!block->is_shared || std::ranges::count_if(blocks_, is_alike) > 1) blocks_.erase(block);
}

std::size_t Allocator::available_bytes() const {
  const Gpu& gpu = device_->gpu();
  const std::uint32_t heap =
      properties_.memoryTypes[find_memory_type(properties_, kLocal).value_or(0)].heapIndex;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  if (gpu.has_memory_budget) {
    VkPhysicalDeviceMemoryProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget};
    device_->instance().vkGetPhysicalDeviceMemoryProperties2(gpu.handle, &all);
  } else {
    budget.heapBudget[heap] = properties_.memoryHeaps[heap].size;
    const std::scoped_lock lock(mutex_);
    for (const Block& block : blocks_) budget.heapUsage[heap] += is_on_device(block.kind) ? block.bytes : 0;
  }
  const std::size_t free =
      budget.heapBudget[heap] - std::min(budget.heapBudget[heap], budget.heapUsage[heap]);
  // A software device takes its memory from the process, within that one's limits.
  return gpu.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ? std::min(free, available_memory()) : free;
}

std::optional<BufferSlice> Allocator::find_mapped(const void* pointer) const {
  const std::scoped_lock lock(mutex_);
  for (const Block& block : blocks_) {
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(block.start.mapped);
    if (block.kind == MemoryKind::Host && offset < block.bytes) return block.start + offset;
  }
  return std::nullopt;
}

std::optional<BufferSlice> Allocator::find(Address address) const {
  const std::scoped_lock lock(mutex_);
  for (const Block& block : blocks_) {
    if (address - block.start.address < block.bytes) return block.start + (address - block.start.address);
  }
  return std::nullopt;
}

bool Allocator::can_export() const {
  if (!device_->gpu().features.has_memory_fd_extension) return false;
  const VkPhysicalDeviceExternalBufferInfo buffer{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
      .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | kCommonUsage,
      .handleType = kOpaqueFd};
  VkExternalBufferProperties offered{VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};
  device_->instance().vkGetPhysicalDeviceExternalBufferProperties(device_->gpu().handle, &buffer, &offered);
  const VkExternalMemoryFeatureFlags features = offered.externalMemoryProperties.externalMemoryFeatures;
  return (features & VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT) != 0 &&
         (features & VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT) == 0;
}

std::pair<int, std::size_t> Allocator::export_fd(const Allocation& allocation) const {
  const Block& block = static_cast<const BlockAllocation&>(allocation).block();
  const auto get_fd = reinterpret_cast<PFN_vkGetMemoryFdKHR>(
      device_->instance().vkGetDeviceProcAddr(device_->handle(), "vkGetMemoryFdKHR"));
  const VkMemoryGetFdInfoKHR info{VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR, nullptr, block.memory.get(),
                                  kOpaqueFd};
  int fd = -1;
  check(get_fd(device_->handle(), &info, &fd), "exporting memory");
  return {fd, block.memory_bytes};
}

VkBuffer Allocator::find_exported(Address address) const {
  const std::scoped_lock lock(mutex_);
  for (const Block& block : blocks_) {
    if (block.kind == MemoryKind::Exported && address - block.start.address < block.bytes)
      return block.buffer.get();
  }
  return nullptr;
}

}  // namespace impasto::vulkan
