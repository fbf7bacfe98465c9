// Decodes and encodes still and animated WebP with libwebp.
#include <webp/decode.h>
#include <webp/demux.h>
#include <webp/encode.h>
#include <webp/mux.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "media/pictures/bytes.h"
#include "media/pictures/canvas.h"
#include "media/pictures/codecs.h"
#include "media/pictures/exif.h"
#include "media/pictures/photoshop.h"
#include "media/pictures/samples.h"
#include "media/pictures/text_metadata.h"

namespace impasto {
namespace {

using Mux = std::unique_ptr<WebPMux, void (*)(WebPMux*)>;

WebPData data_of(std::string_view bytes) { return {unsigned_data(bytes), bytes.size()}; }

void check(VP8StatusCode status) {
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status != VP8_STATUS_OK)
    fail("{}", status == VP8_STATUS_NOT_ENOUGH_DATA ? kTruncatedMessage : "it is damaged");
}

/// Reads the metadata by walking the RIFF chunks directly, because libwebp cannot list unknown chunks.
void read_webp_metadata(std::string_view file, Picture& picture) {
  ByteCursor riff{file.substr(4)};
  const std::uint32_t riff_size = riff.take_little_endian(4);
  ByteCursor cursor{riff.take(riff_size)};
  leave_out_trailer(picture, riff.rest);
  cursor.skip("WEBP");
  while (cursor.rest.size() >= 8) {
    const std::string_view type = cursor.take(4);
    const std::uint32_t size = cursor.take_little_endian(4);
    const std::string_view data = cursor.take(size);
    cursor.take(size % 2);
    if (data.size() < size) {
      picture.is_cut_off = true;
    } else if (type == "ICCP") {
      picture.icc_profile = bytes_of(data);
    } else if (type == "EXIF") {
      picture.exif = bytes_of(data);
    } else if (type == "XMP ") {
      picture.xmp = data;
    } else if (!type.starts_with("VP8") && type != "ALPH" && type != "ANIM" && type != "ANMF") {
      leave_out(picture, fmt::format("the WebP chunk {:?}", type));
    }
  }
  // The final padding byte may be missing.
  picture.is_cut_off |= file.size() + 1 < std::size_t{riff_size} + 8;
}

/// Decodes a still file or one frame's bitstream. For truncated data it returns the rows decoded so far.
Tensor decode_bitstream(WebPData data, bool is_cut_off) {
  WebPDecoderConfig config;
  WebPInitDecoderConfig(&config);
  check(WebPGetFeatures(data.bytes, data.size, &config.input));
  const bool has_alpha = config.input.has_alpha != 0;
  Tensor pixels =
      allocate_pixels(DataType::UInt8, config.input.height, config.input.width, has_alpha ? 4 : 3);
  config.output.colorspace = has_alpha ? MODE_RGBA : MODE_RGB;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {pixels.values<std::uint8_t>().data(),
                          static_cast<int>(pixels.count() / config.input.height), pixels.bytes().size()};
  if (!is_cut_off) {
    check(WebPDecode(data.bytes, data.size, &config));
    return pixels;
  }
  const std::unique_ptr<WebPIDecoder, void (*)(WebPIDecoder*)> decoder(WebPIDecode(nullptr, 0, &config),
                                                                       WebPIDelete);
  if (!decoder) throw std::bad_alloc();
  if (const VP8StatusCode status = WebPIUpdate(decoder.get(), data.bytes, data.size);
      status != VP8_STATUS_SUSPENDED)
    check(status);
  int rows = 0;
  WebPIDecGetRGB(decoder.get(), &rows, nullptr, nullptr, nullptr);
  return top_rows(pixels, rows);
}

void decode_webp_animation(WebPData file, FrameSelection frames, Picture& picture) {
  WebPDemuxState state{};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> demuxer(WebPDemuxPartial(&file, &state),
                                                                     WebPDemuxDelete);
  if (!demuxer) throw Error(picture.is_cut_off ? kTruncatedMessage : "it is damaged");
  const auto feature = [&](WebPFormatFeature which) { return WebPDemuxGetI(demuxer.get(), which); };
  std::uint32_t count = feature(WEBP_FF_FRAME_COUNT);
  if (frames == FrameSelection::First && count > 1) {
    count = 1;
    leave_out(picture, kLaterFrames);
  }
  Canvas canvas(feature(WEBP_FF_CANVAS_HEIGHT), feature(WEBP_FF_CANVAS_WIDTH), count);
  WebPIterator frame;
  for (int number = 1; number <= static_cast<int>(count); ++number) {
    if (WebPDemuxGetFrame(demuxer.get(), number, &frame) == 0 || frame.complete == 0) break;
    const bool clears = frame.dispose_method == WEBP_MUX_DISPOSE_BACKGROUND;
    canvas.draw({.pixels = decode_bitstream(frame.fragment, false),
                 .left = frame.x_offset,
                 .top = frame.y_offset,
                 .blends = frame.blend_method == WEBP_MUX_BLEND,
                 .disposal = clears ? Subframe::Disposal::Background : Subframe::Disposal::None,
                 .delay = {static_cast<std::uint32_t>(frame.duration), 1000}});
  }
  picture.animation.plays = feature(WEBP_FF_LOOP_COUNT);
  // Encoders set the file's alpha flag even for frames that merely blend, so the pixels decide on alpha.
  std::move(canvas).finish(picture, false);
}

WebPConfig settings_for(std::optional<int> quality) {
  WebPConfig settings;
  WebPConfigInit(&settings);
  settings.exact = 1;  // This preserves the RGB values under transparent pixels.
  if (quality) {
    settings.quality = static_cast<float>(*quality);
    settings.use_sharp_yuv = 1;
  } else {
    // A higher effort level takes longer than the network and gains little.
    WebPConfigLosslessPreset(&settings, 2);
  }
  return settings;
}

/// Encodes `pixels` as a still WebP file without metadata.
std::string compress_webp(const Tensor& pixels, std::optional<int> quality) {
  const auto height = static_cast<int>(pixels.shape()[0]);
  const auto width = static_cast<int>(pixels.shape()[1]);
  if (std::max(width, height) > WEBP_MAX_DIMENSION)
    fail("WebP holds at most {} pixels a side, and this is {}x{}; PNG has room", WEBP_MAX_DIMENSION, width,
         height);
  const int channels = has_alpha_channel(pixels) ? 4 : 3;
  std::vector<std::uint8_t> samples(std::size_t{1} * width * height * channels);
  for (int y = 0; y < height; ++y)
    convert_row_to_8_bits(pixels, y, channels, &samples[std::size_t{1} * y * width * channels]);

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

void check(WebPMuxError status) {
  if (status == WEBP_MUX_MEMORY_ERROR) throw std::bad_alloc();
  if (status != WEBP_MUX_OK)
    fail("libwebp could not assemble it (error {}); PNG may", static_cast<int>(status));
}

/// Adds every frame at full size. libwebp's own animation encoder would merge identical frames.
void add_frames(const Mux& mux, const Picture& picture, std::optional<int> quality) {
  constexpr long long kMaxDurationMs = (1 << 24) - 1;
  const Animation& animation = picture.animation;
  const WebPMuxAnimParams parameters{.loop_count = static_cast<int>(std::min(animation.plays, 0xFFFFU))};
  check(WebPMuxSetAnimationParams(mux.get(), &parameters));
  double milliseconds = 0;  // Rounding timestamps instead of delays preserves the total duration.
  for (std::size_t index = 0; index < animation.delays.size(); ++index) {
    const std::string still =
        compress_webp(index == 0 ? picture.pixels : animation.later_frames[index - 1], quality);
    const long long start = std::llround(milliseconds);
    milliseconds += 1000.0 * animation.delays[index].numerator / animation.delays[index].denominator;
    const WebPMuxFrameInfo frame{
        .bitstream = data_of(still),
        .duration = static_cast<int>(std::min(std::llround(milliseconds) - start, kMaxDurationMs)),
        .id = WEBP_CHUNK_ANMF,
        .dispose_method = WEBP_MUX_DISPOSE_NONE,
        .blend_method = WEBP_MUX_NO_BLEND};
    check(WebPMuxPushFrame(mux.get(), &frame, 1));
  }
}

}  // namespace

Picture decode_webp(std::string_view file, const Selection& selection) {
  WebPBitstreamFeatures features;
  check(WebPGetFeatures(unsigned_data(file), file.size(), &features));
  Picture picture;
  read_webp_metadata(file, picture);
  if (features.has_animation != 0) {
    decode_webp_animation(data_of(file), selection.frames, picture);
  } else {
    picture.pixels = decode_bitstream(data_of(file), picture.is_cut_off);
  }
  return picture;
}

void encode_webp(Picture& picture, std::optional<int> quality, std::FILE* file) {
  // WebP can store the resolution, IPTC data and texts only in EXIF and XMP.
  if (picture.resolution) set_exif_resolution(picture.exif, *picture.resolution);
  copy_iptc_to_xmp(picture);
  leave_out_other_resources(picture);
  move_all_texts_to_xmp(picture);

  const Mux mux(WebPMuxNew(), WebPMuxDelete);
  if (!mux) throw std::bad_alloc();
  if (picture.animation.later_frames.empty()) {
    const std::string still = compress_webp(picture.pixels, quality);
    const WebPData image = data_of(still);
    check(WebPMuxSetImage(mux.get(), &image, 1));
  } else {
    add_frames(mux, picture, quality);
  }
  const auto add = [&](const char* type, std::string_view content) {
    const WebPData data = data_of(content);
    if (!content.empty()) check(WebPMuxSetChunk(mux.get(), type, &data, 0));
  };
  add("ICCP", view_of(picture.icc_profile));
  add("EXIF", view_of(picture.exif));
  add("XMP ", picture.xmp);
  WebPData assembled{};
  const std::unique_ptr<WebPData, void (*)(WebPData*)> owner(&assembled, WebPDataClear);
  check(WebPMuxAssemble(mux.get(), &assembled));
  // A failure sets the stream's error flag, which is checked later.
  std::fwrite(assembled.bytes, 1, assembled.size, file);
}

}  // namespace impasto
