// What the host tells Hopper's convolution kernel. docs/cuda.md explains its pipeline.
#pragma once

#include <cuda.h>

#include "backends/cuda/gemm/layout.h"

namespace impasto::cuda::hopper {

// The GEMM's M is output channels, and its N is pixels.

/// A pixel of a tile's results in shared memory, as halves and as floats.
constexpr int kResultPixelBytes = kTileOutputs * 2;
constexpr int kFloatPixelBytes = kTileOutputs * 4;

constexpr int kMmaWarpgroups = 2;
constexpr int kMaxStages = 32;
constexpr int kMaxStepOffsets = 384;
/// With larger tiles, the accumulators leave no registers for a layer norm's statistics.
constexpr int kMaxStripsWithNorm = 16;
constexpr int kMaxStripsOfFloats = 24;

/// Shared memory starts with the barriers and the factors of a layer norm.
constexpr int kHeaderBytes = 3072;
/// The swizzle of a box repeats after at most so many bytes.
constexpr int kBoxAlignment = 1024;

/// How the epilogue runs. Each way is a kernel, with its own division of the registers among the warpgroups.
enum class Epilogue : std::uint8_t {
  Halves,      ///< Through `Arguments::store`, on four pixels at a time.
  WideHalves,  ///< On eight, which halves the interpreter's share. That leaves registers for middling tiles
               ///< only.
  Floats,      ///< Through `Arguments::float_store`.
};

/// Float sums stay in the tensor cores for about so many k-steps, each of which rounds towards zero.
constexpr int kFlushSteps = 32;

struct Arguments {
  CUtensorMap sources[kMaxSources];
  Segment segments[kMaxSegments];
  int segment_count;
  int row_stride;
  int column_stride;
  Phases phases;

  // The box that one copy fetches: [row, column, channel].
  int box_depth;  ///< In k-steps: 1, 2 or 4.
  int box_bytes;
  int tile_boxes;  ///< How many a tile takes.
  int strip_bytes;
  /// For each k-step of a box, where its first pixel lies in there, in units of 16 bytes.
  unsigned short step_offsets[kMaxStepOffsets];

  GemmWeights weights;
  int stage_steps;  ///< The k-steps in a stage of weights.
  bool weights_are_resident;

  // A work item is a run of tiles for each warpgroup, which have other outputs of the same pixels. The boxes
  // stay for the whole run. The two warpgroups have the same pixels, or else the same weights.
  int run;
  bool shares_pixels;
  bool is_flat;  ///< Whether a tile's strips lie side by side, and not one below the other.
  int strips;
  SmallDivisor output_tiles;  ///< Of items.
  SmallDivisor tiles_across;
  SmallDivisor tiles_down;
  int images;
  int first_item;
  int end_item;
  int reversed_from;  ///< If the pixels are taken last to first, the index of the last item's. Otherwise 0.

  Ring results;  ///< A stage for each warpgroup.
  Ring boxes;
  Ring weight_stages;

  Deviation norm;

  int first_flush;  ///< With float results, the k-step from which on the sums move to shared memory in
                    ///< stretches.
  StoreArguments float_store;
  HalfStore store;
  int tile_vectors;  ///< Of the result: 8, or 4 with a gate.
  int lane_shift;    ///< Log2 of the lanes that store one pixel.
};

static_assert(sizeof(Arguments) <= 4096, "the limit of a kernel's parameters");

void launch_gemm(const Arguments& arguments, Epilogue epilogue, int blocks, int shared_bytes,
                 int shared_limit, const Stream& stream);

}  // namespace impasto::cuda::hopper
