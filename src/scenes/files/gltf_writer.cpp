#include <tiny_gltf.h>

#include <sstream>

#include "scenes/files/formats.h"

namespace impasto::scenes {
namespace {

/// Appends an array to the buffer, and returns the index of its accessor.
template <class Row>
int add_array(tinygltf::Model& model, const std::vector<Row>& rows) {
  constexpr bool kIsIndices = std::is_integral_v<typename Row::value_type>;
  std::vector<unsigned char>& data = model.buffers[0].data;
  tinygltf::BufferView& view = model.bufferViews.emplace_back();
  view.buffer = 0;
  view.byteOffset = data.size();
  view.byteLength = rows.size() * sizeof(Row);
  view.target = kIsIndices ? TINYGLTF_TARGET_ELEMENT_ARRAY_BUFFER : TINYGLTF_TARGET_ARRAY_BUFFER;
  const auto* bytes = reinterpret_cast<const unsigned char*>(rows.data());
  data.insert(data.end(), bytes, bytes + view.byteLength);

  tinygltf::Accessor& accessor = model.accessors.emplace_back();
  accessor.bufferView = static_cast<int>(model.bufferViews.size()) - 1;
  accessor.componentType = kIsIndices ? TINYGLTF_COMPONENT_TYPE_UNSIGNED_INT : TINYGLTF_COMPONENT_TYPE_FLOAT;
  accessor.type = kIsIndices ? TINYGLTF_TYPE_SCALAR : TINYGLTF_TYPE_VEC3;
  accessor.count = rows.size() * (kIsIndices ? 3 : 1);
  return accessor.bufferView;
}

void add_mesh(tinygltf::Model& model, const Mesh& mesh) {
  model.buffers.emplace_back();
  tinygltf::Primitive& primitive = model.meshes.emplace_back().primitives.emplace_back();
  primitive.attributes["POSITION"] = add_array(model, mesh.positions);
  Box box;
  for (const Vector3& position : mesh.positions) box.include(to_glm(position));
  model.accessors.back().minValues = {box.low.x, box.low.y, box.low.z};
  model.accessors.back().maxValues = {box.high.x, box.high.y, box.high.z};
  if (!mesh.normals.empty()) primitive.attributes["NORMAL"] = add_array(model, mesh.normals);
  if (!mesh.colours.empty()) primitive.attributes["COLOR_0"] = add_array(model, mesh.colours);
  if (!mesh.triangles.empty()) primitive.indices = add_array(model, mesh.triangles);
  primitive.mode = mesh.triangles.empty() ? TINYGLTF_MODE_POINTS : TINYGLTF_MODE_TRIANGLES;
  primitive.material = 0;
  model.materials.emplace_back().pbrMetallicRoughness.metallicFactor = 0;  // glTF's default is metallic.
  model.nodes[0].mesh = 0;
}

}  // namespace

std::string format_gltf(const Mesh& mesh, bool is_binary) {
  constexpr std::size_t kMaxBytes = std::size_t{2} << 30;
  if ((3 * mesh.positions.size() + mesh.triangles.size()) * sizeof(Vector3) > kMaxBytes)
    fail("the mesh is too large for glTF; write a .ply file");
  tinygltf::Model model;
  model.asset.version = "2.0";
  model.asset.generator = "Impasto";
  model.nodes.emplace_back().name = "Impasto";
  model.scenes.emplace_back().nodes = {0};
  model.defaultScene = 0;
  if (!mesh.positions.empty()) add_mesh(model, mesh);
  std::ostringstream stream;
  tinygltf::TinyGLTF().WriteGltfSceneToStream(&model, stream, false, is_binary);
  if (!stream) throw std::bad_alloc();
  return std::move(stream).str();
}

}  // namespace impasto::scenes
