// Parses a PNG file's chunks, and reads and writes the metadata in its ancillary chunks. libpng gets only the
// pixel data, because it does not support APNG and drops metadata silently.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "impasto/media.h"

namespace impasto {

constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1A\n";

struct PngChunk {
  std::string_view type;
  std::string_view data;
};

struct PngStructure {
  /// The chunks, starting with IHDR. The last may be a truncated IDAT.
  std::vector<PngChunk> chunks;
  bool has_end = false;  ///< Whether the file has its IEND chunk.
};

/// Splits a file into chunks and verifies their CRCs. It records corrupt ancillary chunks in
/// `picture.left_out`, and sets `picture.is_cut_off` if a chunk is truncated.
PngStructure parse_png_chunks(std::string_view file, Picture& picture);
/// Serialises a chunk, with its length and CRC.
std::string png_chunk(std::string_view type, std::string_view data);

void read_png_metadata(const std::vector<PngChunk>& chunks, Picture& picture);
/// Serialises a picture's metadata as the chunks that follow IHDR.
std::string encode_png_metadata(const Picture& picture);

}  // namespace impasto
