#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace impasto {

enum class DeviceKind : std::uint8_t {
  Cpu,
  Gpu,        ///< It has memory of its own, and works while the host goes on.
  Reference,  ///< It runs on the host like the CPU, but only to check results.
};

/// The extents of one MMA instruction, which multiplies an M x K matrix by a K x N matrix.
struct MatrixShape {
  int m = 0;
  int n = 0;
  int k = 0;
};

/// What a device is and can do. The layers above the back ends ask for these, and never for a device's name.
struct Capabilities {
  static constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

  bool runs_on_host() const { return kind != DeviceKind::Gpu; }

  DeviceKind kind = DeviceKind::Cpu;
  /// The number of host threads that run kernels, which is 0 for a GPU.
  int host_threads = 0;
  /// The size of the largest `Buffer`. A frame whose arena would be larger runs in tiles.
  std::size_t max_buffer_bytes = kUnlimited;
  /// An arena larger than this gains nothing, since tiles of this size run as fast.
  std::size_t ample_arena_bytes = kUnlimited;
  /// Whether kernels compute in float64. Without it, tiles accumulate their global reductions in float32.
  bool has_float64 = true;
  /// Whether it runs a `ParallelFor`, which training and scenes need.
  bool has_parallel_for = true;
  /// Whether the caller can capture a queue's commands into a graph of its own.
  bool has_graph_capture = false;
  /// The number of GPU threads that run in lockstep: a warp, or a Vulkan subgroup. It is 0 on the host.
  int subgroup_size = 0;
  /// The shapes of its fp16 MMA instructions.
  std::vector<MatrixShape> matrix_shapes;
};

}  // namespace impasto
