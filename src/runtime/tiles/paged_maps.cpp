#include "runtime/tiles/paged_maps.h"

#include <algorithm>
#include <array>
#include <functional>
#include <queue>

#include "base/arithmetic.h"

namespace impasto::tiles {
namespace {

std::size_t stored_bytes(const Division& division, StorageId map) {
  return division.program().storages[map].count * size_of(division.stored_type(map));
}

/// Smaller pages would save little more, and split the copies further. Pages of whole rows split no row.
std::size_t page_bytes_for(const Division& division, StorageId largest) {
  constexpr std::size_t kPages = 32;
  const std::size_t bytes = divide_up(stored_bytes(division, largest), kPages);
  std::size_t row = stored_bytes(division, largest);
  for (const std::int64_t extent : division.grid(largest).shape()) {
    if (row > bytes) row /= extent;
  }
  return round_up(bytes, row);
}

template <class T>
using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

}  // namespace

PagedMaps::PagedMaps(const Division& division, const std::vector<std::vector<PlannedTile>>& passes,
                     std::size_t arena_share) {
  const std::vector<KeptMap> maps = division.maps();
  if (maps.empty()) return;
  const auto bytes_in = [&](const KeptMap& map) { return stored_bytes(division, map.storage); };
  page_bytes_ = page_bytes_for(division, std::ranges::max(maps, {}, bytes_in).storage);
  for (const KeptMap& map : maps) pages_[map.storage].resize(divide_up(bytes_in(map), page_bytes_));

  // A tile loads all of its inputs before it stores a result.
  std::size_t time = 0;
  for (const std::vector<PlannedTile>& pass : passes) {
    for (const PlannedTile& tile : pass) {
      for (const Piece& piece : tile.inputs) note_use(division, piece, time);
      for (const Piece& piece : tile.outputs) note_use(division, piece, time + 1);
      time += 2;
    }
  }
  const std::size_t slots = assign_slots();
  arena_slots_ = std::min(slots, arena_share / page_bytes_);
  const std::array blocks{arena_slots_ * page_bytes_, (slots - arena_slots_) * page_bytes_};
  store_ = MapStore(blocks, blocks[0]);
  for (const auto& [map, pages] : pages_) {
    for (const Page& page : pages) spilled_bytes_ += page.slot >= arena_slots_ ? page_bytes_ : 0;
  }
}

void PagedMaps::note_use(const Division& division, const Piece& piece, std::size_t time) {
  const auto found = pages_.find(piece.storage);
  if (found == pages_.end()) return;
  const ArrayBox box{division.grid(piece.storage).shape(), piece.box};
  for (const BlockCopy& copy : copies_between(box, box, size_of(division.stored_type(piece.storage)))) {
    const std::size_t end = copy.from.offset + (copy.count - 1) * copy.from.pitch + copy.bytes;
    for (std::size_t index = copy.from.offset / page_bytes_; index * page_bytes_ < end; ++index) {
      Page& page = found->second[index];
      page.first_use = std::min(page.first_use, time);
      page.last_use = time;
    }
  }
}

/// Each page takes the lowest slot that is free, which favours the arena, and keeps neighbours together.
std::size_t PagedMaps::assign_slots() {
  std::vector<Page*> by_birth;
  for (auto& [map, pages] : pages_) {
    for (Page& page : pages) by_birth.push_back(&page);
  }
  std::ranges::stable_sort(by_birth, {}, &Page::first_use);
  MinHeap<std::pair<std::size_t, std::size_t>> taken;  // The last use, and the slot.
  MinHeap<std::size_t> free;
  std::size_t slots = 0;
  for (Page* page : by_birth) {
    for (; !taken.empty() && taken.top().first < page->first_use; taken.pop()) free.push(taken.top().second);
    if (free.empty()) free.push(slots++);
    page->slot = free.top();
    free.pop();
    taken.emplace(page->last_use, page->slot);
  }
  return slots;
}

PagedMaps::Extent PagedMaps::extent_at(StorageId map, std::size_t offset) const {
  const std::vector<Page>& pages = pages_.at(map);
  const std::size_t slot = pages[offset / page_bytes_].slot;
  std::size_t end = offset / page_bytes_ + 1;
  while (end < pages.size() && pages[end].slot == pages[end - 1].slot + 1 && pages[end].slot != arena_slots_)
    ++end;
  const bool is_spilled = slot >= arena_slots_;
  const RowsInArray place{(is_spilled ? slot - arena_slots_ : slot) * page_bytes_ + offset % page_bytes_};
  return {place.in(store_.rows(is_spilled ? 1 : 0)), end * page_bytes_ - offset};
}

std::vector<RowCopy> PagedMaps::split(const BlockCopy& copy, PitchedMemory tile, StorageId map) const {
  std::vector<RowCopy> parts;
  std::size_t done = 0;  // The bytes of the current row that earlier parts hold.
  for (std::size_t row = 0; row < copy.count;) {
    auto [from, room] = extent_at(map, copy.from.offset + row * copy.from.pitch + done);
    const PitchedMemory to = RowsInArray{copy.to.offset + row * copy.to.pitch + done, copy.to.pitch}.in(tile);
    from.pitch = copy.from.pitch;
    const std::size_t bytes = std::min(copy.bytes - done, room);
    const bool takes_rows = bytes == copy.bytes && copy.count > 1;
    const std::size_t count = takes_rows ? std::min(copy.count - row, (room - bytes) / from.pitch + 1) : 1;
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

std::size_t least_map_bytes(const Division& division) {
  std::vector<std::size_t> after_pass(division.passes().size() + 1);
  for (const auto& [storage, first_pass, last_pass] : division.maps()) {
    for (int pass = first_pass; pass < last_pass; ++pass) after_pass[pass] += stored_bytes(division, storage);
  }
  return std::ranges::max(after_pass);
}

}  // namespace impasto::tiles
