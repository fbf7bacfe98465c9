// Reads Stanford PLY, as text or as binary of either byte order, and writes it as little-endian binary.
#include <algorithm>
#include <cstring>
#include <optional>

#include "base/text.h"
#include "scenes/files/formats.h"

namespace impasto::scenes {
namespace {

enum class Encoding : std::uint8_t { Text, LittleEndian, BigEndian };

struct PlyType {
  std::string_view name;
  std::string_view alias;
  std::size_t size;
  double white;  ///< The value of a colour channel at full intensity.
  double (*load)(const char*);
};

template <class T>
constexpr PlyType ply_type(std::string_view name, std::string_view alias, double white) {
  return {name, alias, sizeof(T), white, [](const char* bytes) {
            T number{};
            std::memcpy(&number, bytes, sizeof number);
            return static_cast<double>(number);
          }};
}

const PlyType& type_named(std::string_view name) {
  static constexpr PlyType kTypes[] = {
      ply_type<std::int8_t>("char", "int8", 127),    ply_type<std::uint8_t>("uchar", "uint8", 255),
      ply_type<std::int16_t>("short", "int16", 255), ply_type<std::uint16_t>("ushort", "uint16", 65535),
      ply_type<std::int32_t>("int", "int32", 255),   ply_type<std::uint32_t>("uint", "uint32", 255),
      ply_type<std::int64_t>("long", "int64", 255),  ply_type<std::uint64_t>("ulong", "uint64", 255),
      ply_type<float>("float", "float32", 1),        ply_type<double>("double", "float64", 1)};
  for (const PlyType& type : kTypes) {
    if (name == type.name || name == type.alias) return type;
  }
  fail("{:?} is no type of PLY", name.substr(0, 20));
}

struct PlyProperty {
  std::string name;
  const PlyType* type = nullptr;
  const PlyType* length_type = nullptr;  ///< The type of a list's length. It is null for a scalar.
};

struct PlyElement {
  std::string name;
  Index count = 0;
  std::vector<PlyProperty> properties;

  /// Returns the property indices of the first set of names that the element has in full.
  std::optional<Int3> find(std::initializer_list<std::array<std::string_view, 3>> sets) const {
    for (const auto& names : sets) {
      Int3 indices;
      for (int i = 0; i < 3; ++i)
        indices[i] = static_cast<int>(std::ranges::find(properties, names[i], &PlyProperty::name) -
                                      properties.begin());
      if (std::max({indices.x, indices.y, indices.z}) < std::ssize(properties)) return indices;
    }
    return std::nullopt;
  }
};

class PlyReader {
 public:
  explicit PlyReader(std::string_view bytes) : rest_(bytes) {}

  Mesh read() && {
    for (const PlyElement& element : read_header()) {
      if (element.properties.empty()) continue;
      if (element.count * std::ssize(element.properties) > std::ssize(rest_))
        fail("it is cut off: it claims {} elements", element.count);
      element.name == "vertex" ? read_vertices(element) : read_others(element);
    }
    return std::move(mesh_);
  }

 private:
  std::vector<PlyElement> read_header() {
    constexpr std::size_t kMaxProperties = 4096;
    if (lower_case(trimmed(take_line(rest_))) != "ply") fail("it is no PLY file");
    std::vector<PlyElement> elements;
    while (!rest_.empty()) {
      const std::string lowered = lower_case(take_line(rest_));
      std::string_view line = lowered;
      const std::string_view kind = take_word(line);
      if (kind == "end_header") return elements;
      if (kind == "format") read_format(take_word(line));
      if (kind == "element") {
        elements.push_back({std::string(take_word(line))});
        elements.back().count =
            static_cast<Index>(check_range("the number of elements", to_number(take_word(line)), 0, 2e9));
      }
      if (kind != "property") continue;
      if (elements.empty()) fail("a property comes before any element");
      PlyProperty& property = elements.back().properties.emplace_back();
      check_range("the number of properties", elements.back().properties.size(), 1, kMaxProperties);
      std::string_view type = take_word(line);
      if (type == "list") {
        property.length_type = &type_named(take_word(line));
        type = take_word(line);
      }
      property.type = &type_named(type);
      property.name = take_word(line);
    }
    fail("it is cut off in its header");
  }

  void read_format(std::string_view name) {
    constexpr std::array kNames{"ascii", "binary_little_endian", "binary_big_endian"};
    const auto* found = std::ranges::find(kNames, name);
    if (found == kNames.end()) fail("{:?} is no format of PLY", name.substr(0, 30));
    encoding_ = static_cast<Encoding>(found - kNames.begin());
  }

  double take(const PlyType& type) {
    if (encoding_ == Encoding::Text) return to_number(take_word(rest_));
    if (rest_.size() < type.size) fail("it is cut off");
    char bytes[8];
    rest_.remove_prefix(rest_.copy(bytes, type.size));
    if (encoding_ == Encoding::BigEndian) std::reverse(bytes, bytes + type.size);
    return type.load(bytes);
  }

  /// Reads a property. A scalar is returned, and a list is left in `list_`.
  double take(const PlyProperty& property) {
    if (property.length_type == nullptr) return take(*property.type);
    list_.clear();
    for (double left = take(*property.length_type); left > 0; --left) list_.push_back(take(*property.type));
    return 0;
  }

  void read_vertices(const PlyElement& element) {
    const std::optional<Int3> position = element.find({{"x", "y", "z"}});
    const std::optional<Int3> normal =
        element.find({{"nx", "ny", "nz"}, {"normal_x", "normal_y", "normal_z"}});
    const std::optional<Int3> colour = element.find(
        {{"red", "green", "blue"}, {"r", "g", "b"}, {"diffuse_red", "diffuse_green", "diffuse_blue"}});
    if (!position) fail("its vertices have no x, y and z");
    std::vector<double> row(element.properties.size());
    const auto three = [&](const Int3& indices) {
      return glm::dvec3(row[indices.x], row[indices.y], row[indices.z]);
    };
    std::optional<glm::dvec3> origin;
    for (Index i = 0; i < element.count; ++i) {
      for (std::size_t k = 0; k < row.size(); ++k) row[k] = take(element.properties[k]);
      if (!origin && is_finite(three(*position)))
        origin = origin_near(three(*position), *element.properties[position->x].type);
      mesh_.positions.push_back(from_glm(three(*position) - origin.value_or(glm::dvec3(0))));
      if (normal) mesh_.normals.push_back(from_glm(three(*normal)));
      if (colour) mesh_.colours.push_back(from_glm(three(*colour)));
    }
    if (colour) decode_colours(element.properties[colour->x].type->white);
  }

  /// Chooses an origin to subtract, since georeferenced coordinates would lose their precision in float32.
  static glm::dvec3 origin_near(const glm::dvec3& first, const PlyType& type) {
    constexpr double kFar = 1e5;
    return type.name == "double" && glm::length(first) > kFar ? glm::round(first) : glm::dvec3(0);
  }

  /// Converts the colours to linear RGB. Some tools write float colours in 0..255, which is detected here.
  void decode_colours(double white) {
    const auto is_bright = [](const Vector3& colour) { return std::ranges::max(colour) > 2; };
    if (white == 1 && std::ranges::any_of(mesh_.colours, is_bright)) white = 255;
    for (Vector3& colour : mesh_.colours) {
      for (float& level : colour) level = to_linear(saturate(to_float(level / white)));
    }
  }

  void read_others(const PlyElement& element) {
    for (Index i = 0; i < element.count; ++i) {
      for (const PlyProperty& property : element.properties) {
        take(property);
        if (element.name == "face" && property.length_type != nullptr &&
            property.name.starts_with("vertex_ind"))
          add_polygon(mesh_, list_);
      }
    }
  }

  std::string_view rest_;
  Encoding encoding_ = Encoding::Text;
  std::vector<double> list_;
  Mesh mesh_;
};

}  // namespace

Mesh parse_ply(std::string_view bytes) { return PlyReader(bytes).read(); }

std::string format_ply(const Mesh& mesh) {
  std::string bytes = fmt::format(
      "ply\nformat binary_little_endian 1.0\ncomment Impasto\nelement vertex {}\n", mesh.positions.size());
  bytes += "property float x\nproperty float y\nproperty float z\n";
  if (!mesh.normals.empty()) bytes += "property float nx\nproperty float ny\nproperty float nz\n";
  if (!mesh.colours.empty()) bytes += "property uchar red\nproperty uchar green\nproperty uchar blue\n";
  if (!mesh.triangles.empty())
    bytes += fmt::format("element face {}\nproperty list uchar int vertex_indices\n", mesh.triangles.size());
  bytes += "end_header\n";
  const auto put = [&](const auto& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  for (std::size_t i = 0; i < mesh.positions.size(); ++i) {
    put(mesh.positions[i]);
    if (!mesh.normals.empty()) put(mesh.normals[i]);
    for (int channel = 0; channel < 3 && !mesh.colours.empty(); ++channel)
      put(to_srgb8(mesh.colours[i][channel]));
  }
  for (const auto& triangle : mesh.triangles) {
    put(std::uint8_t{3});
    put(triangle);
  }
  return bytes;
}

}  // namespace impasto::scenes
