#include "media/pictures/exif.h"

#include <libexif/exif-data.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "media/pictures/codec.h"

namespace impasto {
namespace {

int orientation_in(ExifData& data) {
  const ExifEntry* entry = exif_content_get_entry(data.ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(&data));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

/// Says whether anything is left.
bool remove_outdated(ExifData& data) {
  std::free(std::exchange(data.data, nullptr));
  data.size = 0;
  for (ExifContent* thumbnail = data.ifd[EXIF_IFD_1]; thumbnail->count > 0;)
    exif_content_remove_entry(thumbnail, thumbnail->entries[0]);
  unsigned left = 0;
  for (ExifContent* content : data.ifd) {
    for (const ExifTag tag : {EXIF_TAG_ORIENTATION, EXIF_TAG_IMAGE_WIDTH, EXIF_TAG_IMAGE_LENGTH,
                              EXIF_TAG_PIXEL_X_DIMENSION, EXIF_TAG_PIXEL_Y_DIMENSION}) {
      while (ExifEntry* entry = exif_content_get_entry(content, tag))
        exif_content_remove_entry(content, entry);
    }
    left += content->count;
  }
  return left > 0;
}

}  // namespace

std::string labelled_exif(std::span<const std::byte> exif) {
  const std::string_view text(reinterpret_cast<const char*>(exif.data()), exif.size());
  return std::string(text.starts_with(kExifLabel) ? "" : kExifLabel).append(text);
}

int take_orientation(std::vector<std::byte>& exif) {
  if (exif.empty()) return 1;
  const std::string segment = labelled_exif(std::exchange(exif, {}));
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  // Tags are neither added nor mended.
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_IGNORE_UNKNOWN_TAGS);
  exif_data_load_data(data.get(), reinterpret_cast<const unsigned char*>(segment.data()), segment.size());
  const int orientation = orientation_in(*data);
  if (!remove_outdated(*data)) return orientation;
  unsigned char* saved = nullptr;
  unsigned size = 0;
  exif_data_save_data(data.get(), &saved, &size);
  const std::unique_ptr<void, void (*)(void*)> owner(saved, std::free);
  if (size > kExifLabel.size()) exif = copy_of(saved + kExifLabel.size(), size - kExifLabel.size());
  return orientation;
}

Tensor upright(const Tensor& pixels, int orientation) {
  if (orientation == 1) return pixels;

  // A walk along one stored axis, in bytes.
  struct Walk {
    std::int64_t count;
    std::int64_t step;
  };
  const Shape& shape = pixels.shape();
  const std::int64_t pixel_bytes = shape[2] * static_cast<std::int64_t>(size_of(pixels.type()));
  Walk rows{shape[0], shape[1] * pixel_bytes};
  Walk columns{shape[1], pixel_bytes};
  const std::byte* corner = pixels.bytes().data();
  const auto reverse = [&](Walk& walk) {
    corner += (walk.count - 1) * walk.step;
    walk.step = -walk.step;
  };
  if (orientation >= 5) std::swap(rows, columns);
  const int mirroring = (orientation - 1) % 4;  // None, left to right, both ways, top to bottom.
  if (mirroring == 1 || mirroring == 2) reverse(columns);
  if (mirroring >= 2) reverse(rows);

  Tensor result(pixels.type(), {rows.count, columns.count, shape[2]});
  std::byte* to = result.bytes().data();
  for (std::int64_t y = 0; y < rows.count; ++y) {
    for (std::int64_t x = 0; x < columns.count; ++x, to += pixel_bytes) {
      std::memcpy(to, corner + y * rows.step + x * columns.step, pixel_bytes);
    }
  }
  return result;
}

}  // namespace impasto
