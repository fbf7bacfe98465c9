// The table of picture formats. One whose library the build lacks is still recognised, so that the error
// names it.
#include "media/pictures/codecs.h"

#include <algorithm>
#include <array>

#include "media/pictures/bytes.h"

namespace impasto {
namespace {

using namespace std::string_view_literals;

/// Returns whether an ISO base media file lists one of these brands in its first box.
bool has_brand(std::string_view start, std::initializer_list<std::string_view> brands) {
  ByteCursor file{start};
  const std::uint32_t size = std::max<std::uint32_t>(file.take_big_endian(4), 4);
  ByteCursor box{file.take(size - 4)};
  if (!box.skip("ftyp")) return false;
  while (!box.rest.empty()) {
    if (std::ranges::count(brands, box.take(4)) > 0) return true;
  }
  return false;
}

/// Two letters are a weak signature, so the size of the second header must be a known one too.
bool is_bmp(std::string_view start) {
  ByteCursor file{start};
  if (!file.skip("BM")) return false;
  file.take(12);
  const std::uint32_t size = file.take_little_endian(4);
  return std::ranges::count(std::array{12U, 40U, 52U, 56U, 64U, 108U, 124U}, size) > 0;
}

bool is_tiff(std::string_view start) {
  return std::ranges::count(std::array{"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}, start.substr(0, 4)) > 0;
}

}  // namespace

std::span<const Codec> codecs() {
  static const Codec kCodecs[] = {
      {.name = "PNG",
       .recognises = [](std::string_view start) { return start.starts_with("\x89PNG"); },
       .extensions = {".png", ".apng"},
       .has_alpha = true,
       .has_16_bits = true,
       .has_animation = true,
       .has_png_chunks = true,
       .has_quality = false,
       .decode = decode_png,
       .encode = encode_png},
      {.name = "JPEG",
       .recognises = [](std::string_view start) { return start.starts_with("\xFF\xD8\xFF"); },
       .extensions = {".jpg", ".jpeg", ".jpe", ".jfif"},
       .decode = decode_jpeg,
       .encode = encode_jpeg},
      {.name = "WebP",
       .recognises = [](std::string_view start) { return start.find("WEBP", 8) == 8; },
       .extensions = {".webp"},
       .has_alpha = true,
       .has_grey = false,
       .has_animation = true,
       .decode = decode_webp,
       .encode = encode_webp},
      {.name = "BMP",
       .recognises = is_bmp,
       .extensions = {".bmp"},
       .has_alpha = true,
       .has_grey = false,
       .has_quality = false,
       .decode = decode_bmp,
       .encode = encode_bmp},
      {.name = "TIFF",
       .recognises = is_tiff,
       .extensions = {".tif", ".tiff"},
       .has_alpha = true,
       .has_16_bits = true,
       .has_floats = true,
       .has_quality = false,
#ifdef IMPASTO_HAS_TIFF
       .decode = decode_tiff,
       .encode = encode_tiff,
#endif
       .library = "libtiff"},
      {.name = "AVIF",
       .recognises = [](std::string_view start) { return has_brand(start, {"avif", "avis"}); },
       .extensions = {".avif"},
       .has_alpha = true,
       .has_16_bits = true,
       .has_cicp = true,
#ifdef IMPASTO_HAS_AVIF
       .decode = decode_avif,
       .encode = encode_avif,
#endif
       .library = "libavif"},
      {.name = "HEIC",
       .recognises = [](std::string_view start) { return has_brand(start, {"heic", "heix", "mif1"}); },
       .extensions = {".heic", ".heif", ".hif"},
#ifdef IMPASTO_HAS_HEIC
       .decode = decode_heic,
#endif
       .library = "libheif"},
      {.name = "OpenEXR",
       .recognises = [](std::string_view start) { return start.starts_with("v/1\1"); },
       .extensions = {".exr"},
       .has_alpha = true,
       .has_floats = true,
       .has_integers = false,
       .has_quality = false,
#ifdef IMPASTO_HAS_EXR
       .decode = decode_exr,
       .encode = encode_exr,
#endif
       .library = "OpenEXR"},
      // A name that ends in .gif is a video's, which FFmpeg writes.
      {.name = "GIF",
       .recognises = [](std::string_view start) { return start.starts_with("GIF8"); },
#ifdef IMPASTO_HAS_GIF
       .decode = decode_gif,
#endif
       .library = "giflib"},
  };
  return kCodecs;
}

}  // namespace impasto
