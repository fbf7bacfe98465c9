#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "graph/conv_weights.h"

namespace impasto {

/// Shares packed weights among the plans and sessions of a model. A packing lives while a kernel holds it.
class WeightCache {
 public:
  WeightCache() = default;
  /// The plans that use a dry cache never run, so a back end may leave their packings unwritten.
  explicit WeightCache(bool is_dry) : is_dry_(is_dry) {}

  bool is_dry() const { return is_dry_; }

  /// `packing` names the device and everything else that decides what `pack()` returns, its type included.
  template <class Pack>
  auto get(const ConvWeights& filter, const std::string& packing, const Pack& pack) {
    using Packed = decltype(pack());
    // The filter keeps its source tensor alive, so no other tensor can take the address in its key.
    struct Entry {
      explicit Entry(ConvWeights its_filter) : filter(std::move(its_filter)) {}

      ConvWeights filter;
      std::mutex mutex;  ///< Other filters are packed meanwhile.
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
  /// The size at which expired entries go. It doubles, so sweeps take linear time.
  std::size_t next_sweep_ = 0;
};

}  // namespace impasto
