#include "media/pictures/png_chunks.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <memory>
#include <optional>

#include "base/text.h"
#include "media/pictures/bytes.h"
#include "media/pictures/codec.h"
#include "media/pictures/photoshop.h"
#include "media/pictures/text_metadata.h"

namespace impasto {
namespace {

constexpr std::string_view kXmpKeyword = "XML:com.adobe.xmp";
/// The keyword prefix of text chunks in which ImageMagick, GIMP and ExifTool store hex-encoded metadata of
/// other formats.
constexpr std::string_view kRawProfile = "Raw profile type ";
constexpr double kMetresPerInch = 0.0254;

bool is_among(std::string_view type, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, type) > 0;
}

bool is_chunk_type(std::string_view type) {
  return type.size() == 4 &&
         std::ranges::all_of(lower_case(type), [](char c) { return c >= 'a' && c <= 'z'; });
}

/// Returns whether a chunk is needed to decode the pixels: a critical chunk, or an APNG frame chunk.
bool is_required_chunk(std::string_view type) { return type[0] <= 'Z' || is_among(type, {"fcTL", "fdAT"}); }

std::uint32_t chunk_crc(std::string_view type, std::string_view data) {
  const uLong crc = crc32_z(0, unsigned_data(type), type.size());
  return data.empty() ? crc : crc32_z(crc, unsigned_data(data), data.size());
}

std::string deflated(std::string_view bytes) {
  uLongf size = compressBound(bytes.size());
  std::string result(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(result.data()), &size, unsigned_data(bytes), bytes.size()) != Z_OK)
    throw std::bad_alloc();
  result.resize(size);
  return result;
}

/// Decodes a raw profile, which is an empty line, a name, a length, and lines of hexadecimal digits.
std::string decode_raw_profile(std::string_view text) {
  ByteCursor cursor{text};
  for (int line = 0; line < 3; ++line) cursor.take_until('\n');
  std::string digits(cursor.rest);
  std::erase_if(digits, [](char c) { return c <= ' '; });
  std::string bytes;
  for (std::size_t i = 0; i + 1 < digits.size(); i += 2) {
    unsigned char byte = 0;
    if (std::from_chars(&digits[i], &digits[i + 2], byte, 16).ptr != &digits[i + 2]) return {};
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string encode_raw_profile(std::string_view name, std::string_view bytes) {
  constexpr std::size_t kBytesPerLine = 36;
  std::string text = fmt::format("\n{}\n{:8}", name, bytes.size());
  for (std::size_t i = 0; i < bytes.size(); ++i)
    text += fmt::format("{}{:02x}", i % kBytesPerLine == 0 ? "\n" : "", static_cast<unsigned char>(bytes[i]));
  return text + '\n';
}

class PngMetadataReader {
 public:
  explicit PngMetadataReader(Picture& picture) : picture_(picture) {}

  void read(const PngChunk& chunk) {
    const auto& [type, data] = chunk;
    if (is_among(type, {"tEXt", "zTXt", "iTXt"})) return read_text(type, {data});
    if (type == "iCCP") return read_profile({data});
    if (type == "pHYs") return read_resolution({data});
    if (type == "eXIf") {
      picture_.exif = bytes_of(data);
    } else if (is_among(type, {"cHRM", "cICP", "cLLI", "gAMA", "mDCV", "sRGB"})) {
      picture_.png_chunks.emplace(type, bytes_of(data));
    } else if (type == "caBX") {
      leave_out(picture_, "the Content Credentials (C2PA), which hold only for the original pixels");
    } else if (type == "bKGD") {
      leave_out(picture_, "the suggested background colour");
    } else if (!is_required_chunk(type) &&
               !is_among(type, {"acTL", "hIST", "iDOT", "sBIT", "sPLT", "tIME", "tRNS"})) {
      // The listed chunks only describe how and when the pixels were stored, so they need no note.
      leave_out(picture_, fmt::format("the PNG chunk {}", type));
    }
  }

 private:
  /// Inflates a zlib stream. Returns nullopt if it is corrupt or exceeds the budget that all chunks share.
  std::optional<std::string> inflated(std::string_view bytes) {
    z_stream stream{.next_in = const_cast<Bytef*>(unsigned_data(bytes)),
                    .avail_in = static_cast<uInt>(bytes.size())};
    if (inflateInit(&stream) != Z_OK) throw std::bad_alloc();
    const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
    std::string result;
    std::array<char, 4096> block{};
    int status = Z_OK;
    while (status == Z_OK && result.size() < inflate_budget_) {
      stream.next_out = reinterpret_cast<Bytef*>(block.data());
      stream.avail_out = block.size();
      status = inflate(&stream, Z_NO_FLUSH);
      result.append(block.data(), block.size() - stream.avail_out);
    }
    inflate_budget_ -= std::min(inflate_budget_, result.size());
    return status == Z_STREAM_END ? std::optional(std::move(result)) : std::nullopt;
  }

  void read_profile(ByteCursor cursor) {
    cursor.take_until('\0');
    cursor.take(1);  // This skips the compression method.
    const std::optional<std::string> profile = inflated(cursor.rest);
    if (!profile) return leave_out(picture_, "the ICC profile, which is damaged or too large");
    picture_.icc_profile = bytes_of(*profile);
  }

  void read_resolution(ByteCursor cursor) {
    const double x = cursor.take_big_endian(4);
    const double y = cursor.take_big_endian(4);
    const bool is_per_metre = cursor.take_big_endian(1) == 1;
    if (x == 0 || y == 0 || (x == y && !is_per_metre)) return;
    // 300 dpi is stored as 11811 per metre, and would read as 299.9994.
    const auto per_inch = [](double per_metre) {
      const double whole = std::round(per_metre * kMetresPerInch);
      return std::round(whole / kMetresPerInch) == per_metre ? whole : per_metre * kMetresPerInch;
    };
    picture_.resolution = is_per_metre ? Resolution{per_inch(x), per_inch(y)} : Resolution{x, y, false};
  }

  void read_text(std::string_view type, ByteCursor cursor) {
    PictureText text{std::string(cursor.take_until('\0'))};
    const bool is_compressed = type == "zTXt" || (type == "iTXt" && cursor.take_big_endian(1) != 0);
    if (type != "tEXt") cursor.take(1);  // This skips the compression method.
    if (type == "iTXt") {
      text.language = cursor.take_until('\0');
      text.translated_keyword = cursor.take_until('\0');
    }
    std::optional<std::string> content = is_compressed ? inflated(cursor.rest) : std::string(cursor.rest);
    if (!content) return leave_out(picture_, "PNG text that is damaged or too large");
    text.text = std::move(*content);
    if (text.keyword == kXmpKeyword) {
      picture_.xmp = std::move(text.text);
    } else if (!text.keyword.starts_with(kRawProfile) ||
               !read_raw_profile(lower_case(text.keyword.substr(kRawProfile.size())),
                                 decode_raw_profile(text.text))) {
      add_text(picture_, std::move(text));
    }
  }

  /// Stores a raw profile, and returns whether its kind is known. A standard chunk takes precedence over it.
  bool read_raw_profile(const std::string& kind, const std::string& bytes) {
    if (bytes.empty()) return false;
    if (kind == "exif" || (kind == "app1" && bytes.starts_with("Exif"))) {
      if (picture_.exif.empty()) picture_.exif = bytes_of(bytes);
    } else if (kind == "xmp") {
      if (picture_.xmp.empty()) picture_.xmp = bytes;
    } else if (kind == "icc" || kind == "icm") {
      if (picture_.icc_profile.empty()) picture_.icc_profile = bytes_of(bytes);
    } else if (kind == "iptc" || kind == "8bim") {
      std::string& resources = picture_.photoshop_resources;
      if (resources.empty() || kind == "8bim")
        resources = bytes.starts_with("\x1C") ? iptc_resource(bytes) : bytes;
    } else {
      return false;
    }
    return true;
  }

  Picture& picture_;
  std::size_t inflate_budget_ = std::size_t{64} << 20;
};

/// Strips trailing NUL bytes and replaces the others with spaces, since NUL separates a text chunk's fields.
std::string without_nuls(std::string text) {
  text.erase(text.find_last_not_of('\0') + 1);
  std::ranges::replace(text, '\0', ' ');
  return text;
}

std::string text_chunk(const PictureText& text, bool is_international) {
  constexpr std::size_t kMaxKeywordLength = 79;
  std::string data = without_nuls(text.keyword.substr(0, kMaxKeywordLength));
  if (data.empty()) data = PictureText().keyword;
  data += '\0';
  if (!is_international) return png_chunk("tEXt", data + without_nuls(text.text));
  data += big_endian(0, 2);  // The compression flag and method are both 0.
  data += without_nuls(text.language) + '\0' + without_nuls(to_utf8(text.translated_keyword)) + '\0';
  return png_chunk("iTXt", data + without_nuls(to_utf8(text.text)));
}

std::string resolution_chunk(const Resolution& resolution) {
  const auto stored = [&](double value) {
    const double count = resolution.has_unit ? value / kMetresPerInch : value;
    return big_endian(std::llround(std::clamp(count, 1.0, 2147483647.0)), 4);
  };
  return png_chunk("pHYs",
                   stored(resolution.x) + stored(resolution.y) + big_endian(resolution.has_unit ? 1 : 0, 1));
}

}  // namespace

PngStructure parse_png_chunks(std::string_view file, Picture& picture) {
  ByteCursor cursor{file};
  if (!cursor.skip(kPngSignature))
    throw Error(kPngSignature.starts_with(file) ? kTruncatedMessage : "its signature is damaged");
  PngStructure png;
  while (!png.has_end && cursor.rest.size() >= 8) {
    const std::uint32_t size = cursor.take_big_endian(4);
    const std::string_view type = cursor.take(4);
    if (!is_chunk_type(type)) {
      leave_out_trailer(picture, cursor.rest);
      break;
    }
    const PngChunk chunk{type, cursor.take(size)};
    const bool is_complete = cursor.rest.size() >= 4;
    const bool has_valid_crc = cursor.take_big_endian(4) == chunk_crc(type, chunk.data);
    if (type == "IEND") {
      png.has_end = true;
      leave_out_trailer(picture, cursor.rest);
    } else if (!is_complete) {
      picture.is_cut_off = true;
      if (type == "IDAT") png.chunks.push_back(chunk);
    } else if (type[0] <= 'Z' && !is_among(type, {"IHDR", "PLTE", "IDAT"})) {
      fail("it needs the chunk {}, which is not standard", type);
    } else if (has_valid_crc) {
      png.chunks.push_back(chunk);
    } else if (is_required_chunk(type)) {
      fail("its {} chunk is damaged", type);
    } else {
      leave_out(picture, fmt::format("the damaged PNG chunk {}", type));
    }
  }
  if (png.chunks.empty() && !png.has_end) throw Error(kTruncatedMessage);
  if (png.chunks.empty() || png.chunks[0].type != "IHDR" || png.chunks[0].data.size() != 13)
    fail("it has no header");
  return png;
}

std::string png_chunk(std::string_view type, std::string_view data) {
  return big_endian(data.size(), 4).append(type).append(data).append(big_endian(chunk_crc(type, data), 4));
}

void read_png_metadata(const std::vector<PngChunk>& chunks, Picture& picture) {
  PngMetadataReader reader(picture);
  for (const PngChunk& chunk : chunks) reader.read(chunk);
}

std::string encode_png_metadata(const Picture& picture) {
  std::string chunks;
  if (!picture.icc_profile.empty())
    chunks += png_chunk("iCCP", "ICC profile" + big_endian(0, 2) + deflated(view_of(picture.icc_profile)));
  for (const auto& [type, data] : picture.png_chunks) {
    if (is_chunk_type(type) && !data.empty()) chunks += png_chunk(type, view_of(data));
  }
  if (picture.resolution) chunks += resolution_chunk(*picture.resolution);
  if (!picture.exif.empty()) chunks += png_chunk("eXIf", view_of(picture.exif));
  if (!picture.xmp.empty()) chunks += text_chunk({std::string(kXmpKeyword), picture.xmp}, true);
  if (!picture.photoshop_resources.empty()) {
    chunks += text_chunk(
        {std::string(kRawProfile) + "iptc", encode_raw_profile("IPTC profile", picture.photoshop_resources)},
        false);
  }
  for (const PictureText& text : picture.texts) {
    const bool is_ascii = std::ranges::all_of(text.text, [](unsigned char c) { return c < 0x80; });
    const bool has_language = !text.language.empty() || !text.translated_keyword.empty();
    chunks += text_chunk(text, has_language || (!is_ascii && is_utf8(text.text)));
  }
  return chunks;
}

}  // namespace impasto
