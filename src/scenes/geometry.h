// Vertex and index buffers on the device, and the prototype meshes that scenes instance.
#pragma once

#include "impasto/meshes.h"
#include "scenes/device_context.h"
#include "scenes/loops/vertices.h"

namespace impasto::scenes {

struct Geometry {
  DeviceArray<Vertex> vertices;
  DeviceArray<Triangle> triangles;
  bool is_cloud = false;
  /// Whether each vertex is the same surface point as in the last frame, so that it has a motion vector.
  bool keeps_vertices = true;
};

/// Downloads the geometry, without its invalid vertices and their triangles.
Mesh read_geometry(DeviceContext& context, const Geometry& geometry);

/// A small mesh on the host, which `InstancedMesh` repeats.
struct Prototype {
  std::vector<Vertex> vertices;
  std::vector<Triangle> triangles;
};

/// Returns the surface of revolution of a (radius, y) profile about y. The profile runs upwards, and starts
/// and ends on the axis.
Prototype lathe_prototype(std::span<const Vec2> profile, int sides);
/// Returns the cube from 0 to 1, with flat normals.
Prototype cube_prototype();
/// Returns a plane from -0.5 to 0.5 in x and z, with `cells` quads along each side.
Prototype plane_prototype(int cells);

/// Geometry that consists of instances of prototypes. The triangles are built once, and `place` computes the
/// vertices.
class InstancedMesh {
 public:
  struct Group {
    Prototype prototype;
    Index count;
  };

  InstancedMesh(DeviceContext& context, std::initializer_list<Group> groups);

  /// Computes the vertices of one group. `place(instance, vertex)` acts as a vertex shader.
  template <class Place>
  void place(const Place& place, int group = 0) const {
    const auto& [prototype, first, count] = ranges_[group];
    context_->run(count, PlaceInstances<Place>{place, prototype, static_cast<int>(prototype.count),
                                               geometry.vertices.data() + first});
  }

  Geometry geometry;

 private:
  struct GroupRange {
    DeviceArray<Vertex> prototype;
    Index first_vertex;
    Index vertices;
  };

  DeviceContext* context_;
  std::vector<GroupRange> ranges_;
};

}  // namespace impasto::scenes
