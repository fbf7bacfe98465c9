// The terms that the GEMM kernels for Ampere and for Hopper share: k-steps, segments and rings.
#pragma once

#include "backends/cuda/convolution/half_store.h"
#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// Weights are packed in tiles of outputs. A k-step is one MMA instruction's depth under one tap.
constexpr int kTileOutputs = 64;
constexpr int kStepChannels = 16;
constexpr int kStepBytes = kTileOutputs * kStepChannels * 2;  ///< Of a tile's weights.
/// A tile's pixels come in strips: eight neighbours in a row, which the tensor cores read as one matrix.
constexpr int kStripPixels = 8;
constexpr int kVectorChannels = 8;
constexpr int kTileVectors = kTileOutputs / kVectorChannels;
/// Where the sources are float32, a k-step has half the channels. It holds their weights twice: rounded to
/// bfloat16, and then what that leaves. A lane then has two quads of outputs, 16 apart, in place of a vector.
constexpr int kFloatStepChannels = 8;
constexpr int kQuadChannels = 4;
/// A thread block may take so many neighbouring tiles of outputs at once.
constexpr int kMaxTilesAcross = 2;

constexpr int kMaxSegments = 32;
constexpr int kMaxPhases = 8;  ///< Along each axis.

/// The taps of one source that read one grid of input pixels, which are a stride apart.
struct Segment {
  short source;
  short depth;  ///< The source's channels, in k-steps.
  short tap_rows;
  short tap_columns;
  short row_origin;  ///< Of the first tap, from the phase's origin.
  short column_origin;
  short first_offset = 0;  ///< In Hopper's table of the k-steps' offsets.
};

/// A ring of buffers in shared memory.
struct Ring {
  int offset;
  int stage_bytes;
  int stages;
};

struct GemmWeights {
  const std::byte* tiles;  ///< [output tile, k-step]
  const float* bias;       ///< [output tile, output]
  int steps;
  bool are_computed;  ///< By the kernel before, so that they cannot be fetched early.
};

/// What is left of a layer norm once the weights have taken in the rest: the division by the deviation.
struct Deviation {
  Deviation() = default;
  explicit Deviation(const Convolution& conv)
      : divides(conv.layer_norm.has_value()),
        centers(divides && conv.layer_norm->centers),
        epsilon(divides ? conv.layer_norm->epsilon : 0),
        channel_share(1 / static_cast<float>(conv.input_channels())) {}

#ifdef __CUDACC__
  /// From the sum of a pixel's channels and that of their squares.
  __device__ float inverse(float sum, float squares) const {
    const float mean = centers ? sum * channel_share : 0;
    return rsqrtf(fmaxf(squares * channel_share - mean * mean, 0) + epsilon);
  }
#endif

  bool divides = false;
  bool centers = false;
  float epsilon = 0;
  float channel_share = 0;
};

/// The vectors of outputs in each phase.
inline int phase_vectors(const Convolution& conv) {
  return divide_up(conv.output_channels() + conv.spare_channels, kVectorChannels);
}

/// How a GEMM's vectors of outputs fall into phases, and where each phase's window starts.
struct Phases {
  Phases() = default;
  explicit Phases(const Convolution& conv)
      : vectors(phase_vectors(conv)), columns(conv.columns.phases()), rows(conv.rows.phases()) {
    for (int phase = 0; phase < rows; ++phase)
      row_origins[phase] = static_cast<short>(conv.rows.origins[phase]);
    for (int phase = 0; phase < columns.value; ++phase)
      column_origins[phase] = static_cast<short>(conv.columns.origins[phase]);
  }

  SmallDivisor vectors;  ///< In each phase.
  SmallDivisor columns;
  int rows = 1;
  short row_origins[kMaxPhases]{};
  short column_origins[kMaxPhases]{};
};

#ifdef __CUDACC__
/// Where a vector of outputs belongs in the result.
struct VectorPlace {
  __device__ VectorPlace(const Phases& phases, int vector) {
    channel = phases.vectors.split(vector) * kVectorChannels;
    column_phase = phases.columns.split(vector);
    row_phase = vector;
  }

  int channel;
  int row_phase;  ///< Past the last, for outputs that pad a tile.
  int column_phase;
};
#endif

}  // namespace impasto::cuda
