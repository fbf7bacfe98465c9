#include "media/video/ffmpeg/encoder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "frames/texture.h"
#include "media/video/ffmpeg/codec_choice.h"
#include "media/video/ffmpeg/hdr.h"
#include "media/video/ffmpeg/pixel_formats.h"

namespace impasto::video::ffmpeg {
namespace {

/// For x264 this is a CRF of 17, where the loss is hard to see.
constexpr int kUsualQuality = 67;

/// The file's own, unless the result has other channels.
AVPixelFormat wanted_format(const PixelFormat& result, const Original* original) {
  if (original != nullptr) {
    const auto stored = static_cast<AVPixelFormat>(original->first_frame().format);
    if (texture_format(nearest_texture_format(stored))->layout == result.layout && stored != AV_PIX_FMT_PAL8)
      return stored;
  }
  return ffmpeg_format(result);
}

/// The colour tags that reach a player, in the container or in the codec's own headers.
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
  bool matrix;  ///< The primaries and the transfer go with it.
};

/// What the model writes for a codec's pixel format. It has the colours of `wanted` where those can be
/// tagged, and else those that players assume.
PixelFormat format_for(const CodecChoice& choice, const Texture& wanted, TagSupport tags) {
  PixelFormat format = *texture_format(nearest_texture_format(choice.format));
  const PixelFormat& like = wanted.format;
  const bool is_jpeg = choice.codec->id == AV_CODEC_ID_MJPEG;
  format.limited = is_yuv(format) ? like.limited || !is_yuv(like) || !tags.range
                                  : colours_of(format) == 1 && like.limited && tags.range;
  if (is_jpeg || is_full_range(choice.format)) format.limited = false;
  format.matrix = is_jpeg                       ? Matrix::Bt601
                  : is_yuv(like) && tags.matrix ? like.matrix
                                                : usual_matrix(wanted.size);
  format.siting = like.siting;
  return format;
}

/// A result is always tagged, since a player would guess by its new size.
void tag_colours(AVCodecContext& codec, const PixelFormat& format, const Colorimetry& colours,
                 const AVFrame* original) {
  codec.color_range = format.limited ? AVCOL_RANGE_MPEG : AVCOL_RANGE_JPEG;
  codec.color_primaries = static_cast<AVColorPrimaries>(colours.primaries);
  codec.color_trc = static_cast<AVColorTransferCharacteristic>(colours.transfer);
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
  const bool is_pal = (original != nullptr ? original->height : codec.height) == 576;
  codec.colorspace = std::array{is_pal ? AVCOL_SPC_BT470BG : AVCOL_SPC_SMPTE170M, AVCOL_SPC_BT709,
                                AVCOL_SPC_BT2020_NCL}[static_cast<int>(format.matrix)];
}

/// Each encoder has its own scale, on which less is better.
void set_quality(AVCodecContext& codec, int quality, Dictionary& options) {
  const double loss = 1 - quality / 100.0;
  const bool has_private_options = codec.codec->priv_class != nullptr;
  const bool is_rav1e = std::string_view(codec.codec->name) == "librav1e";
  for (const char* name : {"crf", is_rav1e ? "qp" : "cq"}) {
    const AVOption* option =
        has_private_options ? av_opt_find(codec.priv_data, name, nullptr, 0, 0) : nullptr;
    if (option == nullptr) continue;
    const double worst = option->max == 63 || is_rav1e ? option->max : 51;
    // Where 0 is the default, as for SVT-AV1 and NVENC, it means that the option is not set.
    const long best = option->default_val.i64 == 0 ? 1 : 0;
    options.set(name, std::to_string(std::max(std::lround(loss * worst), best)));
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
  return is_named(container, {"avi", "ogv", "mxf"}) ||
         is_any_of(codec, {AV_CODEC_ID_MPEG1VIDEO, AV_CODEC_ID_MPEG2VIDEO});
}

void set_timing(AVCodecContext& codec, const AVOutputFormat& container, const StreamInfo& stream) {
  constexpr int kFinestMpeg4Unit = 60000;
  codec.framerate = {stream.frame_rate.numerator, stream.frame_rate.denominator};
  codec.time_base = {stream.time_unit.numerator, stream.time_unit.denominator};
  if (codec.codec_id == AV_CODEC_ID_MPEG4 && codec.time_base.den > kFinestMpeg4Unit)
    codec.time_base = {1, kFinestMpeg4Unit};
  if (codec.codec_id == AV_CODEC_ID_GIF) codec.time_base = {1, 100};
  if (needs_even_rate(container, codec.codec_id)) codec.time_base = av_inv_q(codec.framerate);
  if (stream.pixel_aspect.numerator > 0)
    codec.sample_aspect_ratio = {stream.pixel_aspect.numerator, stream.pixel_aspect.denominator};
}

void set_fields(AVCodecContext& codec, Fields fields) {
  codec.field_order = std::array{AV_FIELD_PROGRESSIVE, AV_FIELD_TT, AV_FIELD_BB}[static_cast<int>(fields)];
  // These flag a frame as interlaced only if they code it so, for which each field needs an even height.
  if (fields != Fields::Progressive && codec.height % 4 == 0 &&
      is_any_of(codec.codec_id,
                {AV_CODEC_ID_H264, AV_CODEC_ID_MPEG2VIDEO, AV_CODEC_ID_MPEG4, AV_CODEC_ID_PRORES}))
    codec.flags |= AV_CODEC_FLAG_INTERLACED_DCT | AV_CODEC_FLAG_INTERLACED_ME;
}

/// x264, x265 and SVT-AV1 each take a list of their own parameters in one option. The user's come last, and
/// so override ours.
void set_library_parameters(std::string_view encoder, const Colorimetry& colours, const VideoOptions& given,
                            Dictionary& options) {
  if (!is_any_of<std::string_view>(encoder, {"libx264", "libx265", "libsvtav1"})) return;
  std::vector<std::string> parameters = hdr_parameters(encoder, colours);
  // These two size their thread pools by the machine, whatever FFmpeg's thread count is.
  if (encoder == "libx265")
    parameters.push_back(fmt::format("log-level=error:pools={}", thread_count(given)));
  if (encoder == "libsvtav1") parameters.push_back(fmt::format("lp={}", thread_count(given)));
  const std::string option = fmt::format("{}-params", encoder.substr(3));
  if (given.codec_options.contains(option)) parameters.push_back(given.codec_options.at(option));
  if (!parameters.empty()) options.set(option, fmt::to_string(fmt::join(parameters, ":")));
}

void start(AVCodecContext& codec, const Colorimetry& colours, const VideoOptions& given) {
  Dictionary options;
  set_quality(codec, given.quality.value_or(kUsualQuality), options);
  const std::string_view name = codec.codec->name;
  // x265 takes the count as that of frames in flight, which it chooses better from the size of its pool.
  codec.thread_count = name == "libx265"   ? 0
                       : name == "libx264" ? thread_count(given)
                                           : std::min(thread_count(given), kMaxCodecThreads);
  // Their defaults take seconds for each frame.
  if (name == "libvpx-vp9" || name == "libaom-av1") {
    options.set("cpu-used", name == "libaom-av1" ? "6" : "4");
    options.set("row-mt", "1");
  }
  // Each frame has its own palette, so none can be stored as a difference from the last.
  if (name == "gif") options.set("gifflags", "0");
  for (const auto& [key, value] : given.codec_options) options.set(key, value);
  set_library_parameters(name, colours, given, options);
  check(avcodec_open2(&codec, codec.codec, options.address()));
  for (const auto& entry : given.codec_options) {
    if (av_dict_get(*options.address(), entry.first.c_str(), nullptr, 0) != nullptr)
      fail("it has no option {:?}", entry.first);
  }
}

Encoder open_choice(const CodecChoice& choice, const AVOutputFormat& container, const Texture& wanted,
                    const StreamInfo& stream, const Original* original, const VideoOptions& options) {
  const AVCodecID id = choice.codec->id;
  Encoder encoder{owned(avcodec_alloc_context3(choice.codec)), wanted};
  const PixelFormat& format = encoder.frame.format =
      format_for(choice, wanted, {container, id, stream.colorimetry});
  Size& size = encoder.frame.size;
  if (is_yuv(format) && (id == AV_CODEC_ID_H264 || id == AV_CODEC_ID_HEVC))
    size = {round_up(size.width, format.chroma.width), round_up(size.height, format.chroma.height)};

  AVCodecContext& settings = *encoder.codec;
  settings.width = static_cast<int>(size.width);
  settings.height = static_cast<int>(size.height);
  settings.pix_fmt = choice.format;
  if ((container.flags & AVFMT_GLOBALHEADER) != 0) settings.flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
  const AVFrame* first = original != nullptr ? &original->first_frame() : nullptr;
  // A profile of ProRes also fixes whether there is full chroma and alpha.
  if (id == AV_CODEC_ID_PRORES && first != nullptr && original->video().codecpar->codec_id == id &&
      av_pix_fmt_desc_get(static_cast<AVPixelFormat>(first->format))->log2_chroma_w ==
          av_pix_fmt_desc_get(choice.format)->log2_chroma_w)
    settings.profile = original->video().codecpar->profile;
  set_timing(settings, container, stream);
  set_fields(settings, size.height == wanted.size.height ? stream.fields : Fields::Progressive);
  tag_colours(settings, format, stream.colorimetry, first);
  start(settings, stream.colorimetry, options);
  return encoder;
}

void note_losses(const Encoder& encoder, const AVOutputFormat& container, AVPixelFormat wished,
                 Size wanted_size, const Colorimetry& colours, const Context& context) {
  const AVCodecContext& codec = *encoder.codec;
  const char* name = codec.codec->name;
  if (context.options.pixel_format.empty() && codec.pix_fmt != AV_PIX_FMT_PAL8 &&
      !holds(codec.pix_fmt, wished)) {
    const char* stored = av_get_pix_fmt_name(codec.pix_fmt);
    if (is_rgb(wished)) {
      context.notes.add(fmt::format("stored the RGB result as {}", stored), "pixel_format");
    } else {
      context.notes.add(
          fmt::format("{} cannot hold {}, so the result is {}", name, av_get_pix_fmt_name(wished), stored),
          "codec");
    }
  }
  if (encoder.frame.size != wanted_size)
    context.notes.add(fmt::format("stretched the result to {}x{}, since {} needs even sides", codec.width,
                                  codec.height, name));
  if (colours.is_beyond_sdr() && !TagSupport(container, codec.codec_id, colours).matrix) {
    context.notes.add(
        fmt::format("{} in a {} file cannot be tagged as HDR or BT.2020, so it will look pale; MKV can", name,
                    container.name));
  }
}

}  // namespace

Encoder open_encoder(const AVOutputFormat& container, const Texture& wanted, const StreamInfo& stream,
                     const Original* original, const Context& context) {
  const VideoOptions& options = context.options;
  // The encoder would take these, and then misread the frames that it gets.
  if (options.codec_options.contains("pixel_format") || options.codec_options.contains("pix_fmt"))
    fail("the pixel format is no option of the codec; use --pixel-format");
  if (options.codec_options.contains("video_size")) fail("the size is no option of the codec; use --scale");

  const AVPixelFormat wished = wanted_format(wanted.format, original);
  const std::vector<CodecChoice> choices = choose_codecs(container, wished, original, options);
  std::string first_refusal;
  for (const CodecChoice& choice : choices) {
    try {
      Encoder encoder = open_choice(choice, container, wanted, stream, original, options);
      note_losses(encoder, container, wished, wanted.size, stream.colorimetry, context);
      if (!first_refusal.empty())
        context.notes.add(fmt::format("used {}, since {}", choice.codec->name, first_refusal), "codec");
      return encoder;
    } catch (const Error& error) {
      if (first_refusal.empty())
        first_refusal = fmt::format("the encoder {} refuses: {}", choice.codec->name, error.what());
      // The fault may lie in options that were meant for this encoder.
      if (!options.codec_options.empty()) break;
    }
  }
  const bool has_tried_others = choices.size() > 1 && options.codec_options.empty();
  fail("{}{}", first_refusal, has_tried_others ? "; the other encoders refuse too" : "");
}

}  // namespace impasto::video::ffmpeg
