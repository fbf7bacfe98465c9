// The arguments of the Hopper implicit GEMM kernel. docs/cuda.md explains its pipeline.
#pragma once

#include <cuda.h>

#include "backends/cuda/convolution/fp16x3_split.h"
#include "backends/cuda/gemm/layout.h"

namespace impasto::cuda::hopper {

// The GEMM's M is output channels, and its N is pixels.

/// The size of one pixel of a tile's results in shared memory, in fp16 and in fp32.
constexpr int kResultPixelBytes = kTileOutputs * 2;
constexpr int kFp32PixelBytes = kTileOutputs * 4;

constexpr int kMmaWarpgroups = 2;
constexpr int kMaxStages = 32;
constexpr int kMaxStepOffsets = 384;
/// With larger tiles, the accumulators leave no registers for a layer norm's statistics.
constexpr int kMaxStripsWithNorm = 16;
constexpr int kMaxFp32Strips = 24;

/// Shared memory starts with a header for the mbarriers and a layer norm's rstd values.
constexpr int kHeaderBytes = 3072;
/// The TMA's swizzle pattern repeats after at most this many bytes.
constexpr int kBoxAlignment = 1024;

/// The variants of the epilogue. Each is a separate kernel, with its own division of the registers among the
/// warpgroups.
enum class Epilogue : std::uint8_t {
  Fp16,  ///< Uses `Arguments::store`, on four pixels at a time.
  /// Takes eight pixels at a time, which halves the interpreter's overhead, but leaves registers for medium
  /// tiles only.
  WideFp16,
  Fp32,  ///< Uses `Arguments::fp32_store`.
};

/// For fp16x3, the accumulators are flushed to shared memory after about this many k-steps, because each
/// k-step rounds towards zero.
constexpr int kFlushSteps = 32;

struct Arguments {
  CUtensorMap sources[kMaxSources];
  Segment segments[kMaxSegments];
  int segment_count;
  int row_stride;
  int column_stride;
  Phases phases;

  // A box is the input that one TMA copy loads, as [row, column, channel].
  int box_channel_steps;  ///< The channels of a box, in k-steps: 1, 2 or 4.
  int box_bytes;
  int tile_boxes;  ///< The number of boxes that one tile reads.
  int strip_bytes;
  bool reads_once;  ///< Whether no two boxes have the same pixels.
  /// The offset of each k-step's first pixel within a box, in units of 16 bytes.
  unsigned short step_offsets[kMaxStepOffsets];

  GemmWeights weights;
  int stage_steps;  ///< The k-steps in a stage of weights.
  bool weights_are_resident;

  // A work item gives each MMA warpgroup a run of `run` tiles, which are different output channels of the
  // same pixels. The boxes stay in shared memory for the whole run. The two warpgroups share their pixels, or
  // else their weights.
  int run;
  bool shares_pixels;
  bool is_flat;  ///< Whether a tile's strips lie side by side, and not one below the other.
  int strips;
  SmallDivisor output_tiles;  ///< The number of work items that have the same pixels.
  SmallDivisor tiles_across;
  SmallDivisor tiles_down;
  int images;
  int first_item;
  int end_item;
  /// The index of the last item's pixels if pixels run in reverse order, and otherwise 0.
  int reversed_from;

  Ring results;  ///< This ring has one stage for each MMA warpgroup.
  Ring boxes;
  Ring weight_stages;

  LayerNormRstd norm;

  /// With an fp32 epilogue, the k-step from which on the accumulators are flushed to shared memory at
  /// intervals.
  int first_flush;
  EpilogueArguments fp32_store;
  SplitResult split_result;
  Fp16EpilogueArguments store;
  int tile_vectors;  ///< The result vectors in a tile: 8, or 4 with a gate.
  int lane_shift;    ///< The log2 of the number of lanes that store one pixel.
};

static_assert(sizeof(Arguments) <= 4096, "the limit of a kernel's parameters");

void launch_gemm(const Arguments& arguments, Epilogue epilogue, int blocks, int shared_bytes,
                 int shared_limit, const Stream& stream);

}  // namespace impasto::cuda::hopper
