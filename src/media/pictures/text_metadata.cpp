#include "media/pictures/text_metadata.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <type_traits>
#include <utility>

#include "base/text.h"
#include "media/pictures/codec.h"
#include "media/pictures/photoshop.h"
#include "media/pictures/xmp.h"

namespace impasto {
namespace {

using XmpForm = XmpField::Form;

constexpr XmpSchema kXmpPhotoshop{"photoshop", "http://ns.adobe.com/photoshop/1.0/"};
constexpr XmpSchema kIptcCore{"Iptc4xmpCore", "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/"};
constexpr XmpSchema kDynamicMedia{"xmpDM", "http://ns.adobe.com/xmp/1.0/DynamicMedia/"};

constexpr XmpField kTitleField{kDublinCore, "title", XmpForm::Alt};
constexpr XmpField kCreatorField{kDublinCore, "creator", XmpForm::Seq};
constexpr XmpField kDescriptionField{kDublinCore, "description", XmpForm::Alt};
constexpr XmpField kRightsField{kDublinCore, "rights", XmpForm::Alt};

/// The XMP properties of PNG's predefined text keywords, which are given in lower case.
constexpr std::pair<std::string_view, XmpField> kKeywordFields[] = {{"title", kTitleField},
                                                                    {"author", kCreatorField},
                                                                    {"description", kDescriptionField},
                                                                    {"copyright", kRightsField},
                                                                    {"software", {kXmpBasic, "CreatorTool"}}};

/// The XMP properties of the datasets in IPTC's application record (record 2), by dataset number.
constexpr std::pair<int, XmpField> kDatasetFields[] = {
    {5, kTitleField},
    {10, {kXmpPhotoshop, "Urgency"}},
    {15, {kXmpPhotoshop, "Category"}},
    {20, {kXmpPhotoshop, "SupplementalCategories", XmpForm::Bag}},
    {25, {kDublinCore, "subject", XmpForm::Bag}},
    {40, {kXmpPhotoshop, "Instructions"}},
    {55, {kXmpPhotoshop, "DateCreated"}},
    {62, {kXmpBasic, "CreateDate"}},
    {65, {kXmpBasic, "CreatorTool"}},
    {80, kCreatorField},
    {85, {kXmpPhotoshop, "AuthorsPosition"}},
    {90, {kXmpPhotoshop, "City"}},
    {92, {kIptcCore, "Location"}},
    {95, {kXmpPhotoshop, "State"}},
    {100, {kIptcCore, "CountryCode"}},
    {101, {kXmpPhotoshop, "Country"}},
    {103, {kXmpPhotoshop, "TransmissionReference"}},
    {105, {kXmpPhotoshop, "Headline"}},
    {110, {kXmpPhotoshop, "Credit"}},
    {115, {kXmpPhotoshop, "Source"}},
    {116, kRightsField},
    {120, kDescriptionField},
    {122, {kXmpPhotoshop, "CaptionWriter"}}};

template <class Key, std::size_t N>
const XmpField* field_for(const std::pair<Key, XmpField> (&table)[N], std::type_identity_t<Key> key) {
  const auto found = std::ranges::find(table, key, &std::pair<Key, XmpField>::first);
  return found == std::end(table) ? nullptr : &found->second;
}

/// Merges a date dataset (CCYYMMDD) and its time dataset (HHMMSS+HHMM) into the ISO 8601 value that XMP
/// takes.
void join_date(IptcRecord& record, int date_number, int time_number) {
  if (!record.contains(date_number) || record[date_number][0].size() != 8) return;
  std::string& date = record[date_number][0].insert(6, "-").insert(4, "-");
  if (!record.contains(time_number) || record[time_number][0].size() < 6) return;
  std::string time = record.extract(time_number).mapped()[0];
  if (time.size() == 11) time.insert(9, ":");
  date += "T" + time.insert(4, ":").insert(2, ":");
}

}  // namespace

bool is_utf8(std::string_view text) {
  int remaining = 0;  // The continuation bytes that the current character still needs.
  for (const unsigned char byte : text) {
    const int ones = std::countl_one(byte);
    if ((ones == 1) != (remaining > 0) || byte == 0xC0 || byte == 0xC1 || byte > 0xF4) return false;
    remaining = ones == 1 ? remaining - 1 : std::max(ones - 1, 0);
  }
  return remaining == 0;
}

std::string to_utf8(std::string_view text) {
  if (is_utf8(text)) return std::string(text);
  std::string result;
  for (const unsigned char code : text) {
    if (code >= 0x80) result += static_cast<char>(0xC0 | code >> 6);
    result += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3F));
  }
  return result;
}

std::string as_comment(const PictureText& text) {
  return lower_case(text.keyword) == "comment" ? text.text
                                               : to_utf8(text.keyword) + ": " + to_utf8(text.text);
}

void move_standard_texts_to_xmp(Picture& picture) {
  if (picture.texts.empty()) return;
  Xmp xmp(picture.xmp);
  std::erase_if(picture.texts, [&](const PictureText& text) {
    const XmpField* field = field_for(kKeywordFields, lower_case(text.keyword));
    return field != nullptr && xmp.add(*field, {to_utf8(text.text)});
  });
  picture.xmp = xmp.text();
}

void move_all_texts_to_xmp(Picture& picture) {
  move_standard_texts_to_xmp(picture);
  if (picture.texts.empty()) return;
  std::vector<std::string> lines;
  for (const PictureText& text : std::exchange(picture.texts, {})) lines.push_back(to_utf8(as_comment(text)));
  const std::string comment = fmt::format("{}", fmt::join(lines, "\n"));
  Xmp xmp(picture.xmp);
  if (!xmp.add({kXmpExif, "UserComment", XmpForm::Alt}, {comment}) &&
      !xmp.add({kDynamicMedia, "logComment"}, {comment}))
    leave_out(picture, "the comments and PNG text, for which the XMP data has no place");
  picture.xmp = xmp.text();
}

void copy_iptc_to_xmp(Picture& picture) {
  IptcRecord record = iptc_record(picture.photoshop_resources);
  record.erase(0);  // Dataset 0 holds only the record's version.
  if (record.empty()) return;
  join_date(record, 55, 60);
  join_date(record, 62, 63);
  Xmp xmp(picture.xmp);
  for (auto& [number, values] : record) {
    std::ranges::transform(values, values.begin(), to_utf8);
    const XmpField* field = field_for(kDatasetFields, number);
    if (field == nullptr || !xmp.add(*field, values))
      leave_out(picture, fmt::format("the IPTC field 2:{}, for which the XMP data has no place", number));
  }
  picture.xmp = xmp.text();
}

}  // namespace impasto
