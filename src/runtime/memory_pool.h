#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <mutex>

namespace impasto {

/// Keeps memory that is no longer used for the next request of its size, since getting and freeing a GPU's
/// stalls all its work. Any thread may use it, and what it gives may outlive it.
template <class Memory>
class MemoryPool {
 public:
  /// `make()` gives a `std::unique_ptr<Memory>`.
  template <class Make>
  std::shared_ptr<Memory> take(std::size_t bytes, const Make& make) const {
    std::unique_ptr<Memory> memory = store_->find(bytes);
    if (!memory) memory = make();
    return {memory.release(), [store = store_, bytes](Memory* unused) {
              store->keep({bytes, std::unique_ptr<Memory>(unused)});
            }};
  }

  void clear() const {
    const std::scoped_lock lock(store_->mutex);
    store_->spares.clear();
  }

 private:
  static constexpr std::size_t kMaxSpares = 64;
  static constexpr std::size_t kMaxBytes = std::size_t{1} << 30;

  struct Spare {
    std::size_t bytes = 0;
    std::unique_ptr<Memory> memory;
  };

  struct Store {
    std::unique_ptr<Memory> find(std::size_t bytes) {
      const std::scoped_lock lock(mutex);
      const auto found = std::ranges::find(spares, bytes, &Spare::bytes);
      if (found == spares.end()) return nullptr;
      std::unique_ptr<Memory> memory = std::move(found->memory);
      spares.erase(found);
      return memory;
    }

    void keep(Spare spare) {
      const std::scoped_lock lock(mutex);
      spares.push_front(std::move(spare));
      std::size_t count = 0;
      for (std::size_t bytes = 0;
           count < std::min(spares.size(), kMaxSpares) && (bytes += spares[count].bytes) <= kMaxBytes;)
        ++count;
      spares.resize(count);
    }

    std::mutex mutex;
    std::deque<Spare> spares;  ///< The newest first.
  };

  std::shared_ptr<Store> store_ = std::make_shared<Store>();
};

}  // namespace impasto
