#include "media/pictures/codec.h"

#include <algorithm>

namespace impasto {

void leave_out(Picture& picture, const std::string& what) {
  constexpr std::size_t kMaxNamed = 32;
  std::vector<std::string>& named = picture.left_out;
  if (named.size() > kMaxNamed || std::ranges::count(named, what) > 0) return;
  named.push_back(named.size() < kMaxNamed ? what : "further metadata");
}

void leave_out_trailer(Picture& picture, std::string_view trailer) {
  const std::size_t start = trailer.find_first_not_of(std::string_view("\0\xFF\r\n ", 5));
  if (start == std::string_view::npos) return;
  const bool has_clip = trailer.find("ftyp") != std::string_view::npos;  // The first box of an MP4 file.
  const bool has_picture = trailer.substr(start).starts_with("\xD8\xFF");
  if (has_clip) leave_out(picture, "the motion photo's clip");
  if (has_picture)
    leave_out(picture, "the further pictures in the file, such as an HDR gain map or a depth map");
  if (!has_clip && !has_picture) leave_out(picture, "the data after the picture's end");
}

void add_text(Picture& picture, PictureText text) {
  constexpr std::size_t kMaxTexts = 1000;
  if (picture.texts.size() < kMaxTexts) return picture.texts.push_back(std::move(text));
  leave_out(picture, fmt::format("the texts after the first {}", kMaxTexts));
}

}  // namespace impasto
