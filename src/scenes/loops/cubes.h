// Marching cubes, on strips of 32 samples along x, whose sides of the surface are the bits of a word. Strips
// that the surface does not cross thus cost a few instructions.
//
// The volume has a margin of one sample that is outside, which closes the surface. A sample owns the vertices
// on its three edges towards higher coordinates, and the cube there.
#pragma once

#include "scenes/loops/space.h"

namespace impasto::scenes {

/// Bits 0, 1 and 2 of a corner's number are its x, y and z. An edge is `kEdgesOfCorner * lower corner +
/// axis`.
struct CubeCase {
  std::uint8_t triangles;
  std::uint8_t edges[15];
};

constexpr int kEdgesOfCorner = 4;  // Three, and a gap that makes dividing cheap.
constexpr int kStrip = 32;

IMPASTO_PORTABLE int count_bits(unsigned bits) {
#ifdef __CUDA_ARCH__
  return __popc(bits);
#else
  // Baseline x86-64 has no such instruction, and the builtin is a call there.
  bits -= bits >> 1 & 0x55555555;
  bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
  return static_cast<int>(((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24);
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

  IMPASTO_PORTABLE bool has(const Int3& at) const {
    return at.x >= 0 && at.y >= 0 && at.z >= 0 && at.x < lattice.cells.x && at.y < lattice.cells.y &&
           at.z < lattice.cells.z;
  }
  IMPASTO_PORTABLE float operator[](const Int3& at) const { return samples[lattice.index_of(at)]; }
  IMPASTO_PORTABLE Vec3 downhill(const Int3& at) const {
    const float* sample = samples + lattice.index_of(at);
    const auto fall = [&](int place, int extent, int stride) {
      return sample[place > 0 ? -stride : 0] - sample[place + 1 < extent ? stride : 0];
    };
    const Int3& cells = lattice.cells;
    return {fall(at.x, cells.x, 1), fall(at.y, cells.y, cells.x), fall(at.z, cells.z, cells.x * cells.y)};
  }
};

/// The margin before a row or a sheet is also that after the one before, so neighbours lie at fixed
/// distances. `inside` goes on with zeros, as far as `reach`.
struct Strips {
  Lattice lattice;
  unsigned* inside;
  int* first_vertices;
  int* first_triangles;
  const CubeCase* cases;

  IMPASTO_PORTABLE static Int3 corner_at(int corner) { return {corner & 1, corner >> 1 & 1, corner >> 2}; }
  IMPASTO_PORTABLE static Index reach(const Lattice& lattice) {
    return lattice.count() + lattice.index_of(Int3(2));
  }
  /// In the volume's own coordinates.
  IMPASTO_PORTABLE Int3 first_sample(Index strip) const {
    return lattice.cell_at(strip) * Int3(kStrip, 1, 1) - 1;
  }
  IMPASTO_PORTABLE Index row_of(Index strip, int corner) const {
    return strip + lattice.index_of(corner_at(corner & ~1));
  }

  /// Whether that corner of each of the strip's cubes is inside.
  IMPASTO_PORTABLE unsigned corner_bits(Index strip, int corner) const {
    const unsigned* row = inside + row_of(strip, corner);
    return (corner & 1) == 0 ? row[0] : row[0] >> 1 | row[1] << (kStrip - 1);
  }
  /// The edges along that axis which have a vertex.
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

/// The vertices on one axis' edges in a strip. A strip's vertices are in the order of their axes, and then of
/// their bits.
struct EdgeRun {
  unsigned crossings;
  int first;
  int first_of_next;  ///< In the strip that follows.

  /// For `bit` up to `kStrip`.
  IMPASTO_PORTABLE int vertex_at(int bit) const {
    return bit == kStrip ? first_of_next : first + count_bits(crossings & ((1U << bit) - 1));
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

  Field field;
  Strips strips;
};

struct CountSurface {
  IMPASTO_PORTABLE void operator()(Index strip) const {
    int triangles = 0;
    strips.visit_cubes(strip, [&](int /*bit*/, const CubeCase& cube) { triangles += cube.triangles; });
    int vertices = 0;
    for (int axis = 0; axis < 3 && triangles > 0; ++axis)
      vertices += count_bits(strips.crossings(strip, axis));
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
    // Vertices keep off the samples, so that no two coincide and no triangle is without area.
    constexpr float kKeepOff = 1e-3F;
    const Int3 to = from + step;
    float share = 0.5F;
    Vec3 slope(NAN);
    if (field.has(from) && field.has(to)) {
      share = (field.threshold - field[from]) / (field[to] - field[from]);
      slope = glm::mix(field.downhill(from), field.downhill(to), share);
    }
    // In the margin, and beside NaN or infinity, there is no slope to go by.
    if (const float square = squared_length(slope); !(square > 1e-36F && square < INFINITY)) {
      slope = field.has(from) && field[from] > field.threshold ? step : -step;
      if (!(share >= 0)) share = 0.5F;
    }
    positions[vertex] = Vec3(from) + glm::clamp(share, kKeepOff, 1 - kKeepOff) * Vec3(step);
    normals[vertex] = glm::normalize(slope);
  }

  Field field;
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
      first += count_bits(runs[axis].crossings);
      first_of_next += count_bits(strips.crossings(strip + 1, axis));
    }
  }

  Strips strips;
  int* corners;
};

}  // namespace impasto::scenes
