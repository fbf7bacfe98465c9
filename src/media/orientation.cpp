#include "media/orientation.h"

#include <libexif/exif-data.h>

#include <cstring>
#include <memory>
#include <string>
#include <utility>

namespace impasto {

int exif_orientation(std::span<const std::byte> exif) {
  std::string segment("Exif\0\0", 6);
  segment.append(reinterpret_cast<const char*>(exif.data()), exif.size());
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(segment.data()), segment.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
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
