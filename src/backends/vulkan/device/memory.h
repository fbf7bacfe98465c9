#pragma once

#include <list>
#include <map>

#include "backends/vulkan/device/logical_device.h"

namespace impasto::vulkan {

using Address = VkDeviceAddress;

enum class MemoryKind : std::uint8_t {
  Device,
  Exported,    ///< The device's memory, in a block of its own that another API may import.
  Host,        ///< The host's memory, which shaders reach over the bus.
  Parameters,  ///< The host writes it, and it lies on the device if the device allows that.
};

/// A part of a `VkBuffer`.
struct BufferSlice {
  VkBuffer buffer = nullptr;
  std::size_t offset = 0;
  Address address = 0;
  std::byte* mapped = nullptr;  ///< The host's address, which is null for the device's memory.

  BufferSlice operator+(std::size_t bytes) const {
    return {buffer, offset + bytes, address + bytes, mapped != nullptr ? mapped + bytes : nullptr};
  }
};

class Allocation : public Buffer, public BufferSlice {
 public:
  std::byte* data() const final { return reinterpret_cast<std::byte*>(address); }
};

/// Cuts small allocations from shared blocks, since drivers allow as few as 4,096 blocks, and each takes long
/// to make. It is thread-safe, and its allocations keep it alive.
class Allocator : public std::enable_shared_from_this<Allocator> {
 public:
  explicit Allocator(std::shared_ptr<LogicalDevice> device);

  std::unique_ptr<Allocation> allocate(MemoryKind kind, std::size_t bytes);
  /// Returns the device memory that is still free, as far as the driver tells.
  std::size_t available_bytes() const;

  /// These two find the memory of ours that holds a host's or a device's address.
  std::optional<BufferSlice> find_mapped(const void* pointer) const;
  std::optional<BufferSlice> find(Address address) const;

  bool can_export() const;
  /// Returns a new file descriptor of an exported allocation's block, and the block's size in bytes.
  std::pair<int, std::size_t> export_fd(const Allocation& allocation) const;
  /// Returns the exported buffer that holds an address, or null.
  VkBuffer find_exported(Address address) const;

 private:
  struct Block {
    MemoryKind kind = MemoryKind::Device;
    std::size_t bytes = 0;
    std::size_t memory_bytes = 0;  ///< The driver may need more than the buffer's `bytes`.
    bool is_shared = false;
    Owned<VkDeviceMemory> memory;
    Owned<VkBuffer> buffer;
    BufferSlice start;
    std::map<std::size_t, std::size_t> gaps;  ///< The offset and the size of each free range.
  };
  class BlockAllocation;
  using Blocks = std::list<Block>;

  Block make_block(MemoryKind kind, std::size_t bytes) const;
  void release(Blocks::iterator block, std::size_t offset, std::size_t bytes);

  std::shared_ptr<LogicalDevice> device_;
  VkPhysicalDeviceMemoryProperties properties_{};
  mutable std::mutex mutex_;
  Blocks blocks_;
};

}  // namespace impasto::vulkan
