#include <webp/decode.h>
#include <webp/encode.h>
#include <webp/mux.h>

#include <memory>

#include "media/pictures/codec.h"

namespace impasto {
namespace {

using Mux = std::unique_ptr<WebPMux, void (*)(WebPMux*)>;

WebPData data_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

void check(VP8StatusCode status) {
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status != VP8_STATUS_OK) fail("{}", status == VP8_STATUS_NOT_ENOUGH_DATA ? kCutOff : "it is damaged");
}

std::vector<std::byte> chunk(const Mux& mux, const char* name) {
  WebPData data{};
  if (mux) WebPMuxGetChunk(mux.get(), name, &data);
  return copy_of(data.bytes, data.size);
}

Picture decode_webp(std::span<const std::byte> file) {
  const WebPData data = data_of(file);
  WebPDecoderConfig decoder;
  WebPInitDecoderConfig(&decoder);
  check(WebPGetFeatures(data.bytes, data.size, &decoder.input));
  if (decoder.input.has_animation != 0) fail("it is animated, and only still pictures are read");

  const bool has_alpha = decoder.input.has_alpha != 0;
  Tensor pixels =
      allocate_pixels(DataType::UInt8, decoder.input.height, decoder.input.width, has_alpha ? 4 : 3);
  decoder.output.colorspace = has_alpha ? MODE_RGBA : MODE_RGB;
  decoder.output.is_external_memory = 1;
  decoder.output.u.RGBA = {pixels.values<std::uint8_t>().data(),
                           static_cast<int>(pixels.count() / decoder.input.height), pixels.bytes().size()};
  check(WebPDecode(data.bytes, data.size, &decoder));
  const Mux mux(WebPMuxCreate(&data, 0), WebPMuxDelete);
  return {pixels, chunk(mux, "ICCP"), chunk(mux, "EXIF")};
}

WebPConfig settings_for(std::optional<int> quality) {
  WebPConfig settings;
  WebPConfigInit(&settings);
  settings.exact = 1;  // The colours under transparent pixels stay.
  if (quality) {
    settings.quality = static_cast<float>(*quality);
    settings.use_sharp_yuv = 1;
  } else {
    WebPConfigLosslessPreset(&settings, 2);  // More effort takes longer than the network, and gains little.
  }
  return settings;
}

/// A file without metadata.
std::string compress(const Tensor& pixels, std::optional<int> quality) {
  const auto height = static_cast<int>(pixels.shape()[0]);
  const auto width = static_cast<int>(pixels.shape()[1]);
  if (std::max(width, height) > WEBP_MAX_DIMENSION)
    fail("WebP holds at most {} pixels a side, and this is {}x{}; PNG has room", WEBP_MAX_DIMENSION, width,
         height);
  const int channels = pixels.shape()[2] % 2 == 0 ? 4 : 3;
  std::vector<std::uint8_t> samples(std::size_t{1} * width * height * channels);
  for (int y = 0; y < height; ++y)
    narrow_row(pixels, y, channels, &samples[std::size_t{1} * y * width * channels]);

  std::string file;
  WebPPicture picture;
  WebPPictureInit(&picture);
  const std::unique_ptr<WebPPicture, void (*)(WebPPicture*)> owner(&picture, WebPPictureFree);
  picture.use_argb = 1;
  picture.width = width;
  picture.height = height;
  picture.custom_ptr = &file;
  picture.writer = [](const std::uint8_t* data, std::size_t size, const WebPPicture* of) {
    static_cast<std::string*>(of->custom_ptr)->append(reinterpret_cast<const char*>(data), size);
    return 1;
  };
  const WebPConfig settings = settings_for(quality);
  if ((channels == 4 ? WebPPictureImportRGBA : WebPPictureImportRGB)(&picture, samples.data(),
                                                                     width * channels) == 0 ||
      WebPEncode(&settings, &picture) == 0)
    fail("libwebp could not encode it (error {}); PNG may", static_cast<int>(picture.error_code));
  return file;
}

void encode_webp(const Picture& picture, std::optional<int> quality, std::FILE* file) {
  const std::string plain = compress(picture.pixels, quality);
  const WebPData image = data_of(std::as_bytes(std::span(plain)));
  const Mux mux(WebPMuxCreate(&image, 0), WebPMuxDelete);
  const auto add = [&](const char* name, const std::vector<std::byte>& content) {
    const WebPData data = data_of(content);
    return content.empty() || WebPMuxSetChunk(mux.get(), name, &data, 0) == WEBP_MUX_OK;
  };
  WebPData whole{};
  const std::unique_ptr<WebPData, void (*)(WebPData*)> owner(&whole, WebPDataClear);
  if (!mux || !add("ICCP", picture.icc_profile) || !add("EXIF", picture.exif) ||
      WebPMuxAssemble(mux.get(), &whole) != WEBP_MUX_OK)
    throw std::bad_alloc();
  std::fwrite(whole.bytes, 1, whole.size, file);  // The stream keeps a failure.
}

}  // namespace

Codec webp_codec() {
  return {.name = "WebP",
          .signature = "WEBP",
          .signature_offset = 8,
          .endings = {".webp"},
          .has_alpha = true,
          .has_grey = false,
          .decode = decode_webp,
          .encode = encode_webp};
}

}  // namespace impasto
