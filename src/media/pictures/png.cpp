#include <png.h>
#include <zlib.h>

#include <array>
#include <bit>
#include <cstring>

#include "media/pictures/codec.h"

namespace impasto {
namespace {

[[noreturn]] void on_error(png_structp png, const char* message) {
  static_cast<ErrorTrap*>(png_get_error_ptr(png))->raise(message);
}

/// libpng warns only of what leaves the pixels intact.
void on_warning(png_structp /*png*/, const char* /*message*/) {}

/// Owns libpng's state for one file.
struct Png {
  enum class Mode { Read, Write };

  explicit Png(Mode chosen)
      : mode(chosen),
        state((mode == Mode::Read ? png_create_read_struct : png_create_write_struct)(
            PNG_LIBPNG_VER_STRING, &trap, on_error, on_warning)),
        info(png_create_info_struct(state)) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_user_limits(state, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    // Profiles pass through unjudged, and a broken one costs only itself.
    png_set_option(state, PNG_SKIP_sRGB_CHECK_PROFILE, PNG_OPTION_ON);
    png_set_benign_errors(state, 1);
    // So do these, as if libpng did not know them.
    png_set_keep_unknown_chunks(state, PNG_HANDLE_CHUNK_ALWAYS,
                                reinterpret_cast<png_const_bytep>("cHRM\0cICP\0gAMA\0sRGB"), 4);
  }
  Png(const Png&) = delete;
  Png& operator=(const Png&) = delete;
  ~Png() {
    mode == Mode::Read ? png_destroy_read_struct(&state, &info, nullptr)
                       : png_destroy_write_struct(&state, &info);
  }

  ErrorTrap trap;
  Mode mode;
  png_structp state;
  png_infop info;
};

void use_native_byte_order(png_structp png) {
  if constexpr (std::endian::native == std::endian::little) png_set_swap(png);
}

void read_from_memory(png_structp png, png_bytep to, std::size_t count) {
  auto& rest = *static_cast<std::span<const std::byte>*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, kCutOff);
  std::memcpy(to, rest.data(), count);
  rest = rest.subspan(count);
}

std::vector<std::byte> icc_profile(const Png& png) {
  png_charp name = nullptr;
  int compression = 0;
  png_bytep data = nullptr;
  png_uint_32 size = 0;
  png_get_iCCP(png.state, png.info, &name, &compression, &data, &size);
  return copy_of(data, size);
}

std::vector<std::byte> exif(const Png& png) {
  png_bytep data = nullptr;
  png_uint_32 size = 0;
  png_get_eXIf_1(png.state, png.info, &size, &data);
  return copy_of(data, size);
}

std::map<std::string, std::vector<std::byte>> colour_chunks(const Png& png) {
  png_unknown_chunkp first = nullptr;
  const int count = png_get_unknown_chunks(png.state, png.info, &first);
  std::map<std::string, std::vector<std::byte>> chunks;
  for (const png_unknown_chunk& chunk : std::span(first, count))
    chunks[reinterpret_cast<const char*>(chunk.name)] = copy_of(chunk.data, chunk.size);
  return chunks;
}

void write_chunk(const Png& png, const std::string& name, const std::vector<std::byte>& data) {
  if (name.size() != 4 || data.empty()) return;
  png_write_chunk(png.state, reinterpret_cast<png_const_bytep>(name.data()),
                  reinterpret_cast<png_const_bytep>(data.data()), data.size());
}

/// Palettes, depths under 8 and transparent colours all expand to plain channels.
Tensor allocate_expanded(const Png& png) {
  const int colour_type = png_get_color_type(png.state, png.info);
  const bool colour = (colour_type & PNG_COLOR_MASK_COLOR) != 0;
  const bool alpha =
      (colour_type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png.state, png.info, PNG_INFO_tRNS) != 0;
  return allocate_pixels(png_get_bit_depth(png.state, png.info) == 16 ? DataType::UInt16 : DataType::UInt8,
                         png_get_image_height(png.state, png.info), png_get_image_width(png.state, png.info),
                         (colour ? 3 : 1) + (alpha ? 1 : 0));
}

Picture decode_png(std::span<const std::byte> file) {
  Png png(Png::Mode::Read);
  png.trap.run([&] {
    png_set_read_fn(png.state, &file, read_from_memory);
    png_read_info(png.state, png.info);
  });
  Tensor pixels = allocate_expanded(png);
  const std::int64_t height = pixels.shape()[0];
  const std::size_t row_bytes = pixels.bytes().size() / height;
  png.trap.run([&] {
    png_set_expand(png.state);
    use_native_byte_order(png.state);
    const int passes = png_set_interlace_handling(png.state);
    png_read_update_info(png.state, png.info);
    if (png_get_rowbytes(png.state, png.info) != row_bytes) png_error(png.state, "its chunks disagree");
    for (std::int64_t row = 0; row < passes * height; ++row) {
      png_read_row(png.state, &pixels.values<png_byte>()[row % height * row_bytes], nullptr);
    }
    png_read_end(png.state, png.info);
  });
  return {pixels, icc_profile(png), exif(png), colour_chunks(png)};
}

void encode_png(const Picture& picture, std::optional<int> /*quality*/, std::FILE* file) {
  constexpr std::array kColourTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                       PNG_COLOR_TYPE_RGB_ALPHA};
  const Tensor& pixels = picture.pixels;
  const Shape& shape = pixels.shape();
  const std::size_t row_bytes = pixels.bytes().size() / shape[0];
  const std::string exif_name = "eXIf";
  Png png(Png::Mode::Write);
  png.trap.run([&] {
    png_init_io(png.state, file);
    png_set_IHDR(png.state, png.info, shape[1], shape[0], 8 * static_cast<int>(size_of(pixels.type())),
                 kColourTypes[shape[2] - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    if (!picture.icc_profile.empty()) {
      png_set_iCCP(png.state, png.info, "ICC profile", PNG_COMPRESSION_TYPE_DEFAULT,
                   reinterpret_cast<png_const_bytep>(picture.icc_profile.data()), picture.icc_profile.size());
    }
    // In photos, searching for filters and matches takes longer than most networks do, and gains little.
    png_set_filter(png.state, PNG_FILTER_TYPE_DEFAULT, PNG_FILTER_PAETH);
    png_set_compression_strategy(png.state, Z_RLE);
    png_write_info(png.state, png.info);
    for (const auto& [name, data] : picture.png_chunks) write_chunk(png, name, data);
    write_chunk(png, exif_name, picture.exif);
    use_native_byte_order(png.state);
    for (std::int64_t row = 0; row < shape[0]; ++row) {
      png_write_row(png.state, &pixels.values<png_byte>()[row * row_bytes]);
    }
    png_write_end(png.state, nullptr);
  });
}

}  // namespace

Codec png_codec() {
  return {.name = "PNG",
          .signature = "\x89PNG",
          .endings = {".png"},
          .has_alpha = true,
          .has_16_bits = true,
          .decode = decode_png,
          .encode = encode_png};
}

}  // namespace impasto
