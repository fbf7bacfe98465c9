// The vertex format that every scene is drawn or exported in, and the kernels for instancing.
#pragma once

#include "scenes/loops/space.h"

namespace impasto::scenes {

struct Vertex {
  Vec3 position{INFINITY};
  Vec3 normal{0, 1, 0};
  Vec3 colour{1};    ///< The colour in linear RGB. The part above 1 is emissive.
  float radius = 0;  ///< The radius, if the vertex is drawn as a point.
};

using Triangle = Int3;

/// Writes the vertices of a prototype's instances. `place(instance, vertex)` computes each.
template <class Place>
struct PlaceInstances {
  IMPASTO_PORTABLE void operator()(Index item) const {
    const int index = static_cast<int>(item);
    vertices[item] = place(index / prototype_size, prototype[index % prototype_size]);
  }

  Place place;
  const Vertex* prototype;
  int prototype_size;
  Vertex* vertices;
};

struct InstanceTriangles {
  IMPASTO_PORTABLE void operator()(Index item) const {
    const int index = static_cast<int>(item);
    triangles[item] =
        prototype[index % prototype_size] + first_vertex + index / prototype_size * vertices_per_instance;
  }

  const Triangle* prototype;
  int prototype_size;
  int first_vertex;
  int vertices_per_instance;
  Triangle* triangles;
};

}  // namespace impasto::scenes
