// Meshes, point clouds and their files. This is in the library `impasto_scenes`. Y is up.
#pragma once

#include <array>
#include <filesystem>

#include "impasto/device.h"

namespace impasto {

using Vector3 = std::array<float, 3>;

struct Skin;

/// An indexed triangle mesh or, without triangles, a point cloud.
struct Mesh {
  std::vector<Vector3> positions;
  // `normals` and `colours` are each empty, or have one entry per position.
  std::vector<Vector3> normals;
  std::vector<Vector3> colours;  ///< The vertex colours in linear RGB, with white at 1.
  /// The vertex indices of each triangle, anticlockwise as seen from outside.
  std::vector<std::array<std::uint32_t, 3>> triangles;
  /// The skeleton and the animation of a character. It is null for a static mesh.
  std::shared_ptr<const Skin> skin;
};

/// Returns whether the name ends in .glb, .gltf, .obj or .ply.
bool has_mesh_ending(const std::filesystem::path& file);

/// Reads a mesh file. A glTF scene is merged into one mesh in its rest pose, with the named animation or else
/// its first.
Mesh read_mesh(const std::filesystem::path& file, std::string_view animation = {});

/// Throws if `write_mesh` could not make this file, so that a caller can know before slow work.
void check_mesh_output(const std::filesystem::path& file);
/// Writes everything but the skin, in the format of the file's extension. The file is written atomically.
void write_mesh(const std::filesystem::path& file, const Mesh& mesh);

/// Extracts the closed isosurface around the samples that are above `threshold`, with normals. `volume` is
/// float32 [z, y, x], and its samples lie at integer coordinates from 0.
Mesh marching_cubes(const Queue& queue, const AnyTensor& volume, float threshold);

}  // namespace impasto
