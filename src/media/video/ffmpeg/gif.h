// The parts of GIF that FFmpeg leaves to its caller: palettes, transparency and the loop count.
#pragma once

#include <filesystem>
#include <optional>

#include "media/video/ffmpeg/api.h"

namespace impasto::video::ffmpeg {

struct GifStructure {
  int loop_count = -1;  ///< The loop count, as in `StreamInfo::loop_count`.
  /// Whether the file ends within a block, which FFmpeg's decoder does not report.
  bool is_cut_off = false;
};

/// Walks the blocks of a GIF file without decoding them.
GifStructure scan_gif(const std::filesystem::path& file);

/// A frame in `AV_PIX_FMT_PAL8`, all of whose palette entries are opaque.
struct IndexedFrame {
  FramePtr frame;
  std::optional<std::uint8_t> transparent_index;
  bool is_exact = true;  ///< Whether all colours fitted in the palette without quantisation.
};

/// Converts an RGBA frame to indexed colour with its own palette. Pixels with alpha under 128 become
/// transparent.
IndexedFrame to_indexed(const AVFrame& rgba, int threads);

/// Patches an encoded frame's graphic control extension: it sets the transparent index and the disposal
/// method "restore to background". FFmpeg's encoder would use the first frame's index for every palette, and
/// let an opaque frame show through the next one.
void set_gif_transparency(AVPacket& packet, std::optional<std::uint8_t> transparent_index);

}  // namespace impasto::video::ffmpeg
