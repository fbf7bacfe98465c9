#include "media/video/ffmpeg/encoder.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/text.h"
#include "frames/texture.h"
#include "media/video/ffmpeg/pixel_formats.h"

namespace impasto::video::ffmpeg {
namespace {

/// For x264 this is a CRF of 17, where the loss is hard to see.
constexpr int kUsualQuality = 67;

const AVCodec* find_named(const std::string& name) {
  const std::string lower = lower_case(name);
  const AVCodec* codec = avcodec_find_encoder_by_name(lower.c_str());
  const AVCodecDescriptor* about = avcodec_descriptor_get_by_name(lower == "h265" ? "hevc" : lower.c_str());
  if (codec == nullptr && about != nullptr) codec = avcodec_find_encoder(about->id);
  if (codec == nullptr || codec->type != AVMEDIA_TYPE_VIDEO)
    fail("FFmpeg has no video encoder {:?}; `ffmpeg -encoders` lists those it has", name);
  return codec;
}

/// A codec that is current, or one for editing, stays. Others give way to a better one.
bool is_worth_keeping(AVCodecID id) {
  const AVCodecDescriptor* about = avcodec_descriptor_get(id);
  const bool is_lossless =
      about != nullptr && (about->props & AV_CODEC_PROP_LOSSY) == 0 && id != AV_CODEC_ID_RAWVIDEO;
  return is_lossless || id == AV_CODEC_ID_HEVC || id == AV_CODEC_ID_PRORES;
}

const AVCodec* choose_codec(const AVOutputFormat& container, AVPixelFormat wanted, const Original* original,
                            const std::string& name) {
  const auto fits = [&](const AVCodec* codec) {
    return avformat_query_codec(&container, codec->id, FF_COMPLIANCE_NORMAL);
  };
  if (!name.empty()) {
    const AVCodec* codec = find_named(name);
    if (fits(codec) == 0)
      fail("a {} file cannot hold {}; choose another codec or ending", container.name, codec->name);
    return codec;
  }
  std::vector<const AVCodec*> candidates;
  if (original != nullptr && is_worth_keeping(original->video().codecpar->codec_id))
    candidates.push_back(avcodec_find_encoder(original->video().codecpar->codec_id));
  for (const char* each : {"libx264", "libx265", "libvpx-vp9", "ffv1", "prores_ks"})
    candidates.push_back(avcodec_find_encoder_by_name(each));
  const bool takes_h264 = std::string_view(container.name) == "mpegts";  // It does not say so itself.
  std::erase_if(candidates, [&](const AVCodec* codec) {
    return codec == nullptr || (fits(codec) <= 0 && !(takes_h264 && codec->id == AV_CODEC_ID_H264));
  });
  if (const AVCodec* usual = avcodec_find_encoder(container.video_codec)) candidates.push_back(usual);
  if (candidates.empty()) fail("FFmpeg has no video encoder for a {} file", container.name);
  // Only Matroska has a place for the alpha of VP9.
  const bool drops_vp9_alpha = (av_pix_fmt_desc_get(wanted)->flags & AV_PIX_FMT_FLAG_ALPHA) != 0 &&
                               container.extensions != nullptr &&
                               !std::string_view(container.extensions).starts_with("webm") &&
                               std::string_view(container.name) != "matroska";
  return std::ranges::max(candidates, {}, [&](const AVCodec* codec) {
    return holds(nearest_of(pixel_formats_of(*codec), wanted), wanted) &&
           !(drops_vp9_alpha && codec->id == AV_CODEC_ID_VP9);
  });
}

/// The file's own, unless the result has other channels.
AVPixelFormat wanted_format(const PixelFormat& result, const Original* original) {
  if (original != nullptr) {
    const auto stored = static_cast<AVPixelFormat>(original->first_frame().format);
    if (texture_format(nearest_texture_format(stored))->layout == result.layout && stored != AV_PIX_FMT_PAL8)
      return stored;
  }
  return ffmpeg_format(result);
}

/// What the model writes for a codec's pixel format, with the colours of `wanted` as far as that has them.
PixelFormat format_for(const AVCodec& codec, AVPixelFormat stored, const Texture& wanted) {
  PixelFormat format = *texture_format(nearest_texture_format(stored));
  const PixelFormat& like = wanted.format;
  const bool must_be_full = is_full_range(stored) || codec.id == AV_CODEC_ID_MJPEG;
  format.limited = !must_be_full &&
                   (is_yuv(format) ? like.limited || !is_yuv(like) : colours_of(format) == 1 && like.limited);
  format.matrix = codec.id == AV_CODEC_ID_MJPEG ? Matrix::Bt601
                  : is_yuv(like)                ? like.matrix
                                                : usual_matrix(wanted.size);
  format.siting = like.siting;
  return format;
}

/// A result is always tagged, since a player would guess by its new size.
void tag_colours(AVCodecContext& codec, const PixelFormat& format, Size input_size, const AVFrame* original) {
  codec.color_range = format.limited ? AVCOL_RANGE_MPEG : AVCOL_RANGE_JPEG;
  if (original != nullptr) {
    codec.color_primaries = original->color_primaries;
    codec.color_trc = original->color_trc;
  }
  if (!is_yuv(format)) {
    if (colours_of(format) == 3) codec.colorspace = AVCOL_SPC_RGB;
    return;
  }
  codec.chroma_sample_location = std::array{AVCHROMA_LOC_LEFT, AVCHROMA_LOC_CENTER,
                                            AVCHROMA_LOC_TOPLEFT}[static_cast<int>(format.siting)];
  if (original != nullptr && matrix_of(original->colorspace) == format.matrix) {
    codec.colorspace = original->colorspace;
    return;
  }
  const bool is_pal = input_size.height == 576;
  codec.colorspace = std::array{is_pal ? AVCOL_SPC_BT470BG : AVCOL_SPC_SMPTE170M, AVCOL_SPC_BT709,
                                AVCOL_SPC_BT2020_NCL}[static_cast<int>(format.matrix)];
}

/// Each encoder has its own scale, on which less is better.
void set_quality(AVCodecContext& codec, int quality, Dictionary& options) {
  const double loss = 1 - quality / 100.0;
  const bool has_private_options = codec.codec->priv_class != nullptr;
  for (const char* name : {"crf", "cq"}) {
    const AVOption* option =
        has_private_options ? av_opt_find(codec.priv_data, name, nullptr, 0, 0) : nullptr;
    if (option == nullptr) continue;
    options.set(name, std::to_string(std::lround(loss * (option->max == 63 ? 63 : 51))));
    codec.bit_rate = 0;
    return;
  }
  if (codec.codec_id == AV_CODEC_ID_PRORES) return;  // Its profiles set the quality.
  codec.flags |= AV_CODEC_FLAG_QSCALE;
  const double finest_first =
      codec.codec_id == AV_CODEC_ID_THEORA ? 10 * (1 - loss) : 1 + 30 * loss * loss * loss;
  codec.global_quality = static_cast<int>(std::lround(FF_QP2LAMBDA * finest_first));
}

/// These count frames and not time.
bool needs_even_rate(const AVOutputFormat& container, AVCodecID codec) {
  const std::string_view name = container.name;
  return name == "avi" || name == "ogv" || name == "mxf" || codec == AV_CODEC_ID_MPEG1VIDEO ||
         codec == AV_CODEC_ID_MPEG2VIDEO;
}

void set_timing(AVCodecContext& codec, const AVOutputFormat& container, const StreamInfo& stream) {
  constexpr int kFinestMpeg4Unit = 60000;
  codec.framerate = {stream.frame_rate.numerator, stream.frame_rate.denominator};
  codec.time_base = {stream.time_unit.numerator, stream.time_unit.denominator};
  if (codec.codec_id == AV_CODEC_ID_MPEG4 && codec.time_base.den > kFinestMpeg4Unit)
    codec.time_base = {1, kFinestMpeg4Unit};
  if (needs_even_rate(container, codec.codec_id)) codec.time_base = av_inv_q(codec.framerate);
  if (stream.pixel_aspect.numerator > 0)
    codec.sample_aspect_ratio = {stream.pixel_aspect.numerator, stream.pixel_aspect.denominator};
  codec.field_order =
      std::array{AV_FIELD_PROGRESSIVE, AV_FIELD_TT, AV_FIELD_BB}[static_cast<int>(stream.fields)];
}

void start(AVCodecContext& codec, const VideoOptions& given) {
  Dictionary options;
  set_quality(codec, given.quality.value_or(kUsualQuality), options);
  const std::string_view name = codec.codec->name;
  if (name == "libx265") options.set("x265-params", "log-level=error");
  // Their defaults take seconds for each frame.
  if (name == "libvpx-vp9" || name == "libaom-av1") {
    options.set("cpu-used", name == "libaom-av1" ? "6" : "4");
    options.set("row-mt", "1");
  }
  for (const auto& [key, value] : given.codec_options) options.set(key, value);
  check(avcodec_open2(&codec, codec.codec, options.address()));
  for (const auto& entry : given.codec_options) {
    if (av_dict_get(*options.address(), entry.first.c_str(), nullptr, 0) != nullptr)
      fail("it has no option {:?}", entry.first);
  }
}

}  // namespace

Encoder open_encoder(const AVOutputFormat& container, const Texture& wanted, const StreamInfo& stream,
                     const Original* original, const Context& context) {
  const AVPixelFormat wished = wanted_format(wanted.format, original);
  const AVCodec& codec = *choose_codec(container, wished, original, context.options.codec);
  const AVPixelFormat stored = nearest_of(pixel_formats_of(codec), wished);
  if (!holds(stored, wished)) {
    context.notes.add(fmt::format("{} cannot hold {}, so the result is {}", codec.name,
                                  av_get_pix_fmt_name(wished), av_get_pix_fmt_name(stored)),
                      "codec");
  }
  Encoder encoder{owned(avcodec_alloc_context3(&codec)), wanted};
  const PixelFormat& format = encoder.frame.format = format_for(codec, stored, wanted);
  Size& size = encoder.frame.size;
  if (is_yuv(format) && (codec.id == AV_CODEC_ID_H264 || codec.id == AV_CODEC_ID_HEVC)) {
    size = {round_up(size.width, format.chroma.width), round_up(size.height, format.chroma.height)};
    if (size != wanted.size)
      context.notes.add(fmt::format("stretched the result to {}x{}, since {} needs even sides", size.width,
                                    size.height, codec.name));
  }

  AVCodecContext& settings = *encoder.codec;
  settings.width = static_cast<int>(size.width);
  settings.height = static_cast<int>(size.height);
  settings.pix_fmt = stored;
  settings.thread_count = 0;
  if ((container.flags & AVFMT_GLOBALHEADER) != 0) settings.flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
  const AVFrame* first = original != nullptr ? &original->first_frame() : nullptr;
  if (codec.id == AV_CODEC_ID_PRORES && original != nullptr &&
      original->video().codecpar->codec_id == codec.id)
    settings.profile = original->video().codecpar->profile;
  set_timing(settings, container, stream);
  tag_colours(settings, format, first != nullptr ? Size{first->width, first->height} : size, first);
  try {
    start(settings, context.options);
  } catch (const Error& error) {
    fail("the encoder {} refuses: {}", codec.name, error.what());
  }
  return encoder;
}

}  // namespace impasto::video::ffmpeg
