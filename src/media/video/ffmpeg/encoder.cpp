#include "media/video/ffmpeg/encoder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "frames/texture.h"
#include "media/video/ffmpeg/codec_choice.h"
#include "media/video/ffmpeg/hardware.h"
#include "media/video/ffmpeg/hdr.h"
#include "media/video/ffmpeg/pixel_formats.h"

namespace impasto::video::ffmpeg {
namespace {

/// The default quality. For x264 it is a CRF of 17, at which the loss is hard to see.
constexpr int kDefaultQuality = 67;

/// Returns the input's pixel format, unless the result has a different channel layout or the input is
/// paletted.
AVPixelFormat preferred_format(const PixelFormat& result, const ContainerSource* input) {
  if (input != nullptr) {
    const auto stored = static_cast<AVPixelFormat>(input->first_frame().format);
    if (texture_format(nearest_texture_format(stored))->layout == result.layout && stored != AV_PIX_FMT_PAL8)
      return stored;
  }
  return ffmpeg_format(result);
}

/// Tells which colour tags reach a player, through either the container or the bitstream's headers.
struct TagSupport {
  TagSupport(const AVOutputFormat& container, AVCodecID codec, const Colorimetry& colours) {
    range = is_named(container, {"matroska", "webm"}) ||
            is_any_of(codec, {AV_CODEC_ID_H264, AV_CODEC_ID_HEVC, AV_CODEC_ID_VP9, AV_CODEC_ID_AV1});
    // FFmpeg writes QuickTime's 'colr' box only if all its fields are known.
    const bool has_colr = is_quicktime(container) && colours.primaries != Colorimetry::kUnspecified &&
                          colours.transfer != Colorimetry::kUnspecified;
    matrix = range || has_colr || is_any_of(codec, {AV_CODEC_ID_MPEG2VIDEO, AV_CODEC_ID_PRORES});
  }

  bool range;
  bool matrix;  ///< Whether the matrix is stored, and with it the primaries and the transfer.
};

/// Returns the format that the model writes for a codec's pixel format. It has the range and matrix of
/// `requested` where those can be tagged, and otherwise the ones that players assume.
PixelFormat format_for(const CodecChoice& choice, const Texture& requested, TagSupport tags) {
  PixelFormat format = *texture_format(nearest_texture_format(choice.format));
  const PixelFormat& like = requested.format;
  const bool is_jpeg = choice.codec->id == AV_CODEC_ID_MJPEG;
  format.limited = is_yuv(format) ? like.limited || !is_yuv(like) || !tags.range
                                  : colours_of(format) == 1 && like.limited && tags.range;
  if (is_jpeg || is_full_range(choice.format)) format.limited = false;
  format.matrix = is_jpeg                       ? Matrix::Bt601
                  : is_yuv(like) && tags.matrix ? like.matrix
                                                : default_matrix(requested.size);
  format.siting = like.siting;
  return format;
}

/// Sets the colour tags. The output is always tagged, since a player would otherwise guess from its new size.
void tag_colours(AVCodecContext& codec, const PixelFormat& format, const Colorimetry& colours,
                 const AVFrame* input) {
  codec.color_range = format.limited ? AVCOL_RANGE_MPEG : AVCOL_RANGE_JPEG;
  codec.color_primaries = static_cast<AVColorPrimaries>(colours.primaries);
  codec.color_trc = static_cast<AVColorTransferCharacteristic>(colours.transfer);
  if (!is_yuv(format)) {
    if (colours_of(format) == 3) codec.colorspace = AVCOL_SPC_RGB;
    return;
  }
  codec.chroma_sample_location = std::array{AVCHROMA_LOC_LEFT, AVCHROMA_LOC_CENTER,
                                            AVCHROMA_LOC_TOPLEFT}[static_cast<int>(format.siting)];
  if (input != nullptr && matrix_of(input->colorspace) == format.matrix) {
    codec.colorspace = input->colorspace;
    return;
  }
  const bool is_pal = (input != nullptr ? input->height : codec.height) == 576;
  codec.colorspace = std::array{is_pal ? AVCOL_SPC_BT470BG : AVCOL_SPC_SMPTE170M, AVCOL_SPC_BT709,
                                AVCOL_SPC_BT2020_NCL}[static_cast<int>(format.matrix)];
}

/// Maps `quality` (0 to 100) to the encoder's own CRF, CQ, QP or qscale setting.
void set_quality(AVCodecContext& codec, int quality, Dictionary& options) {
  const double loss = 1 - quality / 100.0;
  const bool has_private_options = codec.codec->priv_class != nullptr;
  const bool is_rav1e = std::string_view(codec.codec->name) == "librav1e";
  for (const char* name : {"crf", is_rav1e ? "qp" : "cq"}) {
    const AVOption* option =
        has_private_options ? av_opt_find(codec.priv_data, name, nullptr, 0, 0) : nullptr;
    if (option == nullptr) continue;
    const double worst = option->max == 63 || is_rav1e ? option->max : 51;
    // Where the default is 0, as for SVT-AV1 and NVENC, 0 means that the option is unset.
    const long best = option->default_val.i64 == 0 ? 1 : 0;
    options.set(name, std::to_string(std::max(std::lround(loss * worst), best)));
    codec.bit_rate = 0;
    return;
  }
  if (std::string_view(codec.codec->name) == "libopenh264") {
    // It has no constant quality, so its rate control is left with one quantiser to choose from.
    codec.qmin = codec.qmax = std::max(static_cast<int>(std::lround(loss * 51)), 1);
    return;
  }
  if (codec.codec_id == AV_CODEC_ID_PRORES) return;  // In ProRes, the profile sets the quality.
  codec.flags |= AV_CODEC_FLAG_QSCALE;
  const double qscale = codec.codec_id == AV_CODEC_ID_THEORA ? 10 * (1 - loss) : 1 + 30 * loss * loss * loss;
  codec.global_quality = static_cast<int>(std::lround(FF_QP2LAMBDA * qscale));
}

/// Returns whether the container or codec counts frames instead of storing timestamps.
bool needs_constant_frame_rate(const AVOutputFormat& container, AVCodecID codec) {
  return is_named(container, {"avi", "ogv", "mxf"}) ||
         is_any_of(codec, {AV_CODEC_ID_MPEG1VIDEO, AV_CODEC_ID_MPEG2VIDEO});
}

void set_timing(AVCodecContext& codec, const AVOutputFormat& container, const StreamInfo& stream) {
  constexpr int kMaxMpeg4Timescale = 60000;
  codec.framerate = {stream.frame_rate.numerator, stream.frame_rate.denominator};
  codec.time_base = {stream.time_base.numerator, stream.time_base.denominator};
  if (codec.codec_id == AV_CODEC_ID_MPEG4 && codec.time_base.den > kMaxMpeg4Timescale)
    codec.time_base = {1, kMaxMpeg4Timescale};
  if (codec.codec_id == AV_CODEC_ID_GIF) codec.time_base = {1, 100};
  if (needs_constant_frame_rate(container, codec.codec_id)) codec.time_base = av_inv_q(codec.framerate);
  if (stream.sample_aspect_ratio.numerator > 0)
    codec.sample_aspect_ratio = {stream.sample_aspect_ratio.numerator,
                                 stream.sample_aspect_ratio.denominator};
}

void set_field_order(AVCodecContext& codec, FieldOrder field_order) {
  codec.field_order =
      std::array{AV_FIELD_PROGRESSIVE, AV_FIELD_TT, AV_FIELD_BB}[static_cast<int>(field_order)];
  // These encoders flag a frame as interlaced only with interlaced coding, which needs an even field height.
  if (field_order != FieldOrder::Progressive && codec.height % 4 == 0 &&
      is_any_of(codec.codec_id,
                {AV_CODEC_ID_H264, AV_CODEC_ID_MPEG2VIDEO, AV_CODEC_ID_MPEG4, AV_CODEC_ID_PRORES}))
    codec.flags |= AV_CODEC_FLAG_INTERLACED_DCT | AV_CODEC_FLAG_INTERLACED_ME;
}

/// Sets the option through which x264, x265 or SVT-AV1 takes its own parameters, such as "x265-params". The
/// user's parameters come last, so they override Impasto's.
void set_library_parameters(std::string_view encoder, const Colorimetry& colours,
                            const VideoOptions& video_options, Dictionary& options) {
  if (!is_any_of<std::string_view>(encoder, {"libx264", "libx265", "libsvtav1"})) return;
  std::vector<std::string> parameters = hdr_parameters(encoder, colours);
  // x265 and SVT-AV1 size their thread pools by the machine, and ignore FFmpeg's thread count for that.
  if (encoder == "libx265")
    parameters.push_back(fmt::format("log-level=error:pools={}", thread_count(video_options)));
  if (encoder == "libsvtav1") parameters.push_back(fmt::format("lp={}", thread_count(video_options)));
  const std::string option = fmt::format("{}-params", encoder.substr(3));
  if (video_options.codec_options.contains(option))
    parameters.push_back(video_options.codec_options.at(option));
  if (!parameters.empty()) options.set(option, fmt::to_string(fmt::join(parameters, ":")));
}

void open_codec(AVCodecContext& codec, const Colorimetry& colours, const VideoOptions& video_options) {
  Dictionary options;
  set_quality(codec, video_options.quality.value_or(kDefaultQuality), options);
  const std::string_view name = codec.codec->name;
  // x265 treats the count as its number of frame threads, which it derives better from the size of its pool.
  codec.thread_count = name == "libx265"   ? 0
                       : name == "libx264" ? thread_count(video_options)
                                           : std::min(thread_count(video_options), kMaxCodecThreads);
  // At their default speed, libvpx and libaom take seconds per frame.
  if (name == "libvpx-vp9" || name == "libaom-av1") {
    options.set("cpu-used", name == "libaom-av1" ? "6" : "4");
    options.set("row-mt", "1");
  }
  // OpenH264 would write no keyframe after the first, so that a player could not seek.
  if (name == "libopenh264") codec.gop_size = 120;
  // Each GIF frame has its own palette, so none can be stored as a difference from the previous one.
  if (name == "gif") options.set("gifflags", "0");
  for (const auto& [key, value] : video_options.codec_options) options.set(key, value);
  set_library_parameters(name, colours, video_options, options);
  check(avcodec_open2(&codec, codec.codec, options.address()));
  for (const auto& entry : video_options.codec_options) {
    if (av_dict_get(*options.address(), entry.first.c_str(), nullptr, 0) != nullptr)
      fail("it has no option {:?}", entry.first);
  }
}

Encoder open_choice(const CodecChoice& choice, const AVOutputFormat& container, const Texture& requested,
                    const StreamInfo& stream, const ContainerSource* input, const Context& context) {
  const AVCodecID id = choice.codec->id;
  Encoder encoder{owned(avcodec_alloc_context3(choice.codec)), requested};
  const PixelFormat& format = encoder.frame.format =
      format_for(choice, requested, {container, id, stream.colorimetry});
  Size& size = encoder.frame.size;
  if (is_yuv(format) && (id == AV_CODEC_ID_H264 || id == AV_CODEC_ID_HEVC))
    size = {round_up(size.width, format.chroma.width), round_up(size.height, format.chroma.height)};

  AVCodecContext& settings = *encoder.codec;
  settings.width = static_cast<int>(size.width);
  settings.height = static_cast<int>(size.height);
  settings.pix_fmt = choice.format;
  if ((container.flags & AVFMT_GLOBALHEADER) != 0) settings.flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
  const AVFrame* first = input != nullptr ? &input->first_frame() : nullptr;
  // A ProRes profile also fixes chroma subsampling and alpha, so it is kept only if the subsampling is
  // unchanged.
  if (id == AV_CODEC_ID_PRORES && first != nullptr && input->video().codecpar->codec_id == id &&
      av_pix_fmt_desc_get(static_cast<AVPixelFormat>(first->format))->log2_chroma_w ==
          av_pix_fmt_desc_get(choice.format)->log2_chroma_w)
    settings.profile = input->video().codecpar->profile;
  set_timing(settings, container, stream);
  set_field_order(settings,
                  size.height == requested.size.height ? stream.field_order : FieldOrder::Progressive);
  tag_colours(settings, format, stream.colorimetry, first);
  take_device_frames(settings, context.pool.device());
  if (settings.hw_frames_ctx != nullptr) encoder.device_frames = owned(av_buffer_ref(settings.hw_frames_ctx));
  open_codec(settings, stream.colorimetry, context.options);
  return encoder;
}

void note_losses(const Encoder& encoder, const AVOutputFormat& container, AVPixelFormat preferred,
                 Size requested_size, const Colorimetry& colours, const Context& context) {
  const AVCodecContext& codec = *encoder.codec;
  const char* name = codec.codec->name;
  const AVPixelFormat format = stored_format(codec.pix_fmt, codec.hw_frames_ctx);
  if (context.options.pixel_format.empty() && format != AV_PIX_FMT_PAL8 &&
      !is_lossless_for(format, preferred)) {
    const char* stored = av_get_pix_fmt_name(format);
    if (is_rgb(preferred)) {
      context.notes.add(fmt::format("stored the RGB result as {}", stored), "pixel_format");
    } else {
      context.notes.add(
          fmt::format("{} cannot hold {}, so the result is {}", name, av_get_pix_fmt_name(preferred), stored),
          "codec");
    }
  }
  if (encoder.frame.size != requested_size)
    context.notes.add(fmt::format("stretched the result to {}x{}, since {} needs even dimensions",
                                  codec.width, codec.height, name));
  if (colours.is_beyond_sdr() && !TagSupport(container, codec.codec_id, colours).matrix) {
    context.notes.add(
        fmt::format("{} in a {} file cannot be tagged as HDR or BT.2020, so it will look pale; MKV can", name,
                    container.name));
  }
}

}  // namespace

CodecContext reopen_encoder(const AVCodecContext& drained, const Colorimetry& colours,
                            const VideoOptions& options) {
  CodecContext codec = owned(avcodec_alloc_context3(drained.codec));
  const auto copy = [&](auto... members) { ((*codec.*members = drained.*members), ...); };
  using C = AVCodecContext;
  copy(&C::width, &C::height, &C::pix_fmt, &C::flags, &C::framerate, &C::time_base, &C::sample_aspect_ratio,
       &C::field_order, &C::color_range, &C::color_primaries, &C::color_trc, &C::colorspace,
       &C::chroma_sample_location);
  if (drained.codec_id == AV_CODEC_ID_PRORES) copy(&C::profile);
  if (drained.hw_frames_ctx != nullptr)
    codec->hw_frames_ctx = allocated(av_buffer_ref(drained.hw_frames_ctx));
  open_codec(*codec, colours, options);
  if (stream_signature(*codec) != stream_signature(drained))
    fail("the encoder {} cannot be restarted, which --resume needs", codec->codec->name);
  return codec;
}

std::string stream_signature(const AVCodecContext& encoder) {
  return fmt::format("{} {}x{} {} {:02x}", encoder.codec->name, encoder.width, encoder.height,
                     av_get_pix_fmt_name(stored_format(encoder.pix_fmt, encoder.hw_frames_ctx)),
                     fmt::join(std::span(encoder.extradata, encoder.extradata_size), ""));
}

Encoder open_encoder(const AVOutputFormat& container, const Texture& requested, const StreamInfo& stream,
                     const ContainerSource* input, const Context& context) {
  const VideoOptions& options = context.options;
  // The encoder would accept these options and then misinterpret its input frames.
  if (options.codec_options.contains("pixel_format") || options.codec_options.contains("pix_fmt"))
    fail("the pixel format is not a codec option; use --pixel-format");
  if (options.codec_options.contains("video_size")) fail("the size is not a codec option; use --size");

  const AVPixelFormat preferred = preferred_format(requested.format, input);
  const std::vector<CodecChoice> choices = choose_codecs(container, preferred, input, options);
  std::string first_error;
  for (const CodecChoice& choice : choices) {
    try {
      Encoder encoder = open_choice(choice, container, requested, stream, input, context);
      note_losses(encoder, container, preferred, requested.size, stream.colorimetry, context);
      if (!first_error.empty())
        context.notes.add(fmt::format("used {}, since {}", choice.codec->name, first_error), "codec");
      return encoder;
    } catch (const Error& error) {
      if (first_error.empty())
        first_error = fmt::format("the encoder {} refuses: {}", choice.codec->name, error.what());
      // The user's options may be the cause, and they were meant for this encoder, so no other is tried.
      if (!options.codec_options.empty()) break;
    }
  }
  const bool has_tried_others = choices.size() > 1 && options.codec_options.empty();
  fail("{}{}", first_error, has_tried_others ? "; the other encoders refuse too" : "");
}

}  // namespace impasto::video::ffmpeg
