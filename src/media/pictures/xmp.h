// Edits XMP packets. XMP is RDF/XML, whose properties are the attributes and children of rdf:Description
// elements.
#pragma once

#include <cstdint>
#include <optional>
#include <pugixml.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace impasto {

struct XmpSchema {
  std::string_view prefix;  ///< The conventional namespace prefix. A packet may use any other.
  std::string_view uri;
};

struct XmpField {
  /// The type of a value: simple text, or an rdf:Alt, rdf:Bag or rdf:Seq array.
  enum class Form : std::uint8_t { Text, Alt, Bag, Seq };

  XmpSchema schema;
  std::string_view name;
  Form form = Form::Text;
};

constexpr XmpSchema kDublinCore{"dc", "http://purl.org/dc/elements/1.1/"};
constexpr XmpSchema kXmpBasic{"xmp", "http://ns.adobe.com/xap/1.0/"};
constexpr XmpSchema kXmpExif{"exif", "http://ns.adobe.com/exif/1.0/"};
constexpr XmpSchema kXmpTiff{"tiff", "http://ns.adobe.com/tiff/1.0/"};

/// An editable XMP packet. A packet that is malformed or exceeds the limits ignores edits and passes through
/// unchanged.
class Xmp {
 public:
  /// Parses `packet`. An empty string stands for a packet without properties.
  explicit Xmp(std::string packet);

  /// Serialises the packet. An unedited packet is returned byte for byte.
  std::string text() const;

  /// Removes the properties in namespace `uri` whose names begin with `prefix`.
  void remove(std::string_view uri, std::string_view prefix = {});
  /// Multiplies an integer property by `factor`, and rounds the result.
  void scale(std::string_view uri, std::string_view name, double factor);
  /// Adds UTF-8 values to a property. Returns false if the packet is not editable, or if a single-valued
  /// property already holds a different value.
  bool add(const XmpField& field, const std::vector<std::string>& values);

  // A JPEG segment holds 64 KB, so a larger packet is split into standard XMP and extended XMP.
  struct SplitPacket {
    std::string standard;
    std::string extended;
    /// The extended packet's MD5 in hexadecimal, by which the standard packet refers to it.
    std::string digest;
  };
  /// Returns the digest of this packet's extended XMP, or an empty string if it has none.
  std::string extension_digest() const;
  /// Merges in the properties of the extended packet. Returns false if either packet is malformed, or if
  /// their namespace prefixes conflict.
  bool merge(const Xmp& extended);
  /// Moves the largest properties to extended XMP until the standard packet has at most `size` bytes.
  static std::optional<SplitPacket> split(const std::string& packet, std::size_t size);

 private:
  struct Property {
    std::string_view uri;  ///< The namespace, which is empty once the property is erased.
    std::string name;
    pugi::xml_node description;
    // A property is either an attribute or an element, so exactly one of these is set.
    pugi::xml_attribute attribute;
    pugi::xml_node element;

    const char* value() const { return attribute ? attribute.value() : element.text().get(); }
  };

  void list_properties();
  const Property* find(std::string_view uri, std::string_view name) const;
  void erase(Property& property);
  void create(const XmpField& field);

  std::string original_;
  pugi::xml_document document_;
  pugi::xml_node rdf_;  ///< The rdf:RDF element, or null if the packet is not editable.
  std::vector<Property> properties_;
  bool is_edited_ = false;
};

}  // namespace impasto
