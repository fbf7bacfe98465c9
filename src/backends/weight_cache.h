#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "graph/conv_weights.h"

namespace impasto {

/// Shares packed weights among the plans and sessions of a model. An entry lives while a kernel holds it.
class WeightCache {
 public:
  WeightCache() = default;
  /// A dry cache is for plans that never run, so a back end may leave their packed weights unwritten.
  explicit WeightCache(bool is_dry) : is_dry_(is_dry) {}

  bool is_dry() const { return is_dry_; }

  /// Returns the cached result of `pack()`, and calls it on a miss. `packing` must identify the device and
  /// everything else but the filter that determines the result, including its type.
  template <class Pack>
  auto get(const ConvWeights& filter, const std::string& packing, const Pack& pack) {
    using Packed = decltype(pack());
    // The filter keeps its source tensor alive, so no other tensor can take the address in its key.
    struct Entry {
      explicit Entry(ConvWeights its_filter) : filter(std::move(its_filter)) {}

      ConvWeights filter;
      std::mutex mutex;  ///< Each entry has its own lock, so other filters can be packed concurrently.
      std::optional<Packed> packed;
    };

    const std::shared_ptr<Entry> entry =
        find_or_add(packing + '\0' + filter.key(), std::make_shared<Entry>(filter));
    const std::scoped_lock lock(entry->mutex);
    if (!entry->packed) entry->packed.emplace(pack());
    return std::shared_ptr<const Packed>(entry, &*entry->packed);
  }

 private:
  template <class Entry>
  std::shared_ptr<Entry> find_or_add(const std::string& key, std::shared_ptr<Entry> fresh) {
    const std::scoped_lock lock(mutex_);
    if (const std::shared_ptr<void> known = entries_[key].lock())
      return std::static_pointer_cast<Entry>(known);
    if (entries_.size() >= next_sweep_) {
      std::erase_if(entries_, [](const auto& item) { return item.second.expired(); });
      next_sweep_ = 2 * entries_.size();
    }
    entries_[key] = fresh;
    return fresh;
  }

  bool is_dry_ = false;
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<void>> entries_;
  /// The map size at which expired entries are next erased. It doubles, so sweeps take amortised linear time.
  std::size_t next_sweep_ = 0;
};

}  // namespace impasto
