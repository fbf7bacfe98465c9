// tinygltf checks neither a file's indices nor its ranges. All that is read of it goes through these.
#pragma once

#include <tiny_gltf.h>

#include "scenes/vectors.h"

namespace impasto::scenes {

/// In all of a file's meshes. A few bytes can claim any number, by sparse accessors or by instances.
constexpr std::size_t kMaxGltfElements = std::size_t{1} << 26;

template <class T>
const T& entry(const std::vector<T>& entries, Index index, std::string_view what) {
  if (index < 0 || index >= std::ssize(entries))
    fail("it refers to {} {}, of {}", what, index, entries.size());
  return entries[index];
}

/// All components of its elements, which have from `fewest` to `most` each. Normalised integers become reals.
std::vector<double> read_accessor(const tinygltf::Model& model, int index, int fewest, int most);
/// Missing components are 0.
std::vector<Vec4> read_vectors(const tinygltf::Model& model, int index, int fewest, int most);

}  // namespace impasto::scenes
