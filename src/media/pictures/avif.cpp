// Decodes and encodes AVIF with libavif.
#include <avif/avif.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "media/lazy_function.h"
#include "media/pictures/bytes.h"
#include "media/pictures/codecs.h"
#include "media/pictures/colour_tags.h"
#include "media/pictures/exif.h"
#include "media/pictures/photoshop.h"
#include "media/pictures/samples.h"
#include "media/pictures/text_metadata.h"
#include "platform/dynamic_library.h"
#include "platform/thread_pool.h"

namespace impasto {
namespace avif {
namespace {

void* find_function(const char* name) {
  static const DynamicLibrary library("avif", AVIF_VERSION_MAJOR == 0 ? 15 : 15 + AVIF_VERSION_MAJOR);
  if (void* function = library.find(name)) return function;
  fail("that needs libavif ({}); install it", library.is_loaded() ? name : library.error());
}

IMPASTO_LAZY(avifDecoderCreate);
IMPASTO_LAZY(avifDecoderDestroy);
IMPASTO_LAZY(avifDecoderNextImage);
IMPASTO_LAZY(avifDecoderParse);
IMPASTO_LAZY(avifDecoderSetIOMemory);
IMPASTO_LAZY(avifEncoderCreate);
IMPASTO_LAZY(avifEncoderDestroy);
IMPASTO_LAZY(avifEncoderWrite);
IMPASTO_LAZY(avifImageCreate);
IMPASTO_LAZY(avifImageDestroy);
IMPASTO_LAZY(avifImageRGBToYUV);
IMPASTO_LAZY(avifImageSetMetadataExif);
IMPASTO_LAZY(avifImageSetMetadataXMP);
IMPASTO_LAZY(avifImageSetProfileICC);
IMPASTO_LAZY(avifImageYUVToRGB);
IMPASTO_LAZY(avifResultToString);
IMPASTO_LAZY(avifRGBImageSetDefaults);
IMPASTO_LAZY(avifRWDataFree);

struct Deleter {
  void operator()(avifDecoder* decoder) const { avifDecoderDestroy(decoder); }
  void operator()(avifEncoder* encoder) const { avifEncoderDestroy(encoder); }
  void operator()(avifImage* image) const { avifImageDestroy(image); }
  void operator()(avifRWData* data) const { avifRWDataFree(data); }
};

template <class T>
std::unique_ptr<T, Deleter> owned(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return std::unique_ptr<T, Deleter>(object);
}

void check(avifResult result) {
  if (result != AVIF_RESULT_OK)
    throw Error(result == AVIF_RESULT_TRUNCATED_DATA ? kTruncatedMessage : avifResultToString(result));
}

std::string_view text_of(const avifRWData& data) {
  return view_of(std::as_bytes(std::span(data.data, data.size)));
}

/// Returns a view of RGB or RGBA pixels.
avifRGBImage rgb_view(const avifImage& image, Tensor& pixels) {
  avifRGBImage view;
  avifRGBImageSetDefaults(&view, &image);
  view.depth = 8 * size_of(pixels.type());
  view.format = has_alpha_channel(pixels) ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
  view.pixels = pixels.values<std::uint8_t>().data();
  view.rowBytes = pixels.bytes().size() / image.height;
  return view;
}

/// The container turns a picture anticlockwise and then mirrors it. Any orientation in EXIF is not to be
/// used.
int orientation_of(const avifImage& image) {
  constexpr int kOrientations[4][3] = {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}};
  const auto [mirror_axis] = image.imir;  // The versions of libavif name this member differently.
  return kOrientations[(image.transformFlags & AVIF_TRANSFORM_IROT) != 0 ? image.irot.angle % 4 : 0]
                      [(image.transformFlags & AVIF_TRANSFORM_IMIR) != 0 ? 1 + mirror_axis % 2 : 0];
}

/// Crops to the clean aperture, which is a size and the offset of its centre from the picture's.
Tensor cropped(const Tensor& pixels, const avifCleanApertureBox& box) {
  const auto ratio = [](std::uint32_t numerator, std::uint32_t denominator) {
    return 1.0 * static_cast<std::int32_t>(numerator) / std::max(denominator, 1U);
  };
  const Shape& shape = pixels.shape();
  const std::int64_t width = std::llround(ratio(box.widthN, box.widthD));
  const std::int64_t height = std::llround(ratio(box.heightN, box.heightD));
  const std::int64_t left =
      std::llround(0.5 * static_cast<double>(shape[1] - width) + ratio(box.horizOffN, box.horizOffD));
  const std::int64_t top =
      std::llround(0.5 * static_cast<double>(shape[0] - height) + ratio(box.vertOffN, box.vertOffD));
  if (left < 0 || top < 0 || left + width > shape[1] || top + height > shape[0])
    fail("its crop lies outside the picture");
  Tensor result = allocate_pixels(pixels.type(), height, width, shape[2]);
  const std::size_t pixel_bytes = shape[2] * size_of(pixels.type());
  for (std::int64_t y = 0; y < height; ++y) {
    std::ranges::copy(
        pixels.bytes().subspan(((top + y) * shape[1] + left) * pixel_bytes, width * pixel_bytes),
        &result.bytes()[y * width * pixel_bytes]);
  }
  return result;
}

Picture decode(std::string_view file) {
  check_boxes_whole(file);
  const auto decoder = owned(avifDecoderCreate());
  decoder->maxThreads = available_cores();
  decoder->strictFlags = AVIF_STRICT_DISABLED;
  check(avifDecoderSetIOMemory(decoder.get(), unsigned_data(file), file.size()));
  check(avifDecoderParse(decoder.get()));
  check(avifDecoderNextImage(decoder.get()));
  const avifImage& image = *decoder->image;
  const bool has_alpha = image.alphaPlane != nullptr;
  Picture picture{allocate_pixels(image.depth > 8 ? DataType::UInt16 : DataType::UInt8, image.height,
                                  image.width, has_alpha ? 4 : 3)};
  avifRGBImage view = rgb_view(image, picture.pixels);
  check(avifImageYUVToRGB(&image, &view));
  if (image.yuvFormat == AVIF_PIXEL_FORMAT_YUV400)
    picture.pixels = select_channels(picture.pixels, has_alpha ? std::vector{0, 3} : std::vector{0});
  if ((image.transformFlags & AVIF_TRANSFORM_CLAP) != 0) picture.pixels = cropped(picture.pixels, image.clap);

  picture.icc_profile = bytes_of(text_of(image.icc));
  if (const auto tags = cicp_chunk(image.colorPrimaries, image.transferCharacteristics);
      tags && image.icc.size == 0)
    picture.png_chunks["cICP"] = *tags;
  picture.xmp = text_of(image.xmp);
  picture.exif = bytes_of(text_of(image.exif));
  set_exif_orientation(picture, orientation_of(image));
  if (decoder->imageCount > 1) leave_out(picture, kLaterFrames);
  return picture;
}

void add_metadata(Picture& picture, avifImage& image) {
  // AVIF can store the resolution, IPTC data and texts only in EXIF and XMP.
  if (picture.resolution) set_exif_resolution(picture.exif, *picture.resolution);
  copy_iptc_to_xmp(picture);
  leave_out_other_resources(picture);
  move_all_texts_to_xmp(picture);
  const auto add = [&](const auto& setter, std::string_view bytes) {
    if (bytes.empty()) return;
#if AVIF_VERSION_MAJOR >= 1
    check(setter(&image, unsigned_data(bytes), bytes.size()));
#else
    setter(&image, unsigned_data(bytes), bytes.size());
#endif
  };
  add(avifImageSetProfileICC, view_of(picture.icc_profile));
  add(avifImageSetMetadataExif, view_of(picture.exif));
  add(avifImageSetMetadataXMP, picture.xmp);
  if (const std::string_view tags = view_of(picture.png_chunks["cICP"]); tags.size() == 4) {
    image.colorPrimaries = unsigned_data(tags)[0];
    image.transferCharacteristics = unsigned_data(tags)[1];
  } else if (picture.icc_profile.empty()) {
    image.colorPrimaries = AVIF_COLOR_PRIMARIES_BT709;
    image.transferCharacteristics = AVIF_TRANSFER_CHARACTERISTICS_SRGB;
  }
}

void encode(Picture& picture, int quality, std::FILE* file) {
  constexpr int kDeepBits = 12;
  constexpr int kSpeed = 8;  // A lower speed takes longer than the network and gains little.
  Tensor pixels = picture.pixels;
  const bool is_grey = colour_channels(pixels) == 1;
  const bool is_deep = pixels.type() == DataType::UInt16;
  if (is_grey)
    pixels =
        select_channels(pixels, has_alpha_channel(pixels) ? std::vector{0, 0, 0, 1} : std::vector{0, 0, 0});
  if (is_deep) leave_out(picture, "the lowest 4 of 16 bits, since AVIF holds 12");
  const auto image = owned(avifImageCreate(pixels.shape()[1], pixels.shape()[0], is_deep ? kDeepBits : 8,
                                           is_grey ? AVIF_PIXEL_FORMAT_YUV400 : AVIF_PIXEL_FORMAT_YUV444));
  // Only the identity matrix is lossless, and it compresses worse.
  image->matrixCoefficients =
      quality == 100 && !is_grey ? AVIF_MATRIX_COEFFICIENTS_IDENTITY : AVIF_MATRIX_COEFFICIENTS_BT601;
  add_metadata(picture, *image);
  const avifRGBImage view = rgb_view(*image, pixels);
  check(avifImageRGBToYUV(image.get(), &view));

  const auto encoder = owned(avifEncoderCreate());
  encoder->maxThreads = available_cores();
  encoder->speed = kSpeed;
  encoder->minQuantizer = encoder->maxQuantizer = ((100 - quality) * AVIF_QUANTIZER_WORST_QUALITY + 50) / 100;
  encoder->minQuantizerAlpha = encoder->maxQuantizerAlpha = AVIF_QUANTIZER_LOSSLESS;
  avifRWData encoded{};
  const auto owner = owned(&encoded);
  check(avifEncoderWrite(encoder.get(), image.get(), &encoded));
  // A failure sets the stream's error flag, which is checked later.
  std::fwrite(encoded.data, 1, encoded.size, file);
}

}  // namespace
}  // namespace avif

Picture decode_avif(std::string_view file, const Selection& /*selection*/) { return avif::decode(file); }

void encode_avif(Picture& picture, std::optional<int> quality, std::FILE* file) {
  constexpr int kDefaultQuality = 90;
  avif::encode(picture, quality.value_or(kDefaultQuality), file);
}

}  // namespace impasto
