#include "media/pictures/codec.h"

#include <algorithm>

#include "media/pictures/bytes.h"

namespace impasto {

void leave_out(Picture& picture, const std::string& what) {
  constexpr std::size_t kMaxListed = 32;
  std::vector<std::string>& listed = picture.left_out;
  if (listed.size() > kMaxListed || std::ranges::count(listed, what) > 0) return;
  listed.push_back(listed.size() < kMaxListed ? what : "further metadata");
}

void leave_out_trailer(Picture& picture, std::string_view trailer) {
  const std::size_t start = trailer.find_first_not_of(std::string_view("\0\xFF\r\n ", 5));
  if (start == std::string_view::npos) return;
  // An MP4 file starts with this box.
  const bool has_clip = trailer.find("ftyp") != std::string_view::npos;
  const bool has_picture = trailer.substr(start).starts_with("\xD8\xFF");
  if (has_clip) leave_out(picture, "the motion photo's clip");
  if (has_picture)
    leave_out(picture, "the further pictures in the file, such as an HDR gain map or a depth map");
  if (!has_clip && !has_picture) leave_out(picture, "the data after the picture's end");
}

void leave_out_tags(Picture& picture) {
  if (!picture.exif.empty()) leave_out(picture, "the EXIF data");
  if (!picture.xmp.empty()) leave_out(picture, "the XMP data");
  if (!picture.photoshop_resources.empty()) leave_out(picture, "the IPTC data and Photoshop's resources");
}

void check_boxes_whole(std::string_view file) {
  constexpr std::size_t kHeaderBytes = 8;
  // The sizes below 8 mean that the box has a 64-bit size, or takes the rest of the file.
  for (std::size_t size; (size = ByteCursor{file}.take_big_endian(4)) >= kHeaderBytes;
       file.remove_prefix(size)) {
    if (size > file.size()) throw Error(kTruncatedMessage);
    if (file.substr(4).starts_with("mdat")) return;  // Some phones append data of their own.
  }
}

void add_text(Picture& picture, PictureText text) {
  constexpr std::size_t kMaxTexts = 1000;
  if (picture.texts.size() < kMaxTexts) return picture.texts.push_back(std::move(text));
  leave_out(picture, fmt::format("the texts after the first {}", kMaxTexts));
}

}  // namespace impasto
