// Decodes and encodes TIFF with libtiff.
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <numeric>
#include <utility>

#include "base/elements.h"
#include "media/pictures/bytes.h"
#include "media/pictures/codecs.h"
#include "media/pictures/exif.h"
#include "media/pictures/icc_profiles.h"
#include "media/pictures/photoshop.h"
#include "media/pictures/samples.h"
#include "media/pictures/text_metadata.h"
#include "media/pictures/tiff_directories.h"

namespace impasto {
namespace {

/// A TIFF file in memory.
class Tiff {
 public:
  Tiff(std::string_view input, const char* mode) : bytes_(input) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                               TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    const auto size = [](thandle_t self) -> toff_t { return static_cast<Tiff*>(self)->bytes_.size(); };
    handle_.reset(TIFFClientOpenExt(
        "", mode, this, read, write, seek, [](thandle_t) { return 0; }, size, nullptr, nullptr,
        options.get()));
    check(handle_ != nullptr);
  }
  Tiff(const Tiff&) = delete;
  Tiff& operator=(const Tiff&) = delete;

  TIFF* get() const { return handle_.get(); }
  std::string_view bytes() const { return bytes_; }
  void append(std::string_view bytes) { bytes_ = output_.append(bytes); }

  void check(bool has_succeeded) const {
    if (has_succeeded) return;
    throw Error(has_read_past_end_ ? kTruncatedMessage : error_[0] != '\0' ? error_.data() : "it is damaged");
  }

  template <class T>
  T field(std::uint32_t tag, T absent = 0) const {
    TIFFGetFieldDefaulted(get(), tag, &absent);
    return absent;
  }

  std::string_view blob(std::uint32_t tag) const {
    std::uint32_t size = 0;
    const char* data = nullptr;
    return TIFFGetField(get(), tag, &size, &data) != 0 ? std::string_view(data, size) : std::string_view();
  }

  template <class... Values>
  void set(std::uint32_t tag, Values... values) {
    check(TIFFSetField(get(), tag, values...) != 0);
  }

  void set_blob(std::uint32_t tag, std::string_view bytes) {
    if (!bytes.empty()) set(tag, static_cast<std::uint32_t>(bytes.size()), unsigned_data(bytes));
  }

 private:
  static int keep_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                        va_list arguments) {
    auto& error = static_cast<Tiff*>(self)->error_;
    std::vsnprintf(error.data(), error.size(), format, arguments);
    return 1;
  }

  static tmsize_t read(thandle_t handle, void* to, tmsize_t count) {
    Tiff& self = *static_cast<Tiff*>(handle);
    const std::string_view part =
        self.bytes_.substr(std::min<toff_t>(self.position_, self.bytes_.size()), count);
    std::ranges::copy(part, static_cast<char*>(to));
    self.position_ += part.size();
    self.has_read_past_end_ |= std::ssize(part) < count && self.output_.empty() && !self.bytes_.empty();
    return std::ssize(part);
  }

  static tmsize_t write(thandle_t handle, void* from, tmsize_t count) try {
    Tiff& self = *static_cast<Tiff*>(handle);
    self.output_.resize(std::max<std::size_t>(self.output_.size(), self.position_ + count));
    std::memcpy(&self.output_[self.position_], from, count);
    self.bytes_ = self.output_;
    self.position_ += count;
    return count;
  } catch (const std::bad_alloc&) {
    return -1;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int origin) {
    Tiff& self = *static_cast<Tiff*>(handle);
    return self.position_ = offset + (origin == SEEK_END   ? self.bytes_.size()
                                      : origin == SEEK_CUR ? self.position_
                                                           : 0);
  }

  std::string output_;
  std::string_view bytes_;  ///< The input, or all of `output_`.
  toff_t position_ = 0;
  bool has_read_past_end_ = false;
  std::array<char, 200> error_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> handle_{nullptr, TIFFClose};
};

struct TiffLayout {
  explicit TiffLayout(const Tiff& tiff)
      : width(tiff.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH)),
        height(tiff.field<std::uint32_t>(TIFFTAG_IMAGELENGTH)),
        samples(tiff.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL)),
        bits(tiff.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE)),
        photometric(tiff.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC,
                                              samples < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB)),
        colours(photometric == PHOTOMETRIC_SEPARATED                   ? 4
                : photometric <= PHOTOMETRIC_MINISBLACK || samples < 3 ? 1
                                                                       : 3) {
    const int format = tiff.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT);
    if (format == SAMPLEFORMAT_IEEEFP && (bits == 16 || bits == 32 || bits == 64))
      type = bits == 16 ? DataType::Float16 : bits == 32 ? DataType::Float32 : DataType::Float64;
    if (format == SAMPLEFORMAT_UINT && (bits == 8 || bits == 16))
      type = bits == 8 ? DataType::UInt8 : DataType::UInt16;
    if (format == SAMPLEFORMAT_INT && photometric != PHOTOMETRIC_LOGLUV)
      fail("its samples are signed integers");
    std::uint16_t count = 0;
    const std::uint16_t* kinds = nullptr;
    if (TIFFGetField(tiff.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds) != 0 && count > 0) extra = kinds[0];
  }

  /// Returns whether the samples are colours as they are stored, so that all of their depth can be kept.
  bool is_plain() const {
    return type && samples >= colours &&
           (photometric <= PHOTOMETRIC_RGB || (photometric == PHOTOMETRIC_SEPARATED && !is_float(*type)));
  }
  bool has_alpha() const { return samples > colours && extra != EXTRASAMPLE_UNSPECIFIED; }

  std::int64_t width;
  std::int64_t height;
  int samples;
  int bits;
  int photometric;
  int colours;
  std::optional<DataType> type;
  int extra = EXTRASAMPLE_UNASSALPHA;  ///< The meaning of the first sample after the colours.
};

/// Reads the first `channels` samples of each pixel, from strips or tiles, interleaved or in planes.
Tensor read_tiff_samples(const Tiff& tiff, const TiffLayout& layout, int channels) {
  const bool is_tiled = TIFFIsTiled(tiff.get()) != 0;
  const bool is_planar = tiff.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const std::int64_t columns = is_tiled ? tiff.field<std::uint32_t>(TIFFTAG_TILEWIDTH) : layout.width;
  const std::int64_t rows =
      is_tiled ? tiff.field<std::uint32_t>(TIFFTAG_TILELENGTH)
               : std::min<std::int64_t>(tiff.field<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), layout.height);
  const std::int64_t interleaved = is_planar ? 1 : layout.samples;
  check_pixel_count(rows, columns * ((interleaved + 3) / 4));
  Tensor pixels = allocate_pixels(*layout.type, layout.height, layout.width, channels);
  Tensor block(*layout.type, {rows, columns, interleaved});
  const std::size_t size = size_of(*layout.type);
  const auto capacity = std::ssize(block.bytes());
  for (int plane = 0; plane < (is_planar ? channels : 1); ++plane) {
    for (std::int64_t top = 0; top < layout.height; top += rows) {
      for (std::int64_t left = 0; left < layout.width; left += columns) {
        TIFF* file = tiff.get();
        void* to = block.bytes().data();
        tiff.check((is_tiled
                        ? TIFFReadEncodedTile(file, TIFFComputeTile(file, left, top, 0, plane), to, capacity)
                        : TIFFReadEncodedStrip(file, TIFFComputeStrip(file, top, plane), to, capacity)) > 0);
        for (std::int64_t y = 0; y < std::min(rows, layout.height - top); ++y) {
          for (std::int64_t x = 0; x < std::min(columns, layout.width - left); ++x) {
            std::memcpy(&pixels.bytes()[(((top + y) * layout.width + left + x) * channels + plane) * size],
                        &block.bytes()[(y * columns + x) * interleaved * size],
                        (is_planar ? 1 : channels) * size);
          }
        }
      }
    }
  }
  return pixels;
}

void read_plain_tiff(const Tiff& tiff, const TiffLayout& layout, Picture& picture) {
  const bool is_cmyk = layout.colours == 4;
  const int channels = layout.colours + (layout.has_alpha() && !is_cmyk ? 1 : 0);
  if (channels < layout.samples) leave_out(picture, "the TIFF's further channels");
  Tensor& pixels = picture.pixels = read_tiff_samples(tiff, layout, channels);
  if (is_float(pixels.type())) {
    if (pixels.type() == DataType::Float64) pixels = pixels.converted(DataType::Float32);
    if (layout.extra == EXTRASAMPLE_UNASSALPHA) premultiply(pixels);
    return;
  }
  if (is_cmyk || layout.photometric == PHOTOMETRIC_MINISWHITE) {
    with_sample_type(pixels, [&]<class Sample>(Sample) {
      for (std::int64_t i = 0; i < pixels.count(); ++i) {
        if (Sample& sample = pixels.values<Sample>()[i]; i % channels < layout.colours) sample = ~sample;
      }
    });
  }
  if (!is_cmyk) return layout.extra == EXTRASAMPLE_ASSOCALPHA ? unpremultiply(pixels) : void();
  Tensor inks(DataType::UInt8, pixels.shape());
  for (std::int64_t y = 0; y < layout.height; ++y)
    convert_row_to_8_bits(pixels, y, 4, &inks.values<std::uint8_t>()[y * layout.width * 4]);
  pixels = inks;
  convert_cmyk(picture);
}

/// Lets libtiff convert to 8-bit RGBA: palettes, bilevel scans, YCbCr and Lab.
Tensor read_converted_tiff(const Tiff& tiff, const TiffLayout& layout) {
  static_assert(std::endian::native == std::endian::little, "libtiff packs red into the low byte");
  Tensor pixels = allocate_pixels(DataType::UInt8, layout.height, layout.width, 4);
  // Asking for the file's own orientation leaves the rows and columns as they are stored.
  tiff.check(TIFFReadRGBAImageOriented(
                 tiff.get(), layout.width, layout.height, pixels.values<std::uint32_t>().data(),
                 tiff.field<std::uint16_t>(TIFFTAG_ORIENTATION), /*stop_on_error=*/1) != 0);
  std::vector<int> channels(layout.photometric <= PHOTOMETRIC_MINISBLACK ? 1 : 3);
  std::iota(channels.begin(), channels.end(), 0);
  if (layout.has_alpha()) channels.push_back(3);
  pixels = select_channels(pixels, channels);
  unpremultiply(pixels);
  return pixels;
}

void read_tiff_metadata(const Tiff& tiff, Picture& picture) {
  picture.icc_profile = bytes_of(tiff.blob(TIFFTAG_ICCPROFILE));
  picture.xmp = tiff.blob(TIFFTAG_XMLPACKET);
  picture.photoshop_resources = tiff.blob(TIFFTAG_PHOTOSHOP);
  if (const std::string_view iptc = tiff.blob(TIFFTAG_RICHTIFFIPTC);
      !iptc.empty() && iptc_record(picture.photoshop_resources).empty())
    picture.photoshop_resources += iptc_resource(iptc);
  picture.exif = exif_of_tiff(tiff.bytes());
  if (TIFFIsBigTIFF(tiff.get()) != 0 && tiff.field<std::uint64_t>(TIFFTAG_EXIFIFD) != 0)
    leave_out(picture, "the EXIF data of the BigTIFF");
  set_exif_orientation(picture, tiff.field<std::uint16_t>(TIFFTAG_ORIENTATION));
  if (const double x = tiff.field<float>(TIFFTAG_XRESOLUTION); x > 0) {
    const int unit = tiff.field<std::uint16_t>(TIFFTAG_RESOLUTIONUNIT);
    const double y = tiff.field<float>(TIFFTAG_YRESOLUTION);
    const double per_inch = unit == RESUNIT_CENTIMETER ? 2.54 : 1;
    picture.resolution = {x * per_inch, (y > 0 ? y : x) * per_inch, unit != RESUNIT_NONE};
  }
}

/// Further directories are pages, unless they are thumbnails.
bool has_more_pages(const Tiff& tiff) {
  constexpr int kMaxThumbnails = 32;
  for (int i = 0; i < kMaxThumbnails && TIFFReadDirectory(tiff.get()) != 0; ++i) {
    if ((tiff.field<std::uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) == 0) return true;
  }
  return false;
}

/// The offsets in EXIF data count from its own TIFF header. Its body thus stays valid right after the file's
/// header, where the first directory only needs to point at it.
void write_tiff_exif(Tiff& tiff, std::string_view exif) {
  const TiffDirectories tags(exif);
  for (const TiffEntry& text : tags.descriptive_texts()) tiff.set(text.tag, std::string(text.value).c_str());
  if (tags.exif_offset() == 0 && tags.gps_offset() == 0) return;
  tiff.append(exif.substr(TiffDirectories::kHeaderBytes));
  if (tags.exif_offset() != 0) tiff.set(TIFFTAG_EXIFIFD, std::uint64_t{tags.exif_offset()});
  if (tags.gps_offset() != 0) tiff.set(TIFFTAG_GPSIFD, std::uint64_t{tags.gps_offset()});
}

}  // namespace

Picture decode_tiff(std::string_view file, const Selection& /*selection*/) {
  const Tiff tiff(file, "rm");
  if ((tiff.field<std::uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0 ||
      file.substr(8).starts_with("CR\2"))
    fail("its first picture is only a preview, as in a camera's raw file; develop that first");
  const TiffLayout layout(tiff);
  Picture picture;
  read_tiff_metadata(tiff, picture);
  if (layout.is_plain()) {
    read_plain_tiff(tiff, layout, picture);
  } else {
    picture.pixels = read_converted_tiff(tiff, layout);
  }
  if (has_more_pages(tiff)) leave_out(picture, "the TIFF's other pages");
  return picture;
}

void encode_tiff(Picture& picture, std::optional<int> /*quality*/, std::FILE* file) {
  constexpr std::size_t kMaxClassicBytes = 4'000'000'000;
  constexpr std::size_t kStripBytes = 1 << 18;
  constexpr int kDeflateLevel = 3;  // A higher one takes longer than the network and gains little.
  const Tensor& pixels = picture.pixels;
  const auto height = static_cast<std::uint32_t>(pixels.shape()[0]);
  const std::size_t row_bytes = pixels.bytes().size() / height;
  const bool is_floats = is_float(pixels.type());
  const bool is_big = pixels.bytes().size() > kMaxClassicBytes;
  move_all_texts_to_xmp(picture);
  if (is_big && !std::exchange(picture.exif, {}).empty()) leave_out(picture, "the EXIF data");
  const bool is_big_endian = TiffDirectories(view_of(picture.exif)).is_big_endian();

  Tiff tiff({}, is_big ? "w8" : is_big_endian ? "wb" : "wl");
  write_tiff_exif(tiff, view_of(picture.exif));
  tiff.set(TIFFTAG_IMAGEWIDTH, static_cast<std::uint32_t>(pixels.shape()[1]));
  tiff.set(TIFFTAG_IMAGELENGTH, height);
  tiff.set(TIFFTAG_SAMPLESPERPIXEL, static_cast<int>(pixels.shape()[2]));
  tiff.set(TIFFTAG_BITSPERSAMPLE, static_cast<int>(8 * size_of(pixels.type())));
  tiff.set(TIFFTAG_SAMPLEFORMAT, is_floats ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
  tiff.set(TIFFTAG_PHOTOMETRIC, colour_channels(pixels) == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
  tiff.set(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  const std::uint16_t alpha = is_floats ? EXTRASAMPLE_ASSOCALPHA : EXTRASAMPLE_UNASSALPHA;
  if (has_alpha_channel(pixels)) tiff.set(TIFFTAG_EXTRASAMPLES, 1, &alpha);
  tiff.set(TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
  tiff.set(TIFFTAG_ZIPQUALITY, kDeflateLevel);
  if (!is_floats) tiff.set(TIFFTAG_PREDICTOR, PREDICTOR_HORIZONTAL);
  if (const std::optional<Resolution>& resolution = picture.resolution) {
    tiff.set(TIFFTAG_XRESOLUTION, resolution->x);
    tiff.set(TIFFTAG_YRESOLUTION, resolution->y);
    tiff.set(TIFFTAG_RESOLUTIONUNIT, resolution->has_unit ? RESUNIT_INCH : RESUNIT_NONE);
  }
  tiff.set_blob(TIFFTAG_ICCPROFILE, view_of(picture.icc_profile));
  tiff.set_blob(TIFFTAG_XMLPACKET, picture.xmp);
  tiff.set_blob(TIFFTAG_PHOTOSHOP, picture.photoshop_resources);

  const auto rows = static_cast<std::uint32_t>(std::clamp<std::size_t>(kStripBytes / row_bytes, 1, height));
  tiff.set(TIFFTAG_ROWSPERSTRIP, rows);
  for (std::uint32_t top = 0; top < height; top += rows) {
    // libtiff swaps bytes in place, so it gets a copy.
    std::string strip(view_of(pixels.bytes()).substr(top * row_bytes, rows * row_bytes));
    tiff.check(TIFFWriteEncodedStrip(tiff.get(), top / rows, strip.data(), std::ssize(strip)) >= 0);
  }
  tiff.check(TIFFWriteDirectory(tiff.get()) != 0);
  // A failure sets the stream's error flag, which is checked later.
  std::fwrite(unsigned_data(tiff.bytes()), 1, tiff.bytes().size(), file);
}

}  // namespace impasto
