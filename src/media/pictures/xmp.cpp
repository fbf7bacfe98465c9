#include "media/pictures/xmp.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <lcms2_plugin.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <sstream>

#include "base/text.h"
#include "media/pictures/bytes.h"

namespace impasto {
namespace {

constexpr std::string_view kRdfUri = "http://www.w3.org/1999/02/22-rdf-syntax-ns#";
constexpr XmpField kExtensionField{{"xmpNote", "http://ns.adobe.com/xmp/note/"}, "HasExtendedXMP"};
constexpr std::string_view kBlankPacket =
    "<?xpacket begin=\"\xEF\xBB\xBF\" id=\"W5M0MpCehiHzreSzNTczkc9d\"?><x:xmpmeta xmlns:x=\"adobe:ns:meta/\">"
    "<rdf:RDF xmlns:rdf=\"http://www.w3.org/1999/02/22-rdf-syntax-ns#\"/></x:xmpmeta><?xpacket end=\"w\"?>";
constexpr int kMaxXmpDepth = 64;
constexpr std::size_t kMaxProperties = 10'000;

/// The XML namespace URIs in scope, by prefix.
using XmlScope = std::map<std::string_view, std::string_view>;

void add_declarations(const pugi::xml_node& element, XmlScope& scope) {
  for (const pugi::xml_attribute& attribute : element.attributes()) {
    ByteCursor name{attribute.name()};
    if (name.take_until(':') == "xmlns") scope.emplace(name.rest, attribute.value());
  }
}

/// Collects the namespace declarations of `element` and its ancestors.
XmlScope scope_within(pugi::xml_node element) {
  XmlScope scope;
  for (; element; element = element.parent()) add_declarations(element, scope);
  return scope;
}

std::string_view local_name(std::string_view name) { return name.substr(name.find(':') + 1); }
std::string_view prefix_of(std::string_view name) {
  return name.find(':') == std::string_view::npos ? "" : name.substr(0, name.find(':'));
}

/// Checks the nesting depth, which must be bounded because pugixml removes and frees elements recursively.
bool is_too_deep(pugi::xml_document& document) {
  struct : pugi::xml_tree_walker {
    bool for_each(pugi::xml_node& /*node*/) override { return depth() <= kMaxXmpDepth; }
  } walker;
  return !document.traverse(walker);
}

std::string serialize_node(const pugi::xml_node& node) {
  std::ostringstream stream;
  node.print(stream, "", pugi::format_raw, pugi::encoding_utf8);
  return std::move(stream).str();
}

/// Replaces control characters other than white space with spaces, since XML cannot represent them.
std::string without_controls(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' && c != '\t' && c != '\n' && c != '\r'; }, ' ');
  return text;
}

std::string md5_of(std::string_view bytes) {
  cmsHANDLE state = cmsMD5alloc(nullptr);
  if (state == nullptr) throw std::bad_alloc();
  cmsMD5add(state, unsigned_data(bytes), bytes.size());
  cmsProfileID digest;
  cmsMD5finish(&digest, state);
  return fmt::format("{:02X}", fmt::join(digest.ID8, ""));
}

}  // namespace

Xmp::Xmp(std::string packet) : original_(std::move(packet)) {
  const std::span<const char> source(original_.empty() ? kBlankPacket : std::string_view(original_));
  constexpr unsigned kKeepAll = pugi::parse_default | pugi::parse_pi | pugi::parse_ws_pcdata_single;
  if (!document_.load_buffer(source.data(), source.size(), kKeepAll, pugi::encoding_utf8) ||
      is_too_deep(document_))
    return;
  rdf_ = document_.find_node([](const pugi::xml_node& node) { return local_name(node.name()) == "RDF"; });
  list_properties();
}

void Xmp::list_properties() {
  properties_.clear();
  const XmlScope outer = scope_within(rdf_);
  for (const pugi::xml_node& description : rdf_.children()) {
    XmlScope inner;
    add_declarations(description, inner);
    const auto list = [&](std::string_view name, const pugi::xml_attribute& attribute,
                          const pugi::xml_node& element) {
      XmlScope own;
      add_declarations(element, own);
      for (const XmlScope* scope : std::array<const XmlScope*, 3>{&own, &inner, &outer}) {
        const auto found = scope->find(prefix_of(name));
        if (found == scope->end()) continue;
        if (found->second != kRdfUri && properties_.size() <= kMaxProperties)
          properties_.push_back(
              {found->second, std::string(local_name(name)), description, attribute, element});
        return;
      }
    };
    for (const pugi::xml_attribute& attribute : description.attributes()) {
      if (!prefix_of(attribute.name()).empty()) list(attribute.name(), attribute, {});
    }
    for (const pugi::xml_node& child : description.children()) {
      if (child.type() == pugi::node_element) list(child.name(), {}, child);
    }
  }
  if (properties_.size() <= kMaxProperties) return;
  properties_.clear();
  rdf_ = {};
}

std::string Xmp::text() const { return is_edited_ ? serialize_node(document_) : original_; }

const Xmp::Property* Xmp::find(std::string_view uri, std::string_view name) const {
  const auto found = std::ranges::find_if(
      properties_, [&](const Property& each) { return each.uri == uri && each.name == name; });
  return found == properties_.end() ? nullptr : &*found;
}

void Xmp::erase(Property& property) {
  property.attribute ? property.description.remove_attribute(property.attribute)
                     : property.description.remove_child(property.element);
  property = {};
  is_edited_ = true;
}

void Xmp::remove(std::string_view uri, std::string_view prefix) {
  for (Property& property : properties_) {
    if (property.uri == uri && property.name.starts_with(prefix)) erase(property);
  }
}

void Xmp::scale(std::string_view uri, std::string_view name, double factor) {
  const Property* found = find(uri, name);
  const std::optional<std::vector<double>> number =
      split_numbers(found != nullptr ? found->value() : "", " ");
  if (!number) return;
  const std::string scaled = fmt::format("{:.0f}", std::round(number->front() * factor));
  Property property = *found;
  property.attribute ? property.attribute.set_value(scaled.c_str())
                     : property.element.text().set(scaled.c_str());
  is_edited_ = true;
}

void Xmp::create(const XmpField& field) {
  constexpr std::array kArrayNames{"", "rdf:Alt", "rdf:Bag", "rdf:Seq"};
  // All rdf:Description elements of a packet must have the same rdf:about.
  const std::string subject = rdf_.first_child().attribute("rdf:about").value();
  pugi::xml_node description = rdf_.append_child("rdf:Description");
  if (prefix_of(rdf_.name()) != "rdf")
    description.append_attribute("xmlns:rdf") = std::string(kRdfUri).c_str();
  description.append_attribute("rdf:about") = subject.c_str();
  description.append_attribute(fmt::format("xmlns:{}", field.schema.prefix).c_str()) =
      std::string(field.schema.uri).c_str();
  pugi::xml_node element =
      description.append_child(fmt::format("{}:{}", field.schema.prefix, field.name).c_str());
  if (field.form != XmpField::Form::Text) element.append_child(kArrayNames[static_cast<int>(field.form)]);
  properties_.push_back({field.schema.uri, std::string(field.name), description, {}, element});
}

bool Xmp::add(const XmpField& field, const std::vector<std::string>& values) {
  if (!rdf_) return false;
  if (find(field.schema.uri, field.name) == nullptr) create(field);
  const Property& property = *find(field.schema.uri, field.name);
  pugi::xml_node array = property.element.find_child(
      [](const pugi::xml_node& node) { return node.type() == pugi::node_element; });
  std::set<std::string> existing{property.value()};
  for (const pugi::xml_node& item : array.children()) existing.insert(item.text().get());
  existing.erase("");

  const bool is_list = array && (field.form == XmpField::Form::Bag || field.form == XmpField::Form::Seq);
  for (const std::string& given : values) {
    const std::string value = without_controls(given);
    if (!existing.insert(value).second) continue;
    if (property.attribute || (!is_list && existing.size() > 1)) return false;
    pugi::xml_node item =
        array ? array.append_child(fmt::format("{}:li", prefix_of(array.name())).c_str()) : property.element;
    if (array && !is_list) item.append_attribute("xml:lang") = "x-default";
    item.text().set(value.c_str());
    is_edited_ = true;
  }
  return true;
}

std::string Xmp::extension_digest() const {
  const Property* property = find(kExtensionField.schema.uri, kExtensionField.name);
  return property != nullptr ? property->value() : "";
}

bool Xmp::merge(const Xmp& extended) {
  remove(kExtensionField.schema.uri, kExtensionField.name);
  if (!rdf_ || !extended.rdf_) return false;
  // The namespaces that the descriptions inherit from their ancestors must be copied with them.
  const XmlScope own_scope = scope_within(rdf_);
  for (const auto& [prefix, uri] : scope_within(extended.rdf_)) {
    const auto known = own_scope.find(prefix);
    if (known != own_scope.end() && known->second != uri) return false;
    if (known == own_scope.end() && !prefix.empty())
      rdf_.append_attribute(fmt::format("xmlns:{}", prefix).c_str()) = std::string(uri).c_str();
  }
  for (const pugi::xml_node& description : extended.rdf_.children()) rdf_.append_copy(description);
  is_edited_ = true;
  list_properties();
  return true;
}

std::optional<Xmp::SplitPacket> Xmp::split(const std::string& packet, std::size_t size) {
  constexpr std::size_t kDigestReserve = 400;
  Xmp standard(packet);
  Xmp extended(packet);
  if (!standard.rdf_) return std::nullopt;
  standard.is_edited_ = extended.is_edited_ = true;
  std::size_t remaining = standard.text().size();
  if (remaining <= size) return SplitPacket{standard.text()};  // Only the padding did not fit.

  // Each pair is a property's size in bytes and its index.
  std::vector<std::pair<std::size_t, std::size_t>> by_size;
  for (const Property& each : standard.properties_)
    by_size.emplace_back(
        each.attribute ? std::string_view(each.value()).size() : serialize_node(each.element).size(),
        by_size.size());
  std::ranges::sort(by_size, std::greater());
  for (const auto& [bytes, index] : by_size) {
    const bool moves = remaining + kDigestReserve > size;
    Xmp& pruned = moves ? standard : extended;
    pruned.erase(pruned.properties_[index]);
    if (moves) remaining -= bytes;
  }
  SplitPacket parts{.extended = serialize_node(extended.document_.document_element())};
  parts.digest = md5_of(parts.extended);
  if (!standard.add(kExtensionField, {parts.digest})) return std::nullopt;
  parts.standard = standard.text();
  return parts.standard.size() <= size ? std::optional(parts) : std::nullopt;
}

}  // namespace impasto
