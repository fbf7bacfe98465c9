// Maps between `AVPixelFormat` and Impasto's `PixelFormat`.
#pragma once

#include <optional>
#include <vector>

#include "impasto/textures.h"
#include "media/video/ffmpeg/api.h"

namespace impasto::video::ffmpeg {

/// Returns the layout, type, bit depth and chroma subsampling of `format`, or nullopt if textures do not
/// support it.
std::optional<PixelFormat> texture_format(AVPixelFormat format);
/// Returns the FFmpeg format that best matches the layout and chroma subsampling of `format`, with at least
/// its bit depth.
AVPixelFormat ffmpeg_format(const PixelFormat& format);
/// Returns `format` if textures support it, and otherwise the closest format that they do.
AVPixelFormat nearest_texture_format(AVPixelFormat format);

/// Returns the member of `formats` that loses the least of `requested`. An empty list allows any format.
AVPixelFormat nearest_of(const std::vector<AVPixelFormat>& formats, AVPixelFormat requested);
/// Returns whether converting `requested` to `format` loses no bit depth, chroma resolution or colour.
bool is_lossless_for(AVPixelFormat format, AVPixelFormat requested);
/// Returns whether `format` is one of the "yuvj" formats, which imply full range.
bool is_full_range(AVPixelFormat format);
bool has_alpha_channel(AVPixelFormat format);
/// Returns whether `format` is RGB or paletted.
bool is_rgb(AVPixelFormat format);

/// Returns an `AVFrame` that points at a texture's planes without owning them.
FramePtr view_of(const Texture& texture, AVPixelFormat format);
/// Points a texture at a frame's planes.
void point_at(Texture& texture, const AVFrame& frame);

std::optional<Matrix> matrix_of(AVColorSpace space);
Siting siting_of(AVChromaLocation location, bool is_jpeg);

/// Converts with libswscale to and from the formats that textures do not support, such as paletted and packed
/// YUV.
class PixelFormatConverter {
 public:
  /// Converts a frame to `format`, keeping its size and range.
  FramePtr convert(const AVFrame& from, AVPixelFormat format);

 private:
  std::unique_ptr<SwsContext, Deleter> context_;
};

}  // namespace impasto::video::ffmpeg
