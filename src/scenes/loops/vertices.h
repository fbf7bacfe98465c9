// What every scene becomes, to be drawn or written.
#pragma once

#include "scenes/loops/space.h"

namespace impasto::scenes {

struct Vertex {
  Vec3 position{INFINITY};
  Vec3 normal{0, 1, 0};
  Vec3 colour{1};    ///< Linear. Above 1 it glows.
  float radius = 0;  ///< Of a point.
};

using Triangle = Int3;

/// Copies of a pattern's vertices. `place(copy, vertex)` gives each.
template <class Place>
struct PlaceCopies {
  IMPASTO_PORTABLE void operator()(Index item) const {
    const int index = static_cast<int>(item);
    vertices[item] = place(index / pattern_size, pattern[index % pattern_size]);
  }

  Place place;
  const Vertex* pattern;
  int pattern_size;
  Vertex* vertices;
};

struct RepeatTriangles {
  IMPASTO_PORTABLE void operator()(Index item) const {
    const int index = static_cast<int>(item);
    triangles[item] = pattern[index % pattern_size] + first_vertex + index / pattern_size * vertices_in_copy;
  }

  const Triangle* pattern;
  int pattern_size;
  int first_vertex;
  int vertices_in_copy;
  Triangle* triangles;
};

}  // namespace impasto::scenes
