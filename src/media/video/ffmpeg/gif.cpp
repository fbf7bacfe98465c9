#include "media/video/ffmpeg/gif.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "media/video/ffmpeg/filter_graph.h"
#include "platform/files.h"

namespace impasto::video::ffmpeg {
namespace {

constexpr std::size_t kScreenDescriptorEnd = 13;
constexpr std::uint8_t kExtension = 0x21;
constexpr std::uint8_t kImage = 0x2C;
constexpr std::uint8_t kGraphicControl = 0xF9;
constexpr std::uint32_t kOpaque = 0xFF000000;

/// Returns the size in bytes of the colour table that the flags of a screen or image descriptor declare.
std::size_t palette_bytes(std::uint8_t flags) { return (flags & 0x80) != 0 ? 3 << ((flags & 7) + 1) : 0; }

/// Returns the offset of a file's first block, which follows the signature, screen descriptor and global
/// colour table.
std::size_t gif_header_size(std::span<const std::uint8_t> file) {
  return kScreenDescriptorEnd + palette_bytes(file[10]);
}

/// Builds an exact palette for a frame. Returns nullopt if the frame has more than 256 colours.
std::optional<IndexedFrame> index_exactly(const AVFrame& rgba) {
  constexpr std::uint32_t kTransparent = 0;
  IndexedFrame result{allocate_frame_like(rgba, AV_PIX_FMT_PAL8)};
  std::unordered_map<std::uint32_t, std::uint8_t> indices;  // The key is the ARGB colour.
  for (std::ptrdiff_t y = 0; y < rgba.height; ++y) {
    const std::uint8_t* pixel = rgba.data[0] + y * rgba.linesize[0];
    for (std::uint8_t& index : std::span(result.frame->data[0] + y * result.frame->linesize[0], rgba.width)) {
      const std::uint32_t colour =
          pixel[3] < 128 ? kTransparent : kOpaque | pixel[0] << 16 | pixel[1] << 8 | pixel[2];
      index = indices.try_emplace(colour, static_cast<std::uint8_t>(indices.size())).first->second;
      if (indices.size() > AVPALETTE_COUNT) return std::nullopt;
      pixel += 4;
    }
  }
  // Some decoders clear to transparent only after a frame that has a transparent index, even an unused one.
  if (indices.size() < AVPALETTE_COUNT)
    indices.try_emplace(kTransparent, static_cast<std::uint8_t>(indices.size()));
  if (indices.contains(kTransparent)) result.transparent_index = indices[kTransparent];
  auto* palette = reinterpret_cast<std::uint32_t*>(result.frame->data[1]);
  std::fill_n(palette, AVPALETTE_COUNT, kOpaque);
  for (const auto& [colour, index] : indices) palette[index] |= colour;
  return result;
}

}  // namespace

GifStructure scan_gif(const std::filesystem::path& file) {
  InputFile input(file);
  const auto read = [&](std::uint64_t offset) {
    std::array<std::uint8_t, 18> bytes{};
    if (offset < input.size())
      input.read(
          offset,
          std::as_writable_bytes(std::span(bytes)).first(std::min(bytes.size(), input.size() - offset)));
    return bytes;
  };
  // The loop count follows this prefix.
  constexpr std::string_view kLoopExtension = "\x21\xFF\x0BNETSCAPE2.0\x03\x01";
  // This counts the image descriptor and the LZW code size, which surround the local colour table.
  constexpr std::size_t kImageHeaderBytes = 11;
  GifStructure structure;
  std::uint64_t offset = gif_header_size(read(0));
  for (auto block = read(offset); block[0] == kExtension || block[0] == kImage; block = read(++offset)) {
    if (std::string_view(reinterpret_cast<const char*>(block.data()), block.size())
            .starts_with(kLoopExtension))
      structure.loop_count = block[16] | block[17] << 8;
    offset += block[0] == kExtension ? 2 : kImageHeaderBytes + palette_bytes(block[9]);
    // Each data sub-block starts with its size, and an empty one terminates the block.
    while (const int size = read(offset)[0]) offset += size + 1;
    structure.is_cut_off = offset >= input.size();
  }
  return structure;
}

IndexedFrame to_indexed(const AVFrame& rgba, int threads) {
  if (std::optional<IndexedFrame> exact = index_exactly(rgba)) return std::move(*exact);
  FilterGraph quantiser("split[a][b];[a]palettegen[palette];[b][palette]paletteuse,format=rgba", rgba,
                        threads);
  quantiser.push(&rgba);
  quantiser.push(nullptr);
  const FramePtr reduced = quantiser.pull();
  std::optional<IndexedFrame> result = reduced ? index_exactly(*reduced) : std::nullopt;
  if (!result) fail("FFmpeg could not reduce a frame to a palette");
  check(av_frame_copy_props(result->frame.get(), &rgba));
  result->is_exact = false;
  return std::move(*result);
}

void set_gif_transparency(AVPacket& packet, std::optional<std::uint8_t> transparent_index) {
  constexpr std::uint8_t kRestoreToBackground = 2 << 2;
  const std::span<std::uint8_t> bytes(packet.data, packet.size);
  // The first packet starts with the file's header.
  const std::size_t start =
      bytes.size() > kScreenDescriptorEnd && bytes[0] == 'G' ? gif_header_size(bytes) : 0;
  if (bytes.size() < start + 8 || bytes[start] != kExtension || bytes[start + 1] != kGraphicControl)
    fail("FFmpeg's GIF frame has no graphic control extension");
  bytes[start + 3] = kRestoreToBackground | (transparent_index ? 1 : 0);
  bytes[start + 6] = transparent_index.value_or(0);
}

}  // namespace impasto::video::ffmpeg
