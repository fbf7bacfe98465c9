// Marching cubes on strips of 32 samples along x. A strip's inside flags are the bits of one word, so a strip
// that the surface does not cross costs only a few instructions.
//
// The volume has a virtual margin of one outside sample, which closes the surface. A sample owns the vertices
// on its three edges towards higher coordinates, and the cube that those edges span.
#pragma once

#include "scenes/loops/space.h"

#include <bit>

namespace impasto::scenes {

/// One entry of the case table. Bits 0, 1 and 2 of a corner's index are its x, y and z. An edge's index is
/// `kEdgesOfCorner * lower_corner + axis`.
struct CubeCase {
  std::uint8_t triangles;
  std::uint8_t edges[15];
};

constexpr int kEdgesOfCorner = 4;  // A corner has three edges, padded to four so that division is cheap.
constexpr int kStrip = 32;

IMPASTO_PORTABLE int popcount(unsigned bits) {
#ifdef __CUDA_ARCH__
  return __popc(bits);
#else
  // Baseline x86-64 has no POPCNT instruction, so the builtin would be a library call.
  bits -= bits >> 1 & 0x55555555;
  bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
  return static_cast<int>(((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24);
#endif
}

IMPASTO_PORTABLE int lowest_bit(unsigned bits) {
#ifdef __CUDA_ARCH__
  return __ffs(static_cast<int>(bits)) - 1;
#else
  return std::countr_zero(bits);
#endif
}

struct ScalarField {
  const float* samples;
  Lattice lattice;
  float threshold;

  IMPASTO_PORTABLE bool has(const Int3& at) const {
    return at.x >= 0 && at.y >= 0 && at.z >= 0 && at.x < lattice.cells.x && at.y < lattice.cells.y &&
           at.z < lattice.cells.z;
  }
  IMPASTO_PORTABLE float operator[](const Int3& at) const { return samples[lattice.index_of(at)]; }
  IMPASTO_PORTABLE Vec3 negative_gradient(const Int3& at) const {
    const float* sample = samples + lattice.index_of(at);
    const auto fall = [&](int place, int extent, int stride) {
      return sample[place > 0 ? -stride : 0] - sample[place + 1 < extent ? stride : 0];
    };
    const Int3& cells = lattice.cells;
    return {fall(at.x, cells.x, 1), fall(at.y, cells.y, cells.x), fall(at.z, cells.z, cells.x * cells.y)};
  }
};

/// The inside flags and output offsets of all strips. The margin before a row or a slice is also the margin
/// after the previous one, so neighbours lie at fixed strides. `inside` is zero-padded to `padded_count`
/// words.
struct Strips {
  Lattice lattice;
  unsigned* inside;
  int* first_vertices;
  int* first_triangles;
  const CubeCase* cases;

  IMPASTO_PORTABLE static Int3 corner_at(int corner) { return {corner & 1, corner >> 1 & 1, corner >> 2}; }
  IMPASTO_PORTABLE static Index padded_count(const Lattice& lattice) {
    return lattice.count() + lattice.index_of(Int3(2));
  }
  /// Returns the coordinates of a strip's first sample in the volume. The margin is at -1.
  IMPASTO_PORTABLE Int3 first_sample(Index strip) const {
    return lattice.cell_at(strip) * Int3(kStrip, 1, 1) - 1;
  }
  IMPASTO_PORTABLE Index row_of(Index strip, int corner) const {
    return strip + lattice.index_of(corner_at(corner & ~1));
  }

  /// Returns one bit for each cube of the strip, which is set if that corner of the cube is inside.
  IMPASTO_PORTABLE unsigned corner_bits(Index strip, int corner) const {
    const unsigned* row = inside + row_of(strip, corner);
    return (corner & 1) == 0 ? row[0] : row[0] >> 1 | row[1] << (kStrip - 1);
  }
  /// Returns the mask of the strip's edges along `axis` that the surface crosses.
  IMPASTO_PORTABLE unsigned crossings(Index strip, int axis) const {
    return inside[strip] ^ corner_bits(strip, 1 << axis);
  }

  /// Calls `visit(bit, case)` for the cubes that the surface crosses.
  template <class Visit>
  IMPASTO_PORTABLE void visit_cubes(Index strip, const Visit& visit) const {
    unsigned corners[8];
    unsigned crossed = 0;
    IMPASTO_UNROLL
    for (int corner = 0; corner < 8; ++corner) {
      corners[corner] = corner_bits(strip, corner);
      crossed |= corners[corner] ^ corners[0];
    }
    for (; crossed != 0; crossed &= crossed - 1) {
      const int bit = lowest_bit(crossed);
      unsigned number = 0;
      IMPASTO_UNROLL
      for (int corner = 0; corner < 8; ++corner) number |= (corners[corner] >> bit & 1) << corner;
      visit(bit, cases[number]);
    }
  }
};

/// Indexes the vertices on a strip's edges along one axis. A strip's vertices are ordered by axis, and then
/// by bit.
struct EdgeRun {
  unsigned crossings;
  int first;
  int first_of_next;  ///< The value of `first` in the next strip.

  /// Returns the index of the vertex at `bit`, which may be up to and including `kStrip`.
  IMPASTO_PORTABLE int vertex_at(int bit) const {
    return bit == kStrip ? first_of_next : first + popcount(crossings & ((1U << bit) - 1));
  }
};

struct MarkInside {
  IMPASTO_PORTABLE void operator()(Index strip) const {
    const Int3 first = strips.first_sample(strip);
    unsigned bits = 0;
    if (field.has({0, first.y, first.z})) {
      const float* row = field.samples + field.lattice.index_of({0, first.y, first.z});
      const auto bit = [&](int i) { return (row[first.x + i] > field.threshold ? 1U : 0U) << i; };
      if (first.x + kStrip <= field.lattice.cells.x) {
        bits = first.x < 0 ? 0 : bit(0);
        IMPASTO_UNROLL
        for (int i = 1; i < kStrip; ++i) bits |= bit(i);
      } else {
        for (int i = first.x < 0 ? 1 : 0; first.x + i < field.lattice.cells.x; ++i) bits |= bit(i);
      }
    }
    strips.inside[strip] = bits;
  }

  ScalarField field;
  Strips strips;
};

struct CountSurface {
  IMPASTO_PORTABLE void operator()(Index strip) const {
    int triangles = 0;
    strips.visit_cubes(strip, [&](int /*bit*/, const CubeCase& cube) { triangles += cube.triangles; });
    int vertices = 0;
    for (int axis = 0; axis < 3 && triangles > 0; ++axis) vertices += popcount(strips.crossings(strip, axis));
    strips.first_vertices[strip] = vertices;
    strips.first_triangles[strip] = triangles;
  }

  Strips strips;
};

struct MakeVertices {
  IMPASTO_PORTABLE void operator()(Index strip) const {
    int vertex = strips.first_vertices[strip];
    if (vertex == strips.first_vertices[strip + 1]) return;
    const Int3 first = strips.first_sample(strip);
    IMPASTO_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      for (unsigned left = strips.crossings(strip, axis); left != 0; left &= left - 1)
        place(vertex++, first + Int3(lowest_bit(left), 0, 0), Strips::corner_at(1 << axis));
    }
  }

  IMPASTO_PORTABLE void place(int vertex, const Int3& from, const Int3& step) const {
    // Vertices are kept off the samples, so that no two coincide and no triangle is degenerate.
    constexpr float kMinOffset = 1e-3F;
    const Int3 to = from + step;
    float t = 0.5F;
    Vec3 normal(NAN);
    if (field.has(from) && field.has(to)) {
      t = (field.threshold - field[from]) / (field[to] - field[from]);
      normal = glm::mix(field.negative_gradient(from), field.negative_gradient(to), t);
    }
    // In the margin, and next to NaN or infinity, there is no usable gradient, so the normal follows the
    // edge.
    if (const float square = squared_length(normal); !(square > 1e-36F && square < INFINITY)) {
      normal = field.has(from) && field[from] > field.threshold ? step : -step;
      if (!(t >= 0)) t = 0.5F;
    }
    positions[vertex] = Vec3(from) + glm::clamp(t, kMinOffset, 1 - kMinOffset) * Vec3(step);
    normals[vertex] = glm::normalize(normal);
  }

  ScalarField field;
  Strips strips;
  Vec3* positions;
  Vec3* normals;
};

struct MakeTriangles {
  IMPASTO_PORTABLE void operator()(Index strip) const {
    if (strips.first_triangles[strip] == strips.first_triangles[strip + 1]) return;
    EdgeRun runs[4][3];
    for (int row = 0; row < 4; ++row) find_runs(strips.row_of(strip, 2 * row), runs[row]);
    int* corner = corners + Index{3} * strips.first_triangles[strip];
    strips.visit_cubes(strip, [&](int bit, const CubeCase& cube) {
      for (int k = 0; k < 3 * cube.triangles; ++k) {
        const int lower = cube.edges[k] / kEdgesOfCorner;
        *corner++ = runs[lower / 2][cube.edges[k] % kEdgesOfCorner].vertex_at(bit + lower % 2);
      }
    });
  }

  IMPASTO_PORTABLE void find_runs(Index strip, EdgeRun (&runs)[3]) const {
    // Strips past the end lie in the margin, and have no vertices.
    const auto first_of = [&](Index which) {
      return strips.first_vertices[glm::min(which, strips.lattice.count())];
    };
    int first = first_of(strip);
    int first_of_next = first_of(strip + 1);
    IMPASTO_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      runs[axis] = {strips.crossings(strip, axis), first, first_of_next};
      first += popcount(runs[axis].crossings);
      first_of_next += popcount(strips.crossings(strip + 1, axis));
    }
  }

  Strips strips;
  int* corners;
};

}  // namespace impasto::scenes
