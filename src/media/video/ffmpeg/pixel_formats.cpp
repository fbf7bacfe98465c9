#include "media/video/ffmpeg/pixel_formats.h"

#include <algorithm>
#include <array>

#include "frames/texture.h"

namespace impasto::video::ffmpeg {
namespace {

struct PackedFormat {
  AVPixelFormat name;
  PixelFormat format;
};

constexpr auto kPackedFormats = std::to_array<PackedFormat>({
    {AV_PIX_FMT_YA8, {Layout::GreyAlpha}},
    {AV_PIX_FMT_YA16, {Layout::GreyAlpha, DataType::UInt16}},
    {AV_PIX_FMT_RGB24, {Layout::Rgb}},
    {AV_PIX_FMT_RGB48, {Layout::Rgb, DataType::UInt16}},
    {AV_PIX_FMT_RGBA, {Layout::Rgba}},
    {AV_PIX_FMT_RGBA64, {Layout::Rgba, DataType::UInt16}},
    {AV_PIX_FMT_BGRA, {Layout::Bgra}},
    {AV_PIX_FMT_BGRA64, {Layout::Bgra, DataType::UInt16}},
    {AV_PIX_FMT_RGB0, {.layout = Layout::Rgba, .opaque = true}},
    {AV_PIX_FMT_BGR0, {.layout = Layout::Bgra, .opaque = true}},
    {AV_PIX_FMT_NV12, {Layout::YuvPairs}},
    {AV_PIX_FMT_P010, {Layout::YuvPairs, DataType::UInt16, 10}},
    {AV_PIX_FMT_P016, {Layout::YuvPairs, DataType::UInt16}},
});

/// Matches planar grey and YUV formats, which have one plane per component and their samples in the low bits.
std::optional<PixelFormat> planar_format(const AVPixFmtDescriptor& descriptor) {
  const int bits = descriptor.comp[0].depth;
  const int bytes = bits > 8 ? 2 : 1;
  if ((descriptor.flags & ~(AV_PIX_FMT_FLAG_PLANAR | AV_PIX_FMT_FLAG_ALPHA)) != 0 || bits < 8 || bits > 16 ||
      descriptor.nb_components == 2)
    return std::nullopt;
  for (int c = 0; c < descriptor.nb_components; ++c) {
    if (descriptor.comp[c].plane != c || descriptor.comp[c].step != bytes || descriptor.comp[c].shift != 0)
      return std::nullopt;
  }
  return PixelFormat{.layout = descriptor.nb_components == 1   ? Layout::Grey
                               : descriptor.nb_components == 3 ? Layout::Yuv
                                                               : Layout::Yuva,
                     .type = bits > 8 ? DataType::UInt16 : DataType::UInt8,
                     .bits = bits,
                     .chroma = {1 << descriptor.log2_chroma_w, 1 << descriptor.log2_chroma_h}};
}

std::vector<AVPixelFormat> texture_formats() {
  std::vector<AVPixelFormat> formats;
  for (const AVPixFmtDescriptor* descriptor = nullptr;
       (descriptor = av_pix_fmt_desc_next(descriptor)) != nullptr;) {
    const AVPixelFormat format = av_pix_fmt_desc_get_id(descriptor);
    if (texture_format(format) && !is_full_range(format)) formats.push_back(format);
  }
  return formats;
}

}  // namespace

std::optional<PixelFormat> texture_format(AVPixelFormat format) {
  const auto packed = std::ranges::find(kPackedFormats, format, &PackedFormat::name);
  return packed != kPackedFormats.end() ? packed->format : planar_format(*av_pix_fmt_desc_get(format));
}

AVPixelFormat ffmpeg_format(const PixelFormat& format) {
  const auto mismatch = [&](AVPixelFormat candidate) {
    const PixelFormat own = *texture_format(candidate);
    const bool is_finer =
        own.chroma.width <= format.chroma.width && own.chroma.height <= format.chroma.height;
    return std::tuple(own.layout != format.layout, has_alpha(own) != has_alpha(format),
                      is_yuv(own) && !is_finer, bits_of(own) < bits_of(format),
                      is_yuv(own) && own.chroma != format.chroma, bits_of(own));
  };
  return std::ranges::min(texture_formats(), {}, mismatch);
}

AVPixelFormat nearest_texture_format(AVPixelFormat format) {
  if (texture_format(format)) return format;
  const AVPixFmtDescriptor& descriptor = *av_pix_fmt_desc_get(format);
  const bool is_grey = !is_rgb(format) && descriptor.nb_components <= 2;
  const int bits = std::clamp(descriptor.comp[0].depth, 8, 16);
  const Layout without_alpha = is_rgb(format) ? Layout::Rgb : is_grey ? Layout::Grey : Layout::Yuv;
  const Layout with_alpha = is_rgb(format) ? Layout::Rgba : is_grey ? Layout::GreyAlpha : Layout::Yuva;
  return ffmpeg_format({.layout = has_alpha_channel(format) ? with_alpha : without_alpha,
                        .bits = bits,
                        .chroma = {1 << descriptor.log2_chroma_w, 1 << descriptor.log2_chroma_h}});
}

AVPixelFormat nearest_of(const std::vector<AVPixelFormat>& formats, AVPixelFormat requested) {
  if (formats.empty() || std::ranges::count(formats, requested) > 0) return requested;
  std::vector<AVPixelFormat> list = formats;
  list.push_back(AV_PIX_FMT_NONE);
  return avcodec_find_best_pix_fmt_of_list(list.data(), requested, int{has_alpha_channel(requested)},
                                           nullptr);
}

bool is_lossless_for(AVPixelFormat format, AVPixelFormat requested) {
  constexpr int kVisible = FF_LOSS_RESOLUTION | FF_LOSS_DEPTH | FF_LOSS_CHROMA | FF_LOSS_COLORQUANT;
  return (av_get_pix_fmt_loss(format, requested, 0) & kVisible) == 0;
}

bool is_full_range(AVPixelFormat format) {
  return std::string_view(av_pix_fmt_desc_get(format)->name).starts_with("yuvj");
}

bool has_alpha_channel(AVPixelFormat format) {
  return (av_pix_fmt_desc_get(format)->flags & AV_PIX_FMT_FLAG_ALPHA) != 0;
}

bool is_rgb(AVPixelFormat format) {
  return (av_pix_fmt_desc_get(format)->flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL)) != 0;
}

FramePtr view_of(const Texture& texture, AVPixelFormat format) {
  FramePtr frame = owned(av_frame_alloc());
  frame->format = format;
  frame->width = static_cast<int>(texture.size.width);
  frame->height = static_cast<int>(texture.size.height);
  const std::size_t count = texture.format.planes(texture.size).size();
  for (std::size_t i = 0; i < count; ++i) {
    frame->data[i] = static_cast<std::uint8_t*>(texture.planes[i].data);
    frame->linesize[i] = static_cast<int>(texture.planes[i].pitch);
  }
  return frame;
}

void point_at(Texture& texture, const AVFrame& frame) {
  for (std::size_t i = 0; i < texture.planes.size(); ++i)
    texture.planes[i] = {frame.data[i], static_cast<std::size_t>(frame.linesize[i])};
}

std::optional<Matrix> matrix_of(AVColorSpace space) {
  switch (space) {
    case AVCOL_SPC_FCC:
    case AVCOL_SPC_BT470BG:
    case AVCOL_SPC_SMPTE170M: return Matrix::Bt601;
    case AVCOL_SPC_SMPTE240M:
    case AVCOL_SPC_BT709: return Matrix::Bt709;
    case AVCOL_SPC_BT2020_CL:
    case AVCOL_SPC_BT2020_NCL: return Matrix::Bt2020;
    default: return std::nullopt;
  }
}

Siting siting_of(AVChromaLocation location, bool is_jpeg) {
  if (location == AVCHROMA_LOC_TOPLEFT) return Siting::TopLeft;
  return location == AVCHROMA_LOC_CENTER || (location == AVCHROMA_LOC_UNSPECIFIED && is_jpeg) ? Siting::Centre
                                                                                              : Siting::Left;
}

FramePtr PixelFormatConverter::convert(const AVFrame& from, AVPixelFormat format) {
  const auto stored = static_cast<AVPixelFormat>(from.format);
  context_.reset(sws_getCachedContext(
      context_.release(), from.width, from.height, stored, from.width, from.height, format,
      SWS_POINT | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT | SWS_FULL_CHR_H_INP, nullptr, nullptr, nullptr));
  if (!context_)
    fail("FFmpeg cannot convert {} to {}", av_get_pix_fmt_name(stored), av_get_pix_fmt_name(format));
  FramePtr to = allocate_frame_like(from, format);
  check(sws_scale(context_.get(), from.data, from.linesize, 0, from.height, to->data, to->linesize));
  return to;
}

}  // namespace impasto::video::ffmpeg
