// Meshes, point clouds and their files. This is in the library `impasto_scenes`. Y is up.
#pragma once

#include <array>
#include <filesystem>

#include "impasto/device.h"

namespace impasto {

using Vector3 = std::array<float, 3>;

struct Skin;

/// Without triangles, it is a point cloud.
struct Mesh {
  std::vector<Vector3> positions;
  // None, or one for each position.
  std::vector<Vector3> normals;
  std::vector<Vector3> colours;  ///< Linear light, with white at 1.
  /// Anticlockwise, seen from outside.
  std::vector<std::array<std::uint32_t, 3>> triangles;
  /// The bones and the animation of a character. Null if it does not move.
  std::shared_ptr<const Skin> skin;
};

/// Whether the name ends in .glb, .gltf, .obj or .ply.
bool has_mesh_ending(const std::filesystem::path& file);

/// A glTF scene becomes one mesh, at rest, with the animation of that name or else its first.
Mesh read_mesh(const std::filesystem::path& file, std::string_view animation = {});

/// Throws if `write_mesh` could not make this file, so that a caller can know before slow work.
void check_mesh_output(const std::filesystem::path& file);
/// Writes all but the skin, in the format that the name's ending stands for. The file appears whole or not
/// at all.
void write_mesh(const std::filesystem::path& file, const Mesh& mesh);

/// The closed surface around the samples that are above `threshold`, with normals. `volume` is float32
/// [z, y, x], and its samples lie at whole coordinates from 0.
Mesh marching_cubes(const Queue& queue, const AnyTensor& volume, float threshold);

}  // namespace impasto
