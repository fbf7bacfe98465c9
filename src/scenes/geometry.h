// Vertices and triangles on the device, and the patterns that scenes repeat.
#pragma once

#include "impasto/meshes.h"
#include "scenes/loops/vertices.h"
#include "scenes/worker.h"

namespace impasto::scenes {

struct Geometry {
  Array<Vertex> vertices;
  Array<Triangle> triangles;
  bool is_cloud = false;
  /// A vertex of the last frame's geometry is the same point of the surface, so its motion is known.
  bool keeps_vertices = true;
};

/// Without what is nowhere.
Mesh read_geometry(Worker& worker, const Geometry& geometry);

struct Pattern {
  std::vector<Vertex> vertices;
  std::vector<Triangle> triangles;
};

/// Turns a profile of (radius, y) about y. It runs upwards, from the axis to the axis.
Pattern lathe_pattern(std::span<const Vec2> profile, int sides);
/// From 0 to 1, with flat sides.
Pattern cube_pattern();
/// From -0.5 to 0.5 in x and z.
Pattern sheet_pattern(int cells);

/// Geometry that is copies of patterns. Its triangles stay, and its vertices are placed.
class Copies {
 public:
  struct Order {
    Pattern pattern;
    Index count;
  };

  Copies(Worker& worker, std::initializer_list<Order> orders);

  /// Those of one order.
  template <class Place>
  void place(const Place& place, int order = 0) const {
    const auto& [pattern, first, count] = runs_[order];
    worker_->run(count, PlaceCopies<Place>{place, pattern, static_cast<int>(pattern.count),
                                           geometry.vertices.data() + first});
  }

  Geometry geometry;

 private:
  struct Run {
    Array<Vertex> pattern;
    Index first_vertex;
    Index vertices;
  };

  Worker* worker_;
  std::vector<Run> runs_;
};

}  // namespace impasto::scenes
