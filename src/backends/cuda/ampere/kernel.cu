// A persistent, multistage implicit GEMM with `cp.async` and `mma.sync`. Two or more thread blocks share an
// SM, so that one issues MMAs while another waits or runs its epilogue.
#include "backends/cuda/ampere/epilogue.cuh"
#include "backends/cuda/ampere/loader.cuh"
#include "backends/cuda/gemm/pixel_moments.cuh"
#include "backends/cuda/tensor_cores/kernel/taps.cuh"

namespace impasto::cuda::ampere {
namespace {

template <int Value>
using Count = std::integral_constant<int, Value>;

/// One warp's main loop. A lane holds one vector of each panel, in `2 * Fragments` vertically adjacent
/// pixels. Fragment `f` is the rows `f` and `f + Fragments`, so that the next tap down reuses fragment
/// `f + 1`.
template <int Fragments, int Panels, bool IsFp32>
class WarpMainloop {
 public:
  __device__ explicit WarpMainloop(const Arguments& conv)
      : conv_(conv),
        loader_(conv),
        boxes_(conv.boxes, (first_strip<Fragments>(conv) + lane() / 8 % 2 * Fragments) * conv.row_bytes,
               conv.boxes.stages - 1),
        stages_(conv.weight_stages, own_weights()),
        own_column_(pinned(((lane() % 8 << conv.vector_shift) + lane() / 16) * kHalf8Bytes)) {}

  __device__ void run() {
#pragma unroll 1
    for (int index = 0; index < conv_.prologue_bands; ++index) {
      const Band band = load_band(index);
      await_inputs();
      if ((band.flags & Band::StartsStage) != 0) {
        await_stage();
        loader_.start_stage(band.flags);
      }
      loader_.load_weights(band.loaded_steps);
    }
#pragma unroll 1
    for (int item = conv_.first_item + blockIdx.x; item < conv_.end_item; item += gridDim.x) {
      TileEpilogue epilogue(conv_);
      epilogue.prefetch(item);
      if constexpr (IsFp32) {
        multiply_tile<Accumulation::Bf16x3, false>(item, epilogue);
      } else if (conv_.norm.is_enabled) {
        multiply_tile<Accumulation::Fp32, true>(item, epilogue);
      } else if (conv_.accumulation == Accumulation::TwoStage) {
        multiply_tile<Accumulation::TwoStage, false>(item, epilogue);
      } else {
        multiply_tile<Accumulation::Fp32, false>(item, epilogue);
      }
      epilogue.run(item);
    }
  }

 private:
  static constexpr int kWarpStepBytes = Panels * kPanelBytes;
  using Accumulators = float[Fragments][Panels * kPanelVectors][4];
  using TileEpilogue =
      std::conditional_t<IsFp32, Fp32TileEpilogue<Fragments, Panels>, Fp16TileEpilogue<Fragments, Panels>>;

  /// Loads a band. The table ends in a spare one, so that each band can be prefetched while the previous one
  /// runs.
  __device__ Band load_band(int index) const {
    return __builtin_bit_cast(Band, __ldg(reinterpret_cast<const uint2*>(conv_.bands) + index));
  }

  /// Commits the last stage's copies, and waits for the oldest stage in flight. `cp.async.wait_group` takes a
  /// constant, so shorter rings make up for their missing stages with empty groups.
  __device__ void await_stage() const {
#pragma unroll
    for (int stages = kMaxWeightStages; stages >= 2; --stages) {
      if (stages == kMaxWeightStages || conv_.weight_stages.stages <= stages) commit_copies();
    }
    await_copies(kMaxWeightStages - 2);
  }

  /// Returns the offset in a stage of the lane's `ldmatrix` row of the first weight matrix.
  __device__ int own_weights() const {
    const int vector = lane() % 8 / 2 * 16 + lane() / 8 % 2 * 8 + lane() / 16 * 2 + lane() % 2;
    return warp_across(conv_) * conv_.warp_stage_bytes + swizzled_weights(vector * kHalf8Bytes);
  }

  template <Accumulation Kind, bool HasNorm>
  __device__ void multiply_tile(int item, TileEpilogue& epilogue) {
    constexpr bool kHasTaps = !HasNorm && !IsFp32;
    Accumulators acc = {};
    PixelMoments<Fragments> moments;
    SharedAddress weights = 0;
    Band next = load_band(conv_.prologue_bands);
#pragma unroll 1
    for (int index = conv_.prologue_bands; index < conv_.band_count;) {
      const Band band = next;
      next = load_band(++index);
      if ((band.flags & Band::StartsStage) != 0) {
        // The barrier also frees the stage that was multiplied last.
        await_stage();
        if ((band.flags & Band::StartsBox) != 0) boxes_.advance();
        weights = stages_.place();
        stages_.advance();
        __syncthreads();
        loader_.start_stage(band.flags);
      }
      const SharedAddress pixels =
          boxes_.place() + band.row_offset + swizzled(own_column_ + band.column_offset, conv_.vector_shift);
      const auto multiply = [&](auto taps, SharedAddress first, bool loads) {
        constexpr int kTaps = decltype(taps)::value;
        uint4 rows[Fragments + kTaps - 1];
#pragma unroll
        for (int row = 0; row < Fragments + kTaps - 1; ++row)
          rows[row] = load_matrices(first + row * conv_.row_bytes);
        multiply_taps<Kind, kTaps>(acc, rows, [&](int tap, int part) {
          const uint4 matrices = load_matrices((weights ^ part % 2 * 4 * kHalf8Bytes) +
                                               part / 2 * kPanelBytes + tap * kWarpStepBytes);
          if (loads && tap + 1 == kTaps && part + 1 == 2 * Panels) loader_.load_weights(band.loaded_steps);
          return matrices;
        });
        if constexpr (HasNorm && kTaps == 1) moments.add(rows);
        weights += kTaps * kWarpStepBytes;
      };
      if (kHasTaps && band.mma_kind == Band::ThreeTaps) {
        multiply(Count<3>{}, pixels, true);
      } else if (band.mma_kind == Band::TwoChannelSteps) {
        multiply(Count<1>{}, pixels, false);
        multiply(Count<1>{}, pixels ^ 2 * kHalf8Bytes, true);
      } else if (kHasTaps && band.mma_kind == Band::TwoTaps) {
        multiply(Count<2>{}, pixels, true);
      } else if (band.mma_kind == Band::OneTap) {
        multiply(Count<1>{}, pixels, true);
      } else {
        loader_.load_weights(band.loaded_steps);
      }
    }
    epilogue.set_accumulators(item, acc,
                              [&](int row) { return HasNorm ? moments.rstd(conv_.norm, row) : 1; });
  }

  const Arguments& conv_;
  Loader<Fragments, Panels> loader_;
  RingCursor boxes_;
  RingCursor stages_;
  int own_column_;  ///< The lane's byte offset in a row of a box, before the swizzle.
};

template <int Fragments, int Panels, int Blocks, bool IsFp32>
__global__ void __launch_bounds__(kThreads, Blocks) gemm(const __grid_constant__ Arguments conv) {
  launch_dependents();
  WarpMainloop<Fragments, Panels, IsFp32>(conv).run();
}

template <std::size_t Index = 0>
auto kernel_for(WarpTile tile, bool is_fp32) -> void (*)(Arguments) {
  constexpr WarpTile kTile = kWarpTiles[Index];
  if constexpr (Index + 1 < std::size(kWarpTiles)) {
    if (tile.fragments != kTile.fragments || tile.panels != kTile.panels)
      return kernel_for<Index + 1>(tile, is_fp32);
  }
  if constexpr (kTile.accumulators() <= kMaxFp32Accumulators) {
    if (is_fp32) return gemm<kTile.fragments, kTile.panels, kTile.max_blocks(true), true>;
  }
  return gemm<kTile.fragments, kTile.panels, kTile.max_blocks(false), false>;
}

}  // namespace

void launch_gemm(const Arguments& arguments, WarpTile tile, int blocks, int shared_bytes, int shared_limit,
                 const Stream& stream) {
  const auto kernel = kernel_for(tile, arguments.accumulation == Accumulation::Bf16x3);
  grant_shared_memory(kernel, shared_limit);
  launch_kernel(kernel, {dim3(blocks), kThreads, shared_bytes}, stream, arguments);
}

}  // namespace impasto::cuda::ampere
