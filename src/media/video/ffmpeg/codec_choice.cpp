#include "media/video/ffmpeg/codec_choice.h"

#include <algorithm>

#include "base/text.h"
#include "media/video/ffmpeg/pixel_formats.h"

namespace impasto::video::ffmpeg {
namespace {

using Codecs = std::vector<const AVCodec*>;

/// Returns whether `id` is a delivery codec, which players expect in 4:2:0.
bool is_delivery_codec(AVCodecID id) {
  return is_any_of(id, {AV_CODEC_ID_H264, AV_CODEC_ID_HEVC, AV_CODEC_ID_VP9, AV_CODEC_ID_AV1});
}

int depth_of(AVPixelFormat format) { return av_pix_fmt_desc_get(format)->comp[0].depth; }

/// Returns whether `codec` is a hardware encoder. FFmpeg lists those even if the machine lacks the hardware.
bool needs_hardware(const AVCodec* codec) {
  return (codec->capabilities & (AV_CODEC_CAP_HARDWARE | AV_CODEC_CAP_HYBRID)) != 0;
}

/// Returns the encoders for a codec, with software encoders first.
Codecs encoders_of(AVCodecID id) {
  Codecs codecs;
  void* iterator = nullptr;
  while (const AVCodec* codec = av_codec_iterate(&iterator)) {
    if (codec->id == id && av_codec_is_encoder(codec) != 0 && codec->type == AVMEDIA_TYPE_VIDEO &&
        (codec->capabilities & AV_CODEC_CAP_EXPERIMENTAL) == 0)
      codecs.push_back(codec);
  }
  std::ranges::stable_sort(codecs, {}, needs_hardware);
  return codecs;
}

/// Returns the encoders that `name` selects. It may name an encoder or a codec.
Codecs named_codecs(const AVOutputFormat& container, const std::string& name) {
  const std::string lower = lower_case(name);
  const AVCodecDescriptor* descriptor =
      avcodec_descriptor_get_by_name(lower == "h265" ? "hevc" : lower.c_str());
  Codecs codecs;
  if (const AVCodec* codec = avcodec_find_encoder_by_name(lower.c_str())) {
    if (codec->type == AVMEDIA_TYPE_VIDEO) codecs = {codec};
  } else if (descriptor != nullptr) {
    codecs = encoders_of(descriptor->id);
  }
  if (codecs.empty()) fail("FFmpeg has no video encoder {:?}; `ffmpeg -encoders` lists those it has", name);
  if (avformat_query_codec(&container, codecs[0]->id, FF_COMPLIANCE_NORMAL) == 0)
    fail("a {} file cannot hold {}; choose another codec or file extension", container.name, codecs[0]->name);
  return codecs;
}

/// Returns whether the output should keep the input's codec: a lossless one, HEVC or ProRes. Others are
/// replaced by a better one.
bool is_worth_keeping(AVCodecID id) {
  const AVCodecDescriptor* descriptor = avcodec_descriptor_get(id);
  const bool is_lossless = descriptor != nullptr && (descriptor->props & AV_CODEC_PROP_LOSSY) == 0 &&
                           !is_any_of(id, {AV_CODEC_ID_RAWVIDEO, AV_CODEC_ID_GIF});
  return is_lossless || id == AV_CODEC_ID_HEVC || id == AV_CODEC_ID_PRORES;
}

bool suits_container(const AVOutputFormat& container, AVCodecID id) {
  if (is_named(container, {"mpegts"}))  // This muxer does not list its codecs.
    return is_any_of(id, {AV_CODEC_ID_H264, AV_CODEC_ID_HEVC, AV_CODEC_ID_MPEG2VIDEO, AV_CODEC_ID_MPEG4});
  // MP4 can store lossless codecs, but players do not expect them there.
  if (is_named(container, {"mp4"})) return is_delivery_codec(id) || id == AV_CODEC_ID_MPEG4;
  // The MOV muxer reports VP9 and AV1 as supported, as MP4's does, but then rejects them.
  if (is_named(container, {"mov"}) && is_any_of(id, {AV_CODEC_ID_VP9, AV_CODEC_ID_AV1})) return false;
  return id == container.video_codec || avformat_query_codec(&container, id, FF_COMPLIANCE_NORMAL) > 0;
}

Codecs default_codecs(const AVOutputFormat& container, const ContainerSource* input) {
  Codecs codecs;
  if (input != nullptr && is_worth_keeping(input->video().codecpar->codec_id))
    codecs = encoders_of(input->video().codecpar->codec_id);
  for (const char* name : {"libx264", "libx265", "libopenh264", "libvpx-vp9", "ffv1", "prores_ks"})
    codecs.push_back(avcodec_find_encoder_by_name(name));
  for (const AVCodecID id : {container.video_codec, AV_CODEC_ID_MPEG4})
    std::ranges::copy(encoders_of(id), std::back_inserter(codecs));
  std::erase_if(codecs, [&](const AVCodec* codec) {
    return codec == nullptr || needs_hardware(codec) || std::string_view(codec->name) == "libx264rgb" ||
           !suits_container(container, codec->id);
  });
  if (codecs.empty()) fail("FFmpeg has no video encoder for a {} file", container.name);
  return codecs;
}

/// Returns the encoder's pixel formats, without those whose alpha would not reach the file. An empty list
/// means that it accepts any.
std::vector<AVPixelFormat> usable_formats(const AVCodec& codec, const AVOutputFormat& container) {
  // Only Matroska and WebM can store the alpha of VP8 and VP9. Other delivery encoders accept alpha and
  // ignore it.
  const bool loses_alpha = is_any_of(codec.id, {AV_CODEC_ID_VP8, AV_CODEC_ID_VP9})
                               ? !is_named(container, {"matroska", "webm"})
                               : is_delivery_codec(codec.id);
  std::vector<AVPixelFormat> formats = pixel_formats_of(codec);
  if (loses_alpha) std::erase_if(formats, has_alpha_channel);
  return formats;
}

AVPixelFormat default_format(const AVCodec& codec, const std::vector<AVPixelFormat>& formats,
                             AVPixelFormat preferred) {
  if (codec.id == AV_CODEC_ID_GIF) return AV_PIX_FMT_PAL8;
  const auto has = [&](AVPixelFormat format) { return std::ranges::count(formats, format) > 0; };
  if (!is_rgb(preferred) || !is_delivery_codec(codec.id) || !has(AV_PIX_FMT_YUV420P))
    return nearest_of(formats, preferred);
  if (has_alpha_channel(preferred) && has(AV_PIX_FMT_YUVA420P)) return AV_PIX_FMT_YUVA420P;
  const bool is_high_bit_depth = depth_of(preferred) > 8;
  return is_high_bit_depth && has(AV_PIX_FMT_YUV420P10) ? AV_PIX_FMT_YUV420P10 : AV_PIX_FMT_YUV420P;
}

std::vector<CodecChoice> with_named_format(const Codecs& codecs, const AVOutputFormat& container,
                                           const VideoOptions& options) {
  const AVPixelFormat format = av_get_pix_fmt(lower_case(options.pixel_format).c_str());
  if (format == AV_PIX_FMT_NONE || (av_pix_fmt_desc_get(format)->flags & AV_PIX_FMT_FLAG_HWACCEL) != 0)
    fail("FFmpeg has no pixel format {:?}; `ffmpeg -pix_fmts` lists those it has", options.pixel_format);
  std::vector<CodecChoice> choices;
  for (const AVCodec* codec : codecs) {
    if (nearest_of(usable_formats(*codec, container), format) == format) choices.push_back({codec, format});
  }
  if (choices.empty()) {
    fail("{} does not take {} in a {} file; the nearest that it takes is {}", codecs[0]->name,
         av_get_pix_fmt_name(format), container.name,
         av_get_pix_fmt_name(nearest_of(usable_formats(*codecs[0], container), format)));
  }
  return choices;
}

}  // namespace

std::vector<CodecChoice> choose_codecs(const AVOutputFormat& container, AVPixelFormat preferred,
                                       const ContainerSource* input, const VideoOptions& options) {
  Codecs codecs =
      options.codec.empty() ? default_codecs(container, input) : named_codecs(container, options.codec);
  if (!options.pixel_format.empty()) return with_named_format(codecs, container, options);
  if (options.codec.empty()) {
    std::ranges::stable_partition(codecs, [&](const AVCodec* codec) {
      const AVPixelFormat nearest = nearest_of(usable_formats(*codec, container), preferred);
      // A delivery codec stores RGB as 4:2:0 whatever else it could hold, so only its depth counts.
      const bool fits = is_rgb(preferred) && is_delivery_codec(codec->id)
                            ? depth_of(nearest) >= depth_of(preferred)
                            : is_lossless_for(nearest, preferred);
      return fits && (has_alpha_channel(nearest) || !has_alpha_channel(preferred));
    });
  }
  std::vector<CodecChoice> choices;
  for (const AVCodec* codec : codecs)
    choices.push_back({codec, default_format(*codec, usable_formats(*codec, container), preferred)});
  return choices;
}

}  // namespace impasto::video::ffmpeg
