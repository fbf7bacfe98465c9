#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <glm/gtc/type_ptr.hpp>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/text.h"
#include "scenes/files/accessors.h"
#include "scenes/files/formats.h"
#include "scenes/skin.h"

namespace impasto::scenes {
namespace {

/// Rejects JSON that would overflow tinygltf's stack, and compression extensions, which it would misread.
void check_json(std::string_view text) {
  using Json = nlohmann::json;
  static constexpr int kMaxDepth = 64;
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > kMaxDepth) fail("its JSON is nested more than {} deep", kMaxDepth);
    return depth <= 2;
  };
  const Json json = Json::parse(text, limit_depth, false);
  if (!json.is_object()) fail("it is no glTF file, or is damaged");
  for (const Json& extension : json.value("extensionsRequired", Json())) {
    const std::string name = extension.dump();
    if (name.find("compression") != std::string::npos)
      fail("it needs {}; export it without compression", name);
  }
}

std::string_view json_of_binary(std::string_view bytes) {
  struct {
    std::uint32_t magic, version, length, json_length, json_kind;
  } header{};
  bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (bytes.size() < sizeof header || bytes.size() < header.length) fail("it is cut off");
  if (header.version != 2) fail("it is glTF {}, and not 2", header.version);
  const std::size_t end = sizeof header + header.json_length;
  std::uint32_t data_length = 0;
  if (end + 8 <= header.length) bytes.copy(reinterpret_cast<char*>(&data_length), sizeof data_length, end);
  if (end + (end < header.length ? 8 + std::size_t{data_length} : 0) > header.length) fail("it is damaged");
  return bytes.substr(sizeof header, header.json_length);
}

tinygltf::Model load_gltf(std::string_view bytes, const std::filesystem::path& folder) {
  const bool is_binary = bytes.starts_with("glTF");
  const auto size =
      static_cast<unsigned>(check_range("the size of a glTF file", bytes.size(), 0, 0xFFFFFFFF));
  check_json(is_binary ? json_of_binary(bytes) : bytes);
  tinygltf::TinyGLTF loader;
  loader.SetImageLoader([](tinygltf::Image*, int, std::string*, std::string*, int, int, const unsigned char*,
                           int, void*) { return true; },
                        nullptr);
  tinygltf::Model model;
  std::string error;
  std::string warning;
  try {
    const char* start = bytes.data();
    if (is_binary
            ? loader.LoadBinaryFromMemory(&model, &error, &warning,
                                          reinterpret_cast<const unsigned char*>(start), size, utf8(folder))
            : loader.LoadASCIIFromString(&model, &error, &warning, start, size, utf8(folder)))
      return model;
  } catch (const std::logic_error&) {
    error = "it is damaged";
  }
  fail("{}", error.substr(0, std::min<std::size_t>(error.find('\n'), 200)));
}

/// Decodes the escapes of a URI, such as "%20".
std::string unescaped(std::string_view uri) {
  std::string text;
  for (std::size_t i = 0; i < uri.size(); ++i) {
    unsigned char code = 0;
    const bool is_escape = uri[i] == '%' && i + 2 < uri.size() &&
                           std::from_chars(&uri[i + 1], &uri[i + 2] + 1, code, 16).ptr == &uri[i + 2] + 1;
    text += is_escape ? static_cast<char>(code) : uri[i];
    if (is_escape) i += 2;
  }
  return text;
}

Skin skeleton_of(const tinygltf::Model& model) {
  Skin skin;
  skin.nodes.resize(model.nodes.size());
  for (int index = 0; index < std::ssize(model.nodes); ++index) {
    const tinygltf::Node& from = model.nodes[index];
    Skin::Node& node = skin.nodes[index];
    if (from.matrix.size() == 16) node.matrix = glm::make_mat4(from.matrix.data());
    if (from.translation.size() == 3) node.transform.translation = glm::make_vec3(from.translation.data());
    if (from.rotation.size() == 4) node.transform.rotation = glm::make_vec4(from.rotation.data());
    if (from.scale.size() == 3) node.transform.scale = glm::make_vec3(from.scale.data());
    for (const int child : from.children) {
      if (checked_at(skin.nodes, child, "the node").parent >= 0) fail("the node {} has two parents", child);
      skin.nodes[child].parent = index;
    }
  }
  for (int index = 0; index < std::ssize(skin.nodes); ++index) {
    if (skin.nodes[index].parent < 0) skin.order.push_back(index);
  }
  for (std::size_t done = 0; done < skin.order.size(); ++done)
    std::ranges::copy(model.nodes[skin.order[done]].children, std::back_inserter(skin.order));
  if (skin.order.size() != skin.nodes.size()) fail("a node is its own ancestor");
  return skin;
}

void add_animation(const tinygltf::Model& model, std::string_view name, Skin& skin) {
  using Track = Skin::Track;
  const auto found =
      name.empty() ? model.animations.begin()
                   : std::ranges::find(model.animations, lower_case(name),
                                       [](const auto& animation) { return lower_case(animation.name); });
  if (found == model.animations.end()) {
    std::vector<std::string> names;
    for (const tinygltf::Animation& animation : model.animations) names.push_back(animation.name);
    fail("it has no animation {:?}, but {}", name, names);
  }
  for (const tinygltf::AnimationChannel& channel : found->channels) {
    constexpr std::array kPaths{"translation", "rotation", "scale"};
    const auto* path = std::ranges::find(kPaths, channel.target_path);
    if (path == kPaths.end() || channel.target_node < 0) continue;
    checked_at(skin.nodes, channel.target_node, "the node");
    const tinygltf::AnimationSampler& sampler = checked_at(found->samplers, channel.sampler, "the sampler");
    const std::vector<double> times = read_accessor(model, sampler.input, 1, 1);
    Track track{channel.target_node,
                static_cast<Track::Path>(path - kPaths.begin()),
                sampler.interpolation == "STEP"          ? Track::Interpolation::Step
                : sampler.interpolation == "CUBICSPLINE" ? Track::Interpolation::Cubic
                                                         : Track::Interpolation::Linear,
                {times.begin(), times.end()},
                read_vectors(model, sampler.output, 3, 4)};
    if (times.empty() || !std::ranges::is_sorted(times) ||
        track.values.size() != times.size() * (track.interpolation == Track::Interpolation::Cubic ? 3 : 1))
      fail("an animation's times do not fit its values");
    skin.seconds = std::max(skin.seconds, track.times.back());
    skin.tracks.push_back(std::move(track));
  }
}

/// Returns the default scene's nodes that have meshes. If the file has no scenes, it returns every node that
/// has one.
std::vector<int> shown_nodes(const tinygltf::Model& model, const Skin& skin) {
  std::vector<bool> is_shown(model.nodes.size(), model.scenes.empty());
  if (!model.scenes.empty()) {
    for (const int root : checked_at(model.scenes, std::max(model.defaultScene, 0), "the scene").nodes)
      is_shown[&checked_at(model.nodes, root, "the node") - model.nodes.data()] = true;
  }
  std::vector<int> shown;
  std::size_t elements = 0;
  for (const int index : skin.order) {
    if (const int parent = skin.nodes[index].parent; parent >= 0 && is_shown[parent]) is_shown[index] = true;
    if (!is_shown[index] || model.nodes[index].mesh < 0) continue;
    shown.push_back(index);
    for (const tinygltf::Primitive& primitive :
         checked_at(model.meshes, model.nodes[index].mesh, "the mesh").primitives) {
      const auto count = [&](int accessor) {
        return std::min(checked_at(model.accessors, accessor, "the accessor").count, 4 * kMaxGltfElements);
      };
      if (primitive.attributes.contains("POSITION")) elements += count(primitive.attributes.at("POSITION"));
      elements += 1 + (primitive.indices < 0 ? 0 : count(primitive.indices) / 3);
      if (elements > kMaxGltfElements) fail("it has more than {} vertices and triangles", kMaxGltfElements);
    }
  }
  return shown;
}

/// Merges the meshes of nodes into one, in the rest pose.
class MeshMerger {
 public:
  MeshMerger(const tinygltf::Model& model, Skin& skin) : model_(model), skin_(skin), rest_(skin.at_rest()) {}

  void add(int node) {
    for (const tinygltf::Primitive& primitive : model_.meshes[model_.nodes[node].mesh].primitives) {
      if (!primitive.attributes.contains("POSITION")) continue;
      const std::size_t first = mesh_.positions.size();
      add_vertices(primitive, node);
      add_triangles(primitive, first, model_.nodes[node].skin < 0 && glm::determinant(rest_[node]) < 0);
    }
  }

  Mesh finish() && {
    if (!has_colours_) mesh_.colours.clear();
    if (mesh_.normals.size() != mesh_.positions.size()) mesh_.normals.clear();
    return std::move(mesh_);
  }

 private:
  struct Joint {
    int node;
    Mat4 to_rest;
  };

  std::vector<Joint> joints_of(const tinygltf::Skin& skin) const {
    const std::vector<double> inverse_binds = skin.inverseBindMatrices < 0
                                                  ? std::vector<double>()
                                                  : read_accessor(model_, skin.inverseBindMatrices, 16, 16);
    std::vector<Joint> joints;
    for (const int node : skin.joints) {
      const std::size_t at = 16 * joints.size();
      joints.push_back(
          {node, checked_at(rest_, node, "the node") *
                     (at < inverse_binds.size() ? Mat4(glm::make_mat4(&inverse_binds[at])) : Mat4(1))});
    }
    return joints;
  }

  void add_vertices(const tinygltf::Primitive& primitive, int node) {
    const std::vector<Vec4> positions = read_vectors(model_, primitive.attributes.at("POSITION"), 3, 3);
    const auto attribute = [&](const std::string& name) {
      if (!primitive.attributes.contains(name)) return std::vector<Vec4>();
      std::vector<Vec4> values = read_vectors(model_, primitive.attributes.at(name), 3, 4);
      if (values.size() != positions.size())
        fail("a mesh has {} of {} for {} positions", values.size(), name, positions.size());
      return values;
    };
    const std::vector<Vec4> normals = attribute("NORMAL");
    const std::vector<Vec4> colours = attribute("COLOR_0");
    const std::vector<Vec4> joint_indices = attribute("JOINTS_0");
    const std::vector<Vec4> weights = attribute("WEIGHTS_0");
    const int skin = model_.nodes[node].skin;
    const bool is_skinned = skin >= 0 && !joint_indices.empty() && !weights.empty();
    const std::vector<Joint> joints =
        is_skinned ? joints_of(checked_at(model_.skins, skin, "the skin")) : std::vector<Joint>();
    has_colours_ |= !colours.empty();
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const Joint joint = is_skinned ? blend(joints, joint_indices[i], weights[i]) : Joint{node, rest_[node]};
      mesh_.positions.push_back(from_glm(transform_point(joint.to_rest, positions[i])));
      mesh_.colours.push_back(from_glm(colours.empty() ? Vec3(1) : Vec3(colours[i])));
      if (!normals.empty())
        mesh_.normals.push_back(
            from_glm(safe_normalize(Vec3(normals[i]) * glm::inverse(Mat3(joint.to_rest)), Vec3(0, 1, 0))));
      skin_.vertex_bones.push_back(joint.node);
    }
  }

  /// Blends the joints' matrices by their weights (linear blend skinning). The result has the node of the
  /// joint with the largest weight.
  static Joint blend(const std::vector<Joint>& joints, const Vec4& joint_indices, const Vec4& weights) {
    const auto joint = [&](int k) {
      return checked_at(joints, static_cast<Index>(glm::clamp(joint_indices[k], -1.0F, 1e9F)), "the joint");
    };
    Mat4 sum(0);
    int heaviest = 0;
    for (int k = 0; k < 4; ++k) {
      if (weights[k] > 0) sum += weights[k] * joint(k).to_rest;
      if (weights[k] > weights[heaviest]) heaviest = k;
    }
    return sum[3][3] > 0 ? Joint{joint(heaviest).node, sum / sum[3][3]} : joint(0);
  }

  void add_triangles(const tinygltf::Primitive& primitive, std::size_t first, bool is_mirrored) {
    if (primitive.mode >= 0 && primitive.mode < TINYGLTF_MODE_TRIANGLES) return;
    const auto count = static_cast<double>(mesh_.positions.size() - first);
    std::vector<double> corners(mesh_.positions.size() - first);
    std::iota(corners.begin(), corners.end(), 0);
    if (primitive.indices >= 0) corners = read_accessor(model_, primitive.indices, 1, 1);
    for (double& corner : corners)
      corner = check_range("a triangle's vertex", corner, 0, count - 1) + static_cast<double>(first);
    const bool is_strip = primitive.mode == TINYGLTF_MODE_TRIANGLE_STRIP;
    const bool is_fan = primitive.mode == TINYGLTF_MODE_TRIANGLE_FAN;
    for (std::size_t i = 2; i < corners.size(); i += is_strip || is_fan ? 1 : 3) {
      std::array triangle{corners[is_fan ? 0 : i - 2], corners[i - 1], corners[i]};
      if (is_mirrored != (is_strip && i % 2 == 1)) std::swap(triangle[1], triangle[2]);
      add_polygon(mesh_, triangle);
    }
  }

  const tinygltf::Model& model_;
  Skin& skin_;
  std::vector<Mat4> rest_;
  Mesh mesh_;
  bool has_colours_ = false;
};

}  // namespace

std::vector<std::filesystem::path> gltf_side_files(std::string_view bytes,
                                                   const std::filesystem::path& folder) {
  const tinygltf::Model model = load_gltf(bytes, folder);
  std::vector<std::filesystem::path> files;
  const auto add = [&](const std::string& uri) {
    if (!uri.empty() && !uri.starts_with("data:"))
      files.push_back(folder / utf8_path(unescaped(uri)).relative_path());
  };
  for (const tinygltf::Buffer& buffer : model.buffers) add(buffer.uri);
  for (const tinygltf::Image& image : model.images) add(image.uri);
  return files;
}

Mesh parse_gltf(std::string_view bytes, const std::filesystem::path& folder, std::string_view animation) {
  const tinygltf::Model model = load_gltf(bytes, folder);
  Skin skin = skeleton_of(model);
  if (!model.animations.empty()) add_animation(model, animation, skin);
  MeshMerger merger(model, skin);
  for (const int node : shown_nodes(model, skin)) merger.add(node);
  Mesh mesh = std::move(merger).finish();
  if (!skin.tracks.empty()) mesh.skin = std::make_shared<const Skin>(std::move(skin));
  return mesh;
}

}  // namespace impasto::scenes
