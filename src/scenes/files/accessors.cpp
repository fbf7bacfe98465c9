#include "scenes/files/accessors.h"

#include <algorithm>
#include <cstring>

namespace impasto::scenes {
namespace {

struct StridedRange {
  int view;
  std::size_t offset;
  std::size_t count;
  int components;
  int type;
  bool is_normalised = false;
};

template <class T>
std::vector<double> gather_as(const tinygltf::Model& model, const StridedRange& from) {
  const tinygltf::BufferView& view = checked_at(model.bufferViews, from.view, "the buffer view");
  const std::vector<unsigned char>& buffer = checked_at(model.buffers, view.buffer, "the buffer").data;
  const std::size_t size = from.components * sizeof(T);
  const std::size_t stride = view.byteStride != 0 ? view.byteStride : size;
  if (view.byteOffset > buffer.size() || view.byteLength > buffer.size() - view.byteOffset ||
      from.offset > view.byteLength ||
      (from.count > 0 && (from.count - 1) * stride + size > view.byteLength - from.offset))
    fail("an accessor reaches past its buffer");
  std::vector<double> numbers(from.count * from.components);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    T number{};
    std::memcpy(&number,
                &buffer[view.byteOffset + from.offset + i / from.components * stride +
                        i % from.components * sizeof(T)],
                sizeof number);
    numbers[i] = number;
    if (from.is_normalised && std::is_integral_v<T>)
      numbers[i] = std::max(numbers[i] / std::numeric_limits<T>::max(), -1.0);
    if (!std::isfinite(numbers[i])) fail("it holds a number that is not finite");
  }
  return numbers;
}

std::vector<double> gather(const tinygltf::Model& model, const StridedRange& from) {
  check_range("the length of an accessor", from.count, 0, 3.0 * kMaxGltfElements);
  switch (from.type) {
    case TINYGLTF_COMPONENT_TYPE_BYTE: return gather_as<std::int8_t>(model, from);
    case TINYGLTF_COMPONENT_TYPE_UNSIGNED_BYTE: return gather_as<std::uint8_t>(model, from);
    case TINYGLTF_COMPONENT_TYPE_SHORT: return gather_as<std::int16_t>(model, from);
    case TINYGLTF_COMPONENT_TYPE_UNSIGNED_SHORT: return gather_as<std::uint16_t>(model, from);
    case TINYGLTF_COMPONENT_TYPE_UNSIGNED_INT: return gather_as<std::uint32_t>(model, from);
    case TINYGLTF_COMPONENT_TYPE_FLOAT: return gather_as<float>(model, from);
    default: fail("{} is no component type of glTF", from.type);
  }
}

}  // namespace

std::vector<double> read_accessor(const tinygltf::Model& model, int index, int min_components,
                                  int max_components) {
  constexpr double kMaxZeros = 1 << 22;
  const tinygltf::Accessor& accessor = checked_at(model.accessors, index, "the accessor");
  const int components =
      check_range("the width of an accessor", tinygltf::GetNumComponentsInType(accessor.type), min_components,
                  max_components);
  std::vector<double> numbers =
      accessor.bufferView < 0 ? std::vector<double>(check_range("the length of an accessor without data",
                                                                accessor.count, 0, kMaxZeros) *
                                                    components)
                              : gather(model, {accessor.bufferView, accessor.byteOffset, accessor.count,
                                               components, accessor.componentType, accessor.normalized});
  if (const auto& sparse = accessor.sparse; sparse.isSparse) {
    const auto size = [](auto number) { return static_cast<std::size_t>(number); };
    const auto indices = gather(model, {sparse.indices.bufferView, size(sparse.indices.byteOffset),
                                        size(sparse.count), 1, sparse.indices.componentType});
    const auto values =
        gather(model, {sparse.values.bufferView, size(sparse.values.byteOffset), size(sparse.count),
                       components, accessor.componentType, accessor.normalized});
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const std::size_t target =
          size(check_range("a sparse index", indices[i], 0, static_cast<double>(accessor.count) - 1));
      std::copy_n(&values[i * components], components, &numbers[target * components]);
    }
  }
  return numbers;
}

std::vector<Vec4> read_vectors(const tinygltf::Model& model, int index, int min_components,
                               int max_components) {
  const std::vector<double> numbers = read_accessor(model, index, min_components, max_components);
  std::vector<Vec4> vectors(model.accessors[index].count, Vec4(0));
  const int components = tinygltf::GetNumComponentsInType(model.accessors[index].type);
  for (std::size_t i = 0; i < numbers.size(); ++i)
    vectors[i / components][static_cast<int>(i % components)] = to_float(numbers[i]);
  return vectors;
}

}  // namespace impasto::scenes
