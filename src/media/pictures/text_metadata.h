// Converts text metadata (titles, keywords and comments) between formats. Each format has its own fields for
// it, and XMP is the only one that all of them support.
#pragma once

#include <string>
#include <string_view>

#include "impasto/media.h"

namespace impasto {

bool is_utf8(std::string_view text);
/// Returns `text` as UTF-8. Input that is not valid UTF-8 is decoded as Latin-1.
std::string to_utf8(std::string_view text);

/// Formats `text` as a plain comment: "Keyword: text", or the text alone if its keyword is "Comment".
std::string as_comment(const PictureText& text);

/// Moves each text whose keyword has an XMP equivalent, such as "Title", into that XMP property.
void move_standard_texts_to_xmp(Picture& picture);
/// Moves all texts into XMP. Texts without an equivalent property are joined into one comment.
void move_all_texts_to_xmp(Picture& picture);
/// Copies the IPTC IIM datasets into the XMP properties that IPTC Core maps them to.
void copy_iptc_to_xmp(Picture& picture);

}  // namespace impasto
