#include "media/pictures/photoshop.h"

#include <algorithm>
#include <array>

#include "media/pictures/bytes.h"
#include "media/pictures/codec.h"

namespace impasto {
namespace {

constexpr std::uint32_t kIptcResource = 0x0404;

struct ResourceBlock {
  std::uint32_t id;
  std::string_view data;
  std::string_view whole;
};

/// Splits `resources` into blocks, stopping at the first corrupt one. A block is a signature, an ID, a Pascal
/// string, a size and the data. The string and the data are padded to even lengths.
std::vector<ResourceBlock> resource_blocks(std::string_view resources) {
  std::vector<ResourceBlock> blocks;
  for (ByteCursor cursor{resources}; cursor.rest.size() >= 12;) {
    const std::string_view start = cursor.rest;
    const bool is_adobes = cursor.take(4) == "8BIM";
    const std::uint32_t id = cursor.take_big_endian(2);
    cursor.take(cursor.take_big_endian(1) | 1);
    const std::uint32_t size = cursor.take_big_endian(4);
    if (size > cursor.rest.size()) break;
    const std::string_view data = cursor.take(size);
    cursor.take(size % 2);
    blocks.push_back({is_adobes ? id : 0, data, start.substr(0, start.size() - cursor.rest.size())});
  }
  return blocks;
}

/// Removes the blocks whose IDs satisfy `is_unwanted`, and returns whether there were any.
template <class Predicate>
bool remove_blocks(std::string& resources, const Predicate& is_unwanted) {
  std::string kept;
  bool has_removed = false;
  for (const ResourceBlock& block : resource_blocks(resources)) {
    has_removed |= is_unwanted(block.id);
    if (!is_unwanted(block.id)) kept.append(block.whole).append(block.whole.size() % 2, '\0');
  }
  resources = std::move(kept);
  return has_removed;
}

}  // namespace

IptcRecord iptc_record(std::string_view resources) {
  constexpr std::uint32_t kApplicationRecord = 2;
  // This bit marks an extended dataset, whose size field gives the byte count of the actual size.
  constexpr std::uint32_t kExtended = 0x8000;
  IptcRecord record;
  for (const ResourceBlock& block : resource_blocks(resources)) {
    for (ByteCursor cursor{block.data}; block.id == kIptcResource && cursor.skip("\x1C");) {
      const bool is_wanted = cursor.take_big_endian(1) == kApplicationRecord;
      const auto number = static_cast<int>(cursor.take_big_endian(1));
      const std::uint32_t size = cursor.take_big_endian(2);
      const std::string_view value =
          cursor.take(size < kExtended ? size : cursor.take_big_endian(size - kExtended));
      if (is_wanted && !value.empty()) record[number].emplace_back(value);
    }
  }
  return record;
}

std::string iptc_resource(std::string_view datasets) {
  std::string block =
      "8BIM" + big_endian(kIptcResource, 2) + big_endian(0, 2) + big_endian(datasets.size(), 4);
  return block.append(datasets).append(datasets.size() % 2, '\0');
}

void remove_outdated_resources(Picture& picture) {
  // These IDs are the resolution, guides, two kinds of thumbnail, slices, and duplicates of the ICC profile,
  // EXIF and XMP.
  static constexpr std::array<std::uint32_t, 9> kOutdated{0x03ED, 0x0408, 0x0409, 0x040C, 0x041A,
                                                          0x040F, 0x0422, 0x0423, 0x0424};
  std::string_view unread = picture.photoshop_resources;
  for (const ResourceBlock& block : resource_blocks(unread)) unread.remove_prefix(block.whole.size());
  if (unread.find_first_not_of('\0') != std::string_view::npos) leave_out(picture, "the damaged IPTC data");
  remove_blocks(picture.photoshop_resources,
                [](std::uint32_t id) { return std::ranges::count(kOutdated, id) > 0; });
}

void remove_paths(Picture& picture) {
  if (remove_blocks(picture.photoshop_resources, [](std::uint32_t id) { return id >= 2000 && id <= 2999; }))
    leave_out(picture, "Photoshop's clipping paths");
}

void leave_out_other_resources(Picture& picture) {
  constexpr std::uint32_t kIptcDigest = 0x0425;
  remove_paths(picture);
  if (remove_blocks(picture.photoshop_resources,
                    [](std::uint32_t id) { return id != kIptcResource && id != kIptcDigest; }))
    leave_out(picture, "Photoshop's settings");
}

}  // namespace impasto
