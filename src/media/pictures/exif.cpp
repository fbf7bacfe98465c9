#include "media/pictures/exif.h"

#include <libexif/exif-data.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <utility>

#include "media/pictures/bytes.h"
#include "media/pictures/codec.h"
#include "media/pictures/tiff_directories.h"

namespace impasto {
namespace {

/// The values of the ResolutionUnit tag.
enum ExifUnit : std::uint8_t { NoUnit = 1, Inches = 2, Centimetres = 3 };

/// Owns libexif's parsed tags for the main image. The thumbnail and its IFD are discarded.
class ExifTags {
 public:
  explicit ExifTags(std::span<const std::byte> exif) {
    if (!data_) throw std::bad_alloc();
    // Stop libexif from adding, fixing or dropping tags.
    exif_data_unset_option(data_.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
    exif_data_unset_option(data_.get(), EXIF_DATA_OPTION_IGNORE_UNKNOWN_TAGS);
    const std::string segment = with_exif_header(exif);
    if (!exif.empty()) exif_data_load_data(data_.get(), unsigned_data(segment), segment.size());
    std::free(std::exchange(data_->data, nullptr));
    data_->size = 0;
    for (ExifContent* thumbnail = data_->ifd[EXIF_IFD_1]; thumbnail->count > 0;)
      exif_content_remove_entry(thumbnail, thumbnail->entries[0]);
  }

  /// Returns the entry with the most bytes, or null if there are no entries.
  ExifEntry* largest() const {
    ExifEntry* found = nullptr;
    for (const ExifContent* content : data_->ifd) {
      for (ExifEntry* entry : std::span(content->entries, content->count))
        found = found == nullptr || entry->size > found->size ? entry : found;
    }
    return found;
  }

  std::optional<int> integer(ExifTag tag) const {
    const ExifEntry* entry = find(tag, EXIF_FORMAT_SHORT);
    return entry != nullptr ? std::optional<int>(exif_get_short(entry->data, order())) : std::nullopt;
  }

  /// Returns nullopt unless the tag holds a positive rational.
  std::optional<double> rational(ExifTag tag) const {
    const ExifEntry* entry = find(tag, EXIF_FORMAT_RATIONAL);
    const ExifRational value = entry != nullptr ? exif_get_rational(entry->data, order()) : ExifRational{};
    if (value.numerator == 0 || value.denominator == 0) return std::nullopt;
    return static_cast<double>(value.numerator) / value.denominator;
  }

  // The setters only change a tag that already exists.
  void set_integer(ExifTag tag, ExifShort value) {
    if (const ExifEntry* entry = find(tag, EXIF_FORMAT_SHORT)) exif_set_short(entry->data, order(), value);
  }

  void set_rational(ExifTag tag, double value) {
    const ExifEntry* entry = find(tag, EXIF_FORMAT_RATIONAL);
    if (entry == nullptr) return;
    const ExifLong denominator = value < 1e6 ? 1000 : 1;
    const auto numerator = static_cast<ExifLong>(std::llround(std::clamp(value * denominator, 1.0, 4e9)));
    const ExifLong common = std::gcd(numerator, denominator);
    exif_set_rational(entry->data, order(), {numerator / common, denominator / common});
  }

  /// Adds a standard tag to IFD0 with its default value, replacing any existing entry.
  void reset(ExifTag tag) {
    remove(tag);
    const std::unique_ptr<ExifEntry, void (*)(ExifEntry*)> entry(exif_entry_new(), exif_entry_unref);
    if (!entry) throw std::bad_alloc();
    entry->tag = tag;
    exif_content_add_entry(data_->ifd[EXIF_IFD_0], entry.get());
    exif_entry_initialize(entry.get(), tag);
  }

  /// Sets the byte order of the entries that are added. There must be none yet.
  void use_byte_order(bool is_big_endian) {
    exif_data_set_byte_order(data_.get(), is_big_endian ? EXIF_BYTE_ORDER_MOTOROLA : EXIF_BYTE_ORDER_INTEL);
  }

  void add(ExifIfd directory, const TiffEntry& given) {
    const std::unique_ptr<ExifEntry, void (*)(ExifEntry*)> entry(exif_entry_new(), exif_entry_unref);
    if (!entry || (entry->data = static_cast<unsigned char*>(std::malloc(given.value.size()))) == nullptr)
      throw std::bad_alloc();
    std::ranges::copy(given.value, entry->data);
    entry->tag = static_cast<ExifTag>(given.tag);
    entry->format = static_cast<ExifFormat>(given.type);
    entry->components = given.count;
    entry->size = given.value.size();
    exif_content_add_entry(data_->ifd[directory], entry.get());
  }

  void remove(ExifTag tag) {
    for (ExifContent* content : data_->ifd) {
      while (ExifEntry* entry = exif_content_get_entry(content, tag))
        exif_content_remove_entry(content, entry);
    }
  }

  std::vector<std::byte> serialize() const {
    if (largest() == nullptr) return {};
    unsigned char* bytes = nullptr;
    unsigned size = 0;
    exif_data_save_data(data_.get(), &bytes, &size);
    const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
    if (size <= kExifHeader.size()) return {};
    return bytes_of(view_of(std::as_bytes(std::span(bytes, size))).substr(kExifHeader.size()));
  }

 private:
  ExifByteOrder order() const { return exif_data_get_byte_order(data_.get()); }

  const ExifEntry* find(ExifTag tag, ExifFormat format) const {
    for (const ExifIfd directory : {EXIF_IFD_0, EXIF_IFD_EXIF}) {
      const ExifEntry* entry = exif_content_get_entry(data_->ifd[directory], tag);
      if (entry != nullptr && entry->format == format && entry->size >= exif_format_get_size(format))
        return entry;
    }
    return nullptr;
  }

  std::unique_ptr<ExifData, void (*)(ExifData*)> data_{exif_data_new(), exif_data_unref};
};

constexpr std::pair<ExifTag, ExifTag> kResolutionTags[] = {
    {EXIF_TAG_X_RESOLUTION, EXIF_TAG_Y_RESOLUTION},
    {EXIF_TAG_FOCAL_PLANE_X_RESOLUTION, EXIF_TAG_FOCAL_PLANE_Y_RESOLUTION}};

std::optional<Resolution> resolution_in(const ExifTags& tags) {
  const std::optional<double> x = tags.rational(EXIF_TAG_X_RESOLUTION);
  if (!x) return std::nullopt;
  const double y = tags.rational(EXIF_TAG_Y_RESOLUTION).value_or(*x);
  const int unit = tags.integer(EXIF_TAG_RESOLUTION_UNIT).value_or(Inches);
  const double units_per_inch = unit == Centimetres ? 2.54 : 1;
  return Resolution{*x * units_per_inch, y * units_per_inch, unit != NoUnit};
}

void transpose_resolutions(ExifTags& tags) {
  for (const auto& [x_tag, y_tag] : kResolutionTags) {
    const std::optional<double> x = tags.rational(x_tag);
    const std::optional<double> y = tags.rational(y_tag);
    if (!x || !y || x == y) continue;
    tags.set_rational(x_tag, *y);
    tags.set_rational(y_tag, *x);
  }
}

}  // namespace

std::string with_exif_header(std::span<const std::byte> exif) {
  const std::string_view text = view_of(exif);
  return std::string(text.starts_with(kExifHeader) ? "" : kExifHeader).append(text);
}

std::optional<int> extract_orientation(Picture& picture) {
  constexpr std::size_t kEmptySize = 32;        // This fits a header and an empty IFD.
  constexpr std::size_t kMaxReadBytes = 65534;  // libexif reads at most one JPEG segment's worth.
  if (picture.exif.empty()) return std::nullopt;
  ExifTags tags(picture.exif);
  if (picture.exif.size() > kMaxReadBytes) leave_out(picture, "the EXIF tags past the first 64 KB");
  if (tags.largest() == nullptr && picture.exif.size() > kEmptySize)
    leave_out(picture, "the unreadable EXIF data");
  if (!picture.resolution) picture.resolution = resolution_in(tags);

  std::optional<int> orientation = tags.integer(EXIF_TAG_ORIENTATION);
  if (orientation && (*orientation < 1 || *orientation > 8)) orientation = 1;
  if (orientation >= 5) transpose_resolutions(tags);
  for (const ExifTag tag : {EXIF_TAG_ORIENTATION, EXIF_TAG_IMAGE_WIDTH, EXIF_TAG_IMAGE_LENGTH,
                            EXIF_TAG_PIXEL_X_DIMENSION, EXIF_TAG_PIXEL_Y_DIMENSION})
    tags.remove(tag);
  picture.exif = tags.serialize();
  return orientation;
}

void set_exif_orientation(Picture& picture, int orientation) {
  ExifTags tags(picture.exif);
  tags.reset(EXIF_TAG_ORIENTATION);
  tags.set_integer(EXIF_TAG_ORIENTATION, orientation);
  picture.exif = tags.serialize();
}

std::vector<std::byte> exif_of_tiff(std::string_view file) {
  // One JPEG segment holds the result. The usual cause of more is a maker's note, whose offsets a copy
  // breaks.
  constexpr std::size_t kMaxBytes = 60000;
  constexpr std::size_t kEntryBytes = 12;
  const TiffDirectories tiff(file);
  ExifTags tags({});
  tags.use_byte_order(tiff.is_big_endian());
  std::size_t bytes = 0;
  const auto add = [&](ExifIfd directory, const TiffEntry& entry) {
    if (entry.tag == EXIF_TAG_MAKER_NOTE || entry.tag == EXIF_TAG_INTEROPERABILITY_IFD_POINTER) return;
    if ((bytes += kEntryBytes + entry.value.size()) <= kMaxBytes) tags.add(directory, entry);
  };
  for (const TiffEntry& entry : tiff.descriptive_texts()) add(EXIF_IFD_0, entry);
  for (const TiffEntry& entry : tiff.entries_at(tiff.exif_offset())) add(EXIF_IFD_EXIF, entry);
  for (const TiffEntry& entry : tiff.entries_at(tiff.gps_offset())) add(EXIF_IFD_GPS, entry);
  return tags.serialize();
}

void scale_exif_resolution(std::vector<std::byte>& exif, double x, double y) {
  ExifTags tags(exif);
  bool has_changed = false;
  const auto scale = [&](ExifTag tag, double factor) {
    const std::optional<double> value = tags.rational(tag);
    if (value) tags.set_rational(tag, *value * factor);
    has_changed |= value.has_value();
  };
  for (const auto& [x_tag, y_tag] : kResolutionTags) {
    scale(x_tag, x);
    scale(y_tag, y);
  }
  if (has_changed) exif = tags.serialize();
}

void set_exif_resolution(std::vector<std::byte>& exif, const Resolution& resolution) {
  ExifTags tags(exif);
  for (const ExifTag tag : {EXIF_TAG_X_RESOLUTION, EXIF_TAG_Y_RESOLUTION, EXIF_TAG_RESOLUTION_UNIT})
    tags.reset(tag);
  tags.set_rational(EXIF_TAG_X_RESOLUTION, resolution.x);
  tags.set_rational(EXIF_TAG_Y_RESOLUTION, resolution.y);
  tags.set_integer(EXIF_TAG_RESOLUTION_UNIT, resolution.has_unit ? Inches : NoUnit);
  exif = tags.serialize();
}

void shrink_exif(Picture& picture, std::size_t size) {
  constexpr int kMaxRemoved = 8;
  if (picture.exif.size() <= size) return;
  ExifTags tags(picture.exif);
  for (int removed = 0; removed < kMaxRemoved; ++removed) {
    picture.exif = tags.serialize();
    if (picture.exif.size() <= size) return;
    ExifEntry* largest = tags.largest();
    leave_out(picture, fmt::format("the EXIF tag {:#06x}, for lack of room", static_cast<int>(largest->tag)));
    exif_content_remove_entry(largest->parent, largest);
  }
  picture.exif.clear();
  leave_out(picture, "the EXIF data, for lack of room");
}

}  // namespace impasto
