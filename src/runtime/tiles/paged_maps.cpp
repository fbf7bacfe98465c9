#include "runtime/tiles/paged_maps.h"

#include <algorithm>
#include <array>
#include <functional>
#include <queue>

#include "base/arithmetic.h"

namespace impasto::tiles {
namespace {

std::size_t stored_bytes(const Partition& partition, StorageId map) {
  return partition.program().storages[map].count * size_of(partition.stored_type(map));
}

/// Returns a page size of about 1/32 of the largest map, rounded up to whole rows so that no row is split.
/// Smaller pages would save little more memory, and would fragment the copies.
std::size_t page_bytes_for(const Partition& partition, StorageId largest) {
  constexpr std::size_t kPages = 32;
  const std::size_t bytes = divide_up(stored_bytes(partition, largest), kPages);
  std::size_t row = stored_bytes(partition, largest);
  for (const std::int64_t extent : partition.layout(largest).shape()) {
    if (row > bytes) row /= extent;
  }
  return round_up(bytes, row);
}

template <class T>
using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

}  // namespace

PagedMaps::PagedMaps(const Partition& partition, const std::vector<std::vector<PlannedTile>>& passes,
                     std::size_t arena_budget) {
  const std::vector<CachedMap> maps = partition.maps();
  if (maps.empty()) return;
  const auto bytes_in = [&](const CachedMap& map) { return stored_bytes(partition, map.storage); };
  page_bytes_ = page_bytes_for(partition, std::ranges::max(maps, {}, bytes_in).storage);
  for (const CachedMap& map : maps) pages_[map.storage].resize(divide_up(bytes_in(map), page_bytes_));

  // A tile loads all of its inputs before it stores a result.
  std::size_t time = 0;
  for (const std::vector<PlannedTile>& pass : passes) {
    for (const PlannedTile& tile : pass) {
      for (const StorageBox& piece : tile.inputs) record_use(partition, piece, time);
      for (const StorageBox& piece : tile.outputs) record_use(partition, piece, time + 1);
      time += 2;
    }
  }
  const std::size_t slots = assign_slots();
  arena_slots_ = std::min(slots, arena_budget / page_bytes_);
  const std::array blocks{arena_slots_ * page_bytes_, (slots - arena_slots_) * page_bytes_};
  store_ = MapStore(blocks, blocks[0]);
  for (const auto& [map, pages] : pages_) {
    for (const Page& page : pages) spilled_bytes_ += page.slot >= arena_slots_ ? page_bytes_ : 0;
  }
}

void PagedMaps::record_use(const Partition& partition, const StorageBox& piece, std::size_t time) {
  const auto found = pages_.find(piece.storage);
  if (found == pages_.end()) return;
  const ArrayBox box{partition.layout(piece.storage).shape(), piece.box};
  for (const BlockCopy& copy : copies_between(box, box, size_of(partition.stored_type(piece.storage)))) {
    const std::size_t end = copy.from.offset + (copy.count - 1) * copy.from.pitch + copy.bytes;
    for (std::size_t index = copy.from.offset / page_bytes_; index * page_bytes_ < end; ++index) {
      Page& page = found->second[index];
      page.first_use = std::min(page.first_use, time);
      page.last_use = time;
    }
  }
}

/// This is linear-scan allocation. Each page takes the lowest free slot, which favours the arena and keeps
/// neighbouring pages contiguous.
std::size_t PagedMaps::assign_slots() {
  std::vector<Page*> by_first_use;
  for (auto& [map, pages] : pages_) {
    for (Page& page : pages) by_first_use.push_back(&page);
  }
  std::ranges::stable_sort(by_first_use, {}, &Page::first_use);
  MinHeap<std::pair<std::size_t, std::size_t>> taken;  // Each entry is a last use and its slot.
  MinHeap<std::size_t> free;
  std::size_t slots = 0;
  for (Page* page : by_first_use) {
    for (; !taken.empty() && taken.top().first < page->first_use; taken.pop()) free.push(taken.top().second);
    if (free.empty()) free.push(slots++);
    page->slot = free.top();
    free.pop();
    taken.emplace(page->last_use, page->slot);
  }
  return slots;
}

PagedMaps::ContiguousRun PagedMaps::run_at(StorageId map, std::size_t offset) const {
  const std::vector<Page>& pages = pages_.at(map);
  const std::size_t slot = pages[offset / page_bytes_].slot;
  std::size_t end = offset / page_bytes_ + 1;
  while (end < pages.size() && pages[end].slot == pages[end - 1].slot + 1 && pages[end].slot != arena_slots_)
    ++end;
  const bool is_spilled = slot >= arena_slots_;
  const PitchedOffset place{(is_spilled ? slot - arena_slots_ : slot) * page_bytes_ + offset % page_bytes_};
  return {place.in(store_.rows(is_spilled ? 1 : 0)), end * page_bytes_ - offset};
}

std::vector<RowCopy> PagedMaps::split(const BlockCopy& copy, PitchedMemory tile, StorageId map) const {
  std::vector<RowCopy> parts;
  std::size_t done = 0;  // The bytes of the current row that earlier parts cover.
  for (std::size_t row = 0; row < copy.count;) {
    auto [from, run_bytes] = run_at(map, copy.from.offset + row * copy.from.pitch + done);
    const PitchedMemory to =
        PitchedOffset{copy.to.offset + row * copy.to.pitch + done, copy.to.pitch}.in(tile);
    from.pitch = copy.from.pitch;
    const std::size_t bytes = std::min(copy.bytes - done, run_bytes);
    const bool takes_rows = bytes == copy.bytes && copy.count > 1;
    const std::size_t count =
        takes_rows ? std::min(copy.count - row, (run_bytes - bytes) / from.pitch + 1) : 1;
    parts.push_back({to, from, bytes, count});
    done = (done + bytes) % copy.bytes;
    if (done == 0) row += count;
  }
  return parts;
}

void PagedMaps::load(CommandSink& sink, std::span<const BlockCopy> copies, PitchedMemory tile,
                     StorageId map) const {
  for (const BlockCopy& copy : copies) {
    for (const RowCopy& part : split(copy, tile, map)) sink.copy(part);
  }
}

void PagedMaps::store(CommandSink& sink, std::span<const BlockCopy> copies, StorageId map,
                      PitchedMemory tile) const {
  for (const BlockCopy& copy : copies) {
    for (const RowCopy& part : split({copy.from, copy.to, copy.bytes, copy.count}, tile, map))
      sink.copy({part.from, part.to, part.bytes, part.count});
  }
}

std::size_t min_map_bytes(const Partition& partition) {
  std::vector<std::size_t> after_pass(partition.passes().size() + 1);
  for (const auto& [storage, first_pass, last_pass] : partition.maps()) {
    for (int pass = first_pass; pass < last_pass; ++pass)
      after_pass[pass] += stored_bytes(partition, storage);
  }
  return std::ranges::max(after_pass);
}

}  // namespace impasto::tiles
