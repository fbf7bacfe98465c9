#include "media/pictures/jpeg_segments.h"

#include <algorithm>
#include <map>

#include "media/pictures/bytes.h"
#include "media/pictures/codec.h"
#include "media/pictures/exif.h"
#include "media/pictures/icc_profiles.h"
#include "media/pictures/text_metadata.h"
#include "media/pictures/xmp.h"

namespace impasto {
namespace {

using namespace std::string_view_literals;

constexpr int kApp0 = 0xE0;
constexpr int kCommentMarker = 0xFE;
constexpr std::size_t kMaxSegmentPayload = 65533;

/// A type of APPn segment, whose payload starts with `identifier`.
struct SegmentType {
  int marker;
  std::string_view identifier;

  constexpr std::size_t capacity() const { return kMaxSegmentPayload - identifier.size(); }
  JpegSegment make_segment(std::string_view data) const {
    return {marker, std::string(identifier).append(data)};
  }
};

constexpr SegmentType kExifSegment{kApp0 + 1, kExifHeader};
constexpr SegmentType kXmpSegment{kApp0 + 1, "http://ns.adobe.com/xap/1.0/\0"sv};
/// Each piece of extended XMP starts with the packet's MD5 digest (its GUID), its length and the piece's
/// offset.
constexpr SegmentType kExtendedXmpSegment{kApp0 + 1, "http://ns.adobe.com/xmp/extension/\0"sv};
constexpr std::size_t kDigestSize = 32;
/// Each piece of an ICC profile starts with its 1-based sequence number and the number of pieces.
constexpr SegmentType kProfileSegment{kApp0 + 2, "ICC_PROFILE\0"sv};
constexpr SegmentType kPhotoshopSegment{kApp0 + 13, "Photoshop 3.0\0"sv};
/// The segments that only describe the encoding or hold a thumbnail. They are dropped without a note.
constexpr SegmentType kIgnoredSegments[] = {
    {kApp0, "JFIF"}, {kApp0, "JFXX"}, {kApp0, "AVI1"}, {kApp0 + 2, "MPF"}, {kApp0 + 14, "Adobe"}};

class JpegMetadataReader {
 public:
  explicit JpegMetadataReader(Picture& picture) : picture_(picture) {}

  void read(int marker, ByteCursor data) {
    const auto is = [&](const SegmentType& type) {
      return marker == type.marker && data.skip(type.identifier);
    };
    if (marker == kCommentMarker) {
      if (!data.rest.empty()) add_text(picture_, {.text = std::string(data.rest)});
    } else if (picture_.exif.empty() && is(kExifSegment)) {
      picture_.exif = bytes_of(data.rest);
    } else if (picture_.xmp.empty() && is(kXmpSegment)) {
      picture_.xmp = data.rest;
    } else if (is(kExtendedXmpSegment)) {
      Pieces& pieces = extensions_[data.take(kDigestSize)];
      data.take(4);
      const std::uint32_t offset = data.take_big_endian(4);
      pieces[offset] = data.rest;
    } else if (is(kProfileSegment)) {
      const std::uint32_t number = data.take_big_endian(1);
      profile_count_ = data.take_big_endian(1);
      profile_[number] = data.rest;
    } else if (is(kPhotoshopSegment)) {
      picture_.photoshop_resources += data.rest;
    } else if (marker == kApp0 + 11 && data.skip("JP")) {
      leave_out(picture_, "the Content Credentials (C2PA), which hold only for the original pixels");
    } else if (std::ranges::none_of(kIgnoredSegments, is)) {
      leave_out(picture_, fmt::format("the JPEG segment APP{}", marker - kApp0));
    }
  }

  void finish() {
    if (profile_.size() >= profile_count_) {
      picture_.icc_profile = bytes_of(joined(profile_));
    } else {
      leave_out(picture_, "the ICC profile, of which a part is missing");
    }
    if (extensions_.empty()) return;
    Xmp xmp(picture_.xmp);
    const auto pieces = extensions_.find(xmp.extension_digest());
    if (pieces == extensions_.end() || !xmp.merge(Xmp(joined(pieces->second))))
      leave_out(picture_, "the damaged extended XMP data");
    picture_.xmp = xmp.text();
  }

 private:
  using Pieces = std::map<std::uint32_t, std::string_view>;

  static std::string joined(const Pieces& pieces) {
    std::string whole;
    for (const auto& [position, piece] : pieces) whole += piece;
    return whole;
  }

  Picture& picture_;
  Pieces profile_;
  std::size_t profile_count_ = 0;
  std::map<std::string_view, Pieces> extensions_;  ///< The extended XMP packets, by digest.
};

void add_xmp_segments(Picture& picture, std::vector<JpegSegment>& segments) {
  if (picture.xmp.empty()) return;
  if (picture.xmp.size() <= kXmpSegment.capacity())
    return segments.push_back(kXmpSegment.make_segment(picture.xmp));
  const std::optional<Xmp::SplitPacket> parts = Xmp::split(picture.xmp, kXmpSegment.capacity());
  if (!parts) return leave_out(picture, "the XMP data, which is malformed and too large for JPEG");
  segments.push_back(kXmpSegment.make_segment(parts->standard));
  constexpr std::size_t kCapacity = kExtendedXmpSegment.capacity() - kDigestSize - 8;
  for (std::size_t offset = 0; offset < parts->extended.size(); offset += kCapacity) {
    segments.push_back(
        kExtendedXmpSegment.make_segment(parts->digest + big_endian(parts->extended.size(), 4) +
                                         big_endian(offset, 4) + parts->extended.substr(offset, kCapacity)));
  }
}

void add_profile_segments(Picture& picture, std::vector<JpegSegment>& segments) {
  constexpr std::size_t kCapacity = kProfileSegment.capacity() - 2;
  const std::size_t count = (picture.icc_profile.size() + kCapacity - 1) / kCapacity;
  if (count > 255) return convert_to_srgb(picture);
  ByteCursor profile{view_of(picture.icc_profile)};
  for (std::size_t number = 1; number <= count; ++number)
    segments.push_back(kProfileSegment.make_segment(
        (big_endian(number, 1) + big_endian(count, 1)).append(profile.take(kCapacity))));
}

void add_in_pieces(const SegmentType& type, std::string_view data, std::vector<JpegSegment>& segments) {
  for (ByteCursor cursor{data}; !cursor.rest.empty();)
    segments.push_back(type.make_segment(cursor.take(type.capacity())));
}

}  // namespace

std::string_view read_jpeg_segments(std::string_view file, Picture& picture) {
  constexpr int kFirstRestart = 0xD0;
  constexpr int kEndOfImage = 0xD9;
  JpegMetadataReader reader(picture);
  std::size_t end = file.size();
  for (ByteCursor cursor{file};;) {
    cursor.take_until('\xFF');
    if (cursor.rest.empty()) break;
    const std::size_t start = file.size() - cursor.rest.size() - 1;
    if (cursor.rest[0] == '\xFF') continue;  // Any number of 0xFF fill bytes may precede a marker.
    const auto marker = static_cast<int>(cursor.take_big_endian(1));
    if (marker == kEndOfImage) {
      end = start + 2;
      leave_out_trailer(picture, cursor.rest);
      break;
    }
    // A stuffed zero follows each 0xFF in entropy-coded data. TEM, RSTn and SOI have no length field either.
    if (marker <= 1 || (marker >= kFirstRestart && marker <= kEndOfImage)) continue;
    const bool has_length = cursor.rest.size() >= 2;
    const std::size_t size = std::max(cursor.take_big_endian(2), 2U) - 2;
    if (!has_length || size > cursor.rest.size()) {
      end = start;
      break;
    }
    const std::string_view data = cursor.take(size);
    if (marker == kCommentMarker || (marker >= kApp0 && marker < kApp0 + 16)) reader.read(marker, {data});
  }
  reader.finish();
  return file.substr(0, end);
}

std::vector<JpegSegment> jpeg_segments_for(Picture& picture) {
  std::vector<JpegSegment> segments;
  shrink_exif(picture, kExifSegment.capacity());
  if (!picture.exif.empty()) segments.push_back({kExifSegment.marker, with_exif_header(picture.exif)});
  move_standard_texts_to_xmp(picture);
  add_xmp_segments(picture, segments);
  add_profile_segments(picture, segments);
  add_in_pieces(kPhotoshopSegment, picture.photoshop_resources, segments);
  for (const PictureText& text : picture.texts)
    add_in_pieces({kCommentMarker, {}}, as_comment(text), segments);
  return segments;
}

}  // namespace impasto
