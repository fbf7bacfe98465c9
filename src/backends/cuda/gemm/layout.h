// The layouts that the Ampere and Hopper implicit GEMMs share: k-steps, segments and ring buffers.
#pragma once

#include "backends/cuda/convolution/fp16_epilogue.h"
#include "backends/cuda/gpu.h"

namespace impasto::cuda {

/// Weights are packed in tiles of output channels. A k-step is the K of one MMA instruction, under one tap.
constexpr int kTileOutputs = 64;
constexpr int kStepChannels = 16;
constexpr int kStepBytes = kTileOutputs * kStepChannels * 2;  ///< The size of a tile's weights in one k-step.
/// A strip is eight adjacent pixels of a row, which the tensor cores read as one 8x8 matrix. Tiles consist of
/// strips.
constexpr int kStripPixels = 8;
constexpr int kVectorChannels = 8;
constexpr int kTileVectors = kTileOutputs / kVectorChannels;
/// With fp32 sources, a k-step has half as many channels, and holds the high and then the low bf16 parts of
/// their weights. A lane then has two groups of four output channels, 16 apart, in place of one vector.
constexpr int kFp32StepChannels = 8;
constexpr int kQuadChannels = 4;
/// The maximum number of adjacent output tiles that a thread block computes at once.
constexpr int kMaxTilesAcross = 2;

constexpr int kMaxSegments = 32;
constexpr int kMaxPhases = 8;  ///< The limit for each axis.

/// The taps of one source that read one grid of input pixels, which are a stride apart.
struct Segment {
  short source;
  short channel_steps;  ///< The source's channels divided by those of a k-step, rounded up.
  short tap_rows;
  short tap_columns;
  short row_origin;  ///< The first tap's row, relative to the phase's origin.
  short column_origin;
  short first_offset = 0;  ///< The segment's start in the Hopper kernel's `step_offsets`.
};

/// A ring buffer of pipeline stages in shared memory.
struct Ring {
  int offset;
  int stage_bytes;
  int stages;
};

struct GemmWeights {
  const std::byte* tiles;  ///< [output tile, k-step]
  const float* bias;       ///< [output tile, output]
  int steps;
  /// Whether the previous kernel writes the weights, so that they cannot be loaded early.
  bool are_computed;
};

/// The part of a layer norm that cannot be folded into the weights: the reciprocal standard deviation (rstd).
struct LayerNormRstd {
  LayerNormRstd() = default;
  explicit LayerNormRstd(const Convolution& conv)
      : is_enabled(conv.layer_norm.has_value()),
        centers(is_enabled && conv.layer_norm->centers),
        epsilon(is_enabled ? conv.layer_norm->epsilon : 0),
        inverse_channels(1 / static_cast<float>(conv.input_channels())) {}

#ifdef __CUDACC__
  /// Computes a pixel's rstd from the sum of its channels and the sum of their squares.
  __device__ float rstd(float sum, float squares) const {
    const float mean = centers ? sum * inverse_channels : 0;
    return rsqrtf(fmaxf(squares * inverse_channels - mean * mean, 0) + epsilon);
  }
#endif

  bool is_enabled = false;
  bool centers = false;
  float epsilon = 0;
  float inverse_channels = 0;
};

/// Returns the number of output vectors in each phase.
inline int phase_vectors(const Convolution& conv) {
  return divide_up(conv.output_channels() + conv.padding_channels, kVectorChannels);
}

/// How a GEMM's output vectors map to phases, and where each phase's receptive field starts.
struct Phases {
  Phases() = default;
  explicit Phases(const Convolution& conv)
      : vectors(phase_vectors(conv)), columns(conv.columns.phases()), rows(conv.rows.phases()) {
    for (int phase = 0; phase < rows; ++phase)
      row_origins[phase] = static_cast<short>(conv.rows.origins[phase]);
    for (int phase = 0; phase < columns.value; ++phase)
      column_origins[phase] = static_cast<short>(conv.columns.origins[phase]);
  }

  SmallDivisor vectors;  ///< The output vectors in each phase.
  SmallDivisor columns;
  int rows = 1;
  short row_origins[kMaxPhases]{};
  short column_origins[kMaxPhases]{};
};

#ifdef __CUDACC__
/// The position of an output vector in the result.
struct VectorPlace {
  __device__ VectorPlace(const Phases& phases, int vector) {
    channel = phases.vectors.divmod(vector) * kVectorChannels;
    column_phase = phases.columns.divmod(vector);
    row_phase = vector;
  }

  int channel;
  int row_phase;  ///< It is past the last phase for outputs that only pad a tile.
  int column_phase;
};
#endif

}  // namespace impasto::cuda
