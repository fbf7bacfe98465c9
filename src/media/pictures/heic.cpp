// Decodes HEIC with libheif, which also applies the container's crop and orientation.
#include <libheif/heif.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/text.h"
#include "media/lazy_function.h"
#include "media/pictures/bytes.h"
#include "media/pictures/codecs.h"
#include "media/pictures/colour_tags.h"
#include "media/pictures/exif.h"
#include "media/pictures/samples.h"
#include "platform/dynamic_library.h"

namespace impasto {
namespace heic {
namespace {

void* find_function(const char* name) {
  static const DynamicLibrary library("heif", 1);
  if (void* function = library.find(name)) return function;
  fail("that needs libheif ({}); install it", library.is_loaded() ? name : library.error());
}

IMPASTO_LAZY(heif_context_alloc);
IMPASTO_LAZY(heif_context_free);
IMPASTO_LAZY(heif_context_get_number_of_top_level_images);
IMPASTO_LAZY(heif_context_get_primary_image_handle);
IMPASTO_LAZY(heif_context_read_from_memory_without_copy);
IMPASTO_LAZY(heif_decode_image);
IMPASTO_LAZY(heif_image_get_bits_per_pixel_range);
IMPASTO_LAZY(heif_image_get_height);
IMPASTO_LAZY(heif_image_get_plane_readonly);
IMPASTO_LAZY(heif_image_get_width);
IMPASTO_LAZY(heif_image_handle_get_height);
IMPASTO_LAZY(heif_image_handle_get_list_of_metadata_block_IDs);
IMPASTO_LAZY(heif_image_handle_get_luma_bits_per_pixel);
IMPASTO_LAZY(heif_image_handle_get_metadata);
IMPASTO_LAZY(heif_image_handle_get_metadata_content_type);
IMPASTO_LAZY(heif_image_handle_get_metadata_size);
IMPASTO_LAZY(heif_image_handle_get_metadata_type);
IMPASTO_LAZY(heif_image_handle_get_nclx_color_profile);
IMPASTO_LAZY(heif_image_handle_get_number_of_auxiliary_images);
IMPASTO_LAZY(heif_image_handle_get_raw_color_profile);
IMPASTO_LAZY(heif_image_handle_get_raw_color_profile_size);
IMPASTO_LAZY(heif_image_handle_get_width);
IMPASTO_LAZY(heif_image_handle_has_alpha_channel);
IMPASTO_LAZY(heif_image_handle_is_premultiplied_alpha);
IMPASTO_LAZY(heif_image_handle_release);
IMPASTO_LAZY(heif_image_release);
IMPASTO_LAZY(heif_init);
IMPASTO_LAZY(heif_nclx_color_profile_free);

struct Deleter {
  void operator()(heif_context* context) const { heif_context_free(context); }
  void operator()(heif_image* image) const { heif_image_release(image); }
  void operator()(heif_image_handle* handle) const { heif_image_handle_release(handle); }
};

void check(const heif_error& error) {
  if (error.code != heif_error_Ok)
    fail("{}", error.subcode == heif_suberror_End_of_data ? kTruncatedMessage : trimmed(error.message));
}

Tensor read_pixels(const heif_image_handle* handle) {
  check_pixel_count(heif_image_handle_get_height(handle), heif_image_handle_get_width(handle));
  const bool has_alpha = heif_image_handle_has_alpha_channel(handle) != 0;
  const bool is_deep = heif_image_handle_get_luma_bits_per_pixel(handle) > 8;
  const heif_chroma chroma =
      is_deep ? (has_alpha ? heif_chroma_interleaved_RRGGBBAA_LE : heif_chroma_interleaved_RRGGBB_LE)
              : (has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB);
  heif_image* image = nullptr;
  check(heif_decode_image(handle, &image, heif_colorspace_RGB, chroma, nullptr));
  const std::unique_ptr<heif_image, Deleter> owner(image);

  const std::int64_t height = heif_image_get_height(image, heif_channel_interleaved);
  Tensor pixels = allocate_pixels(is_deep ? DataType::UInt16 : DataType::UInt8, height,
                                  heif_image_get_width(image, heif_channel_interleaved), has_alpha ? 4 : 3);
  int pitch = 0;
  const std::uint8_t* rows = heif_image_get_plane_readonly(image, heif_channel_interleaved, &pitch);
  const std::size_t row_bytes = pixels.bytes().size() / height;
  for (std::int64_t y = 0; y < height; ++y)
    std::copy_n(rows + y * pitch, row_bytes, &pixels.values<std::uint8_t>()[y * row_bytes]);
  if (is_deep) {
    const std::uint32_t white =
        (1U << std::clamp(heif_image_get_bits_per_pixel_range(image, heif_channel_interleaved), 8, 16)) - 1;
    for (std::uint16_t& sample : pixels.values<std::uint16_t>())
      sample = (std::min<std::uint32_t>(sample, white) * 65535 + white / 2) / white;
  }
  if (heif_image_handle_is_premultiplied_alpha(handle) != 0) unpremultiply(pixels);
  return pixels;
}

void read_colours(const heif_image_handle* handle, Picture& picture) {
  picture.icc_profile.resize(heif_image_handle_get_raw_color_profile_size(handle));
  if (!picture.icc_profile.empty())
    return check(heif_image_handle_get_raw_color_profile(handle, picture.icc_profile.data()));
  heif_color_profile_nclx* codes = nullptr;
  if (heif_image_handle_get_nclx_color_profile(handle, &codes).code != heif_error_Ok) return;
  const auto tags = cicp_chunk(codes->color_primaries, codes->transfer_characteristics);
  heif_nclx_color_profile_free(codes);
  if (tags) picture.png_chunks["cICP"] = *tags;
}

void read_metadata(const heif_image_handle* handle, Picture& picture) {
  std::array<heif_item_id, 16> blocks{};
  const int count =
      heif_image_handle_get_list_of_metadata_block_IDs(handle, nullptr, blocks.data(), blocks.size());
  for (const heif_item_id id : std::span(blocks).first(count)) {
    std::string bytes(heif_image_handle_get_metadata_size(handle, id), '\0');
    check(heif_image_handle_get_metadata(handle, id, bytes.data()));
    if (std::string_view(heif_image_handle_get_metadata_type(handle, id)) == "Exif") {
      ByteCursor block{bytes};  // It starts with the offset of the TIFF header.
      block.take(block.take_big_endian(4));
      picture.exif = bytes_of(block.rest);
    } else if (std::string_view(heif_image_handle_get_metadata_content_type(handle, id)) ==
               "application/rdf+xml") {
      picture.xmp = bytes;
    }
  }
  set_exif_orientation(picture, 1);
}

Picture decode(std::string_view file) {
  check_boxes_whole(file);
  [[maybe_unused]] static const heif_error kLoadsPlugins = heif_init(nullptr);
  const std::unique_ptr<heif_context, Deleter> context(heif_context_alloc());
  check(heif_context_read_from_memory_without_copy(context.get(), unsigned_data(file), file.size(), nullptr));
  heif_image_handle* handle = nullptr;
  check(heif_context_get_primary_image_handle(context.get(), &handle));
  const std::unique_ptr<heif_image_handle, Deleter> owner(handle);
  Picture picture{read_pixels(handle)};
  read_colours(handle, picture);
  read_metadata(handle, picture);
  if (heif_context_get_number_of_top_level_images(context.get()) > 1 ||
      heif_image_handle_get_number_of_auxiliary_images(handle, LIBHEIF_AUX_IMAGE_FILTER_OMIT_ALPHA) > 0)
    leave_out(picture, "the further pictures in the file, such as an HDR gain map or a depth map");
  return picture;
}

}  // namespace
}  // namespace heic

Picture decode_heic(std::string_view file, const Selection& /*selection*/) { return heic::decode(file); }

}  // namespace impasto
