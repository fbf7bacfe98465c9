// Marching cubes, on strips of 32 samples along x, whose sides of the surface are the bits of a word. Strips
// that the surface does not cross thus cost a few instructions.
//
// The volume has a margin of one sample that is outside, which closes the surface. A sample owns the vertices
// on its three edges towards higher coordinates, and the cube there.
#pragma once

#include "scenes/loops/vertices.h"

namespace impasto::scenes {

/// Bits 0, 1 and 2 of a corner's number are its x, y and z. An edge is `3 * lower corner + axis`.
struct CubeCase {
  std::uint8_t triangles;
  std::uint8_t edges[15];
};

constexpr int kStrip = 32;

IMPASTO_PORTABLE int count_bits(unsigned bits) {
#ifdef __CUDA_ARCH__
  return __popc(bits);
#else
  return __builtin_popcount(bits);
#endif
}

IMPASTO_PORTABLE int lowest_bit(unsigned bits) {
#ifdef __CUDA_ARCH__
  return __ffs(static_cast<int>(bits)) - 1;
#else
  return __builtin_ctz(bits);
#endif
}

struct Field {
  const float* samples;
  Lattice lattice;
  float threshold;

  IMPASTO_PORTABLE bool has(const Int3& at) const { return glm::clamp(at, Int3(0), lattice.cells - 1) == at; }
  IMPASTO_PORTABLE float operator[](const Int3& at) const {
    return samples[lattice.index_of(glm::clamp(at, Int3(0), lattice.cells - 1))];
  }
  IMPASTO_PORTABLE Vec3 downhill(const Int3& at) const {
    const auto fall = [&](const Int3& step) { return (*this)[at - step] - (*this)[at + step]; };
    return {fall({1, 0, 0}), fall({0, 1, 0}), fall({0, 0, 1})};
  }
};

struct Strips {
  Lattice lattice;
  unsigned* inside;
  int* first_vertices;
  int* first_triangles;
  const CubeCase* cases;

  IMPASTO_PORTABLE static Int3 corner_at(int corner) { return {corner & 1, corner >> 1 & 1, corner >> 2}; }
  /// In the volume's own coordinates.
  IMPASTO_PORTABLE static Int3 sample_at(const Int3& strip, int bit) {
    return Int3(strip.x * kStrip + bit, strip.y, strip.z) - 1;
  }

  IMPASTO_PORTABLE unsigned bits_at(const Int3& strip) const {
    const Int3& ends = lattice.cells;
    return strip.x < ends.x && strip.y < ends.y && strip.z < ends.z ? inside[lattice.index_of(strip)] : 0;
  }
  /// Whether that corner of each of the strip's cubes is inside.
  IMPASTO_PORTABLE unsigned corner_bits(const Int3& strip, int corner) const {
    const Int3 row = strip + corner_at(corner & ~1);
    return (corner & 1) == 0 ? bits_at(row)
                             : bits_at(row) >> 1 | bits_at(row + Int3(1, 0, 0)) << (kStrip - 1);
  }
  /// The edges along that axis which have a vertex.
  IMPASTO_PORTABLE unsigned crossings(const Int3& strip, int axis) const {
    return bits_at(strip) ^ corner_bits(strip, 1 << axis);
  }

  /// Calls `visit(bit, case)` for the cubes that the surface crosses.
  template <class Visit>
  IMPASTO_PORTABLE void visit_cubes(const Int3& strip, const Visit& visit) const {
    unsigned corners[8];
    unsigned crossed = 0;
    for (int corner = 0; corner < 8; ++corner) {
      corners[corner] = corner_bits(strip, corner);
      crossed |= corners[corner] ^ corners[0];
    }
    for (; crossed != 0; crossed &= crossed - 1) {
      const int bit = lowest_bit(crossed);
      unsigned number = 0;
      for (int corner = 0; corner < 8; ++corner) number |= (corners[corner] >> bit & 1) << corner;
      visit(bit, cases[number]);
    }
  }

  /// A strip's vertices are in the order of their axes, and then of their bits.
  IMPASTO_PORTABLE int vertex_on(const Int3& cube_strip, int cube_bit, int edge) const {
    const Int3 corner = corner_at(edge / 3);
    const int bit = cube_bit + corner.x;
    const Int3 strip = cube_strip + Int3(bit / kStrip, corner.y, corner.z);
    int vertex = first_vertices[lattice.index_of(strip)];
    for (int axis = 0; axis < edge % 3; ++axis) vertex += count_bits(crossings(strip, axis));
    return vertex + count_bits(crossings(strip, edge % 3) & ((1U << bit % kStrip) - 1));
  }
};

struct MarkInside {
  IMPASTO_PORTABLE void operator()(Index item) const {
    const Int3 first = Strips::sample_at(strips.lattice.cell_at(item), 0);
    unsigned bits = 0;
    if (field.has({0, first.y, first.z})) {
      const float* row = field.samples + field.lattice.index_of({0, first.y, first.z});
      for (int x = glm::max(first.x, 0); x < glm::min(first.x + kStrip, field.lattice.cells.x); ++x)
        bits |= (row[x] > field.threshold ? 1U : 0U) << (x - first.x);
    }
    strips.inside[item] = bits;
  }

  Field field;
  Strips strips;
};

struct CountSurface {
  IMPASTO_PORTABLE void operator()(Index item) const {
    const Int3 strip = strips.lattice.cell_at(item);
    int triangles = 0;
    strips.visit_cubes(strip, [&](int /*bit*/, const CubeCase& cube) { triangles += cube.triangles; });
    int vertices = 0;
    for (int axis = 0; axis < 3 && triangles > 0; ++axis)
      vertices += count_bits(strips.crossings(strip, axis));
    strips.first_vertices[item] = vertices;
    strips.first_triangles[item] = triangles;
  }

  Strips strips;
};

struct MakeSurface {
  IMPASTO_PORTABLE void operator()(Index item) const {
    if (strips.first_triangles[item] == strips.first_triangles[item + 1]) return;
    const Int3 strip = strips.lattice.cell_at(item);
    Vertex* vertex = vertices + strips.first_vertices[item];
    for (int axis = 0; axis < 3; ++axis) {
      for (unsigned left = strips.crossings(strip, axis); left != 0; left &= left - 1)
        *vertex++ = vertex_from(Strips::sample_at(strip, lowest_bit(left)), Strips::corner_at(1 << axis));
    }
    Triangle* triangle = triangles + strips.first_triangles[item];
    strips.visit_cubes(strip, [&](int bit, const CubeCase& cube) {
      for (int k = 0; k < 3 * cube.triangles; ++k)
        triangle[k / 3][k % 3] = strips.vertex_on(strip, bit, cube.edges[k]);
      triangle += cube.triangles;
    });
  }

  IMPASTO_PORTABLE Vertex vertex_from(const Int3& from, const Int3& step) const {
    // Vertices keep off the samples, so that no two coincide and no triangle is without area.
    constexpr float kKeepOff = 1e-3F;
    const Int3 to = from + step;
    const Vec3 outward(field.has(from) && field[from] > field.threshold ? step : -step);
    const float share = (field.threshold - field[from]) / (field[to] - field[from]);
    const Vec3 slope = glm::mix(field.downhill(from), field.downhill(to), share);
    // In the margin, and beside NaN or infinity, there is no slope to go by.
    if (!(squared_length(slope) < INFINITY)) return {Vec3(from) + 0.5F * Vec3(step), outward};
    return {Vec3(from) + glm::clamp(share, kKeepOff, 1 - kKeepOff) * Vec3(step), unit(slope, outward)};
  }

  Field field;
  Strips strips;
  Vertex* vertices;
  Triangle* triangles;
};

}  // namespace impasto::scenes
