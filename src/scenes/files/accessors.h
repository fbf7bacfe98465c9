// Bounds-checked access to a glTF model. tinygltf validates neither indices nor byte ranges, so all reads go
// through these functions.
#pragma once

#include <tiny_gltf.h>

#include "scenes/vectors.h"

namespace impasto::scenes {

/// The limit on the vertices and triangles of all meshes in a file. Through sparse accessors or instancing, a
/// few bytes can claim any number.
constexpr std::size_t kMaxGltfElements = std::size_t{1} << 26;

template <class T>
const T& checked_at(const std::vector<T>& entries, Index index, std::string_view what) {
  if (index < 0 || index >= std::ssize(entries))
    fail("it refers to {} {}, of {}", what, index, entries.size());
  return entries[index];
}

/// Returns all components of an accessor, whose elements must have from `min_components` to `max_components`
/// each. Normalised integers are converted to floating point.
std::vector<double> read_accessor(const tinygltf::Model& model, int index, int min_components,
                                  int max_components);
/// Reads an accessor as vectors. Missing components are 0.
std::vector<Vec4> read_vectors(const tinygltf::Model& model, int index, int min_components,
                               int max_components);

}  // namespace impasto::scenes
