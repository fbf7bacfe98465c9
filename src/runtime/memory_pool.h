#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <mutex>

namespace impasto {

/// A caching allocator, which keeps released memory for the next request of the same size, since allocating
/// or freeing GPU memory stalls the device. It is thread-safe, and its allocations may outlive it.
template <class Memory>
class MemoryPool {
 public:
  /// Returns a cached block of exactly `bytes`, or else calls `make()`, which returns a
  /// `std::unique_ptr<Memory>`.
  template <class Make>
  std::shared_ptr<Memory> take(std::size_t bytes, const Make& make) const {
    std::unique_ptr<Memory> memory = free_list_->find(bytes);
    if (!memory) memory = make();
    return {memory.release(), [free_list = free_list_, bytes](Memory* unused) {
              free_list->put({bytes, std::unique_ptr<Memory>(unused)});
            }};
  }

  void clear() const {
    const std::scoped_lock lock(free_list_->mutex);
    free_list_->blocks.clear();
  }

 private:
  static constexpr std::size_t kMaxBlocks = 64;
  static constexpr std::size_t kMaxBytes = std::size_t{1} << 30;

  struct Block {
    std::size_t bytes = 0;
    std::unique_ptr<Memory> memory;
  };

  struct FreeList {
    std::unique_ptr<Memory> find(std::size_t bytes) {
      const std::scoped_lock lock(mutex);
      const auto found = std::ranges::find(blocks, bytes, &Block::bytes);
      if (found == blocks.end()) return nullptr;
      std::unique_ptr<Memory> memory = std::move(found->memory);
      blocks.erase(found);
      return memory;
    }

    void put(Block block) {
      const std::scoped_lock lock(mutex);
      blocks.push_front(std::move(block));
      std::size_t count = 0;
      for (std::size_t bytes = 0;
           count < std::min(blocks.size(), kMaxBlocks) && (bytes += blocks[count].bytes) <= kMaxBytes;)
        ++count;
      blocks.resize(count);
    }

    std::mutex mutex;
    std::deque<Block> blocks;  ///< The cached blocks, most recently released first.
  };

  std::shared_ptr<FreeList> free_list_ = std::make_shared<FreeList>();
};

}  // namespace impasto
