#include "media/pictures/tiff_directories.h"

#include <algorithm>
#include <array>

#include "media/pictures/bytes.h"

namespace impasto {

TiffDirectories::TiffDirectories(std::string_view file) : file_(file) {
  constexpr std::uint32_t kClassicVersion = 42;
  if (number(bytes_at(2, 2)) == kClassicVersion) first_ = entries_at(number(bytes_at(4, 4)));
}

std::string_view TiffDirectories::bytes_at(std::uint64_t offset, std::uint64_t count) const {
  return offset + count <= file_.size() ? file_.substr(offset, count) : std::string_view();
}

std::uint32_t TiffDirectories::number(std::string_view bytes) const {
  ByteCursor cursor{bytes};
  return is_big_endian() ? cursor.take_big_endian(4) : cursor.take_little_endian(4);
}

std::vector<TiffEntry> TiffDirectories::entries_at(std::uint64_t offset) const {
  constexpr std::size_t kEntryBytes = 12;
  constexpr std::size_t kInlineBytes = 4;
  constexpr std::array<std::uint64_t, 14> kTypeSizes{0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4};
  std::vector<TiffEntry> entries;
  if (offset < kHeaderBytes) return entries;
  for (ByteCursor table{bytes_at(offset + 2, number(bytes_at(offset, 2)) * kEntryBytes)};
       !table.rest.empty();) {
    TiffEntry entry{number(table.take(2)), number(table.take(2)), number(table.take(4))};
    const std::string_view field = table.take(kInlineBytes);
    const std::uint64_t size = entry.type < kTypeSizes.size() ? kTypeSizes[entry.type] * entry.count : 0;
    entry.value = size <= kInlineBytes ? field.substr(0, size) : bytes_at(number(field), size);
    if (!entry.value.empty()) entries.push_back(entry);
  }
  return entries;
}

std::vector<TiffEntry> TiffDirectories::descriptive_texts() const {
  constexpr std::uint32_t kAscii = 2;
  // These are the document's name, the description, make, model, software, date, artist and copyright.
  constexpr std::array<std::uint32_t, 8> kTags{269, 270, 271, 272, 305, 306, 315, 33432};
  std::vector<TiffEntry> texts = first_;
  std::erase_if(texts, [&](const TiffEntry& entry) {
    return entry.type != kAscii || std::ranges::count(kTags, entry.tag) == 0;
  });
  return texts;
}

std::uint32_t TiffDirectories::pointer(std::uint32_t tag) const {
  const auto found = std::ranges::find(first_, tag, &TiffEntry::tag);
  return found != first_.end() ? number(found->value) : 0;
}

std::uint32_t TiffDirectories::exif_offset() const { return pointer(34665); }
std::uint32_t TiffDirectories::gps_offset() const { return pointer(34853); }

}  // namespace impasto
