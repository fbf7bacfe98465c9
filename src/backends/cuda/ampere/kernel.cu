// A persistent, multistage implicit GEMM with `cp.async` and `mma.sync`. Two or more thread blocks share a
// multiprocessor, so that one multiplies while another waits or stores.
#include "backends/cuda/ampere/loader.cuh"
#include "backends/cuda/ampere/tile_stores.cuh"
#include "backends/cuda/gemm/pixel_moments.cuh"
#include "backends/cuda/tensor_cores/kernel/taps.cuh"

namespace impasto::cuda::ampere {
namespace {

template <int Value>
using Count = std::integral_constant<int, Value>;

/// A lane holds one vector of each panel, in `2 * Fragments` pixels that lie one below the other. Fragment
/// `f` is the rows `f` and `f + Fragments`, so that the next tap down needs fragment `f + 1`.
template <int Fragments, int Panels, bool HasFloats>
class Warp {
 public:
  __device__ explicit Warp(const Arguments& conv)
      : conv_(conv),
        loader_(conv),
        boxes_(conv.boxes, (first_strip<Fragments>(conv) + lane() / 8 % 2 * Fragments) * conv.row_bytes,
               conv.boxes.stages - 1),
        stages_(conv.weight_stages, own_weights()),
        own_column_(pinned(((lane() % 8 << conv.vector_shift) + lane() / 16) * kOctetBytes)) {}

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
      TileStore store(conv_);
      store.prefetch(item);
      if constexpr (HasFloats) {
        multiply_tile<Accumulation::SplitFloats, false>(item, store);
      } else if (conv_.norm.divides) {
        multiply_tile<Accumulation::Floats, true>(item, store);
      } else if (conv_.accumulation == Accumulation::TwoStage) {
        multiply_tile<Accumulation::TwoStage, false>(item, store);
      } else {
        multiply_tile<Accumulation::Floats, false>(item, store);
      }
      store.run(item);
    }
  }

 private:
  static constexpr int kShareBytes = Panels * kPanelBytes;
  using Sums = float[Fragments][Panels * kPanelVectors][4];
  using TileStore =
      std::conditional_t<HasFloats, FloatTileStore<Fragments, Panels>, HalfTileStore<Fragments, Panels>>;

  /// The table ends in a spare band, so that each may be loaded while the one before it runs.
  __device__ Band load_band(int index) const {
    return __builtin_bit_cast(Band, __ldg(reinterpret_cast<const uint2*>(conv_.bands) + index));
  }

  /// Closes the last stage's copies, and waits for the oldest stage in flight. The instruction takes a
  /// constant, so shorter rings make up for their missing stages with empty groups.
  __device__ void await_stage() const {
#pragma unroll
    for (int stages = kMaxWeightStages; stages >= 2; --stages) {
      if (stages == kMaxWeightStages || conv_.weight_stages.stages <= stages) commit_copies();
    }
    await_copies(kMaxWeightStages - 2);
  }

  /// Where a lane's row of the first matrix of weights lies in a stage.
  __device__ int own_weights() const {
    const int vector = lane() % 8 / 2 * 16 + lane() / 8 % 2 * 8 + lane() / 16 * 2 + lane() % 2;
    return warp_across(conv_) * conv_.share_bytes + swizzled_weights(vector * kOctetBytes);
  }

  template <Accumulation Kind, bool HasNorm>
  __device__ void multiply_tile(int item, TileStore& store) {
    constexpr bool kHasTaps = !HasNorm && !HasFloats;
    Sums sums = {};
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
        multiply_taps<Kind, kTaps>(sums, rows, [&](int tap, int part) {
          const uint4 matrices = load_matrices((weights ^ part % 2 * 4 * kOctetBytes) +
                                               part / 2 * kPanelBytes + tap * kShareBytes);
          if (loads && tap + 1 == kTaps && part + 1 == 2 * Panels) loader_.load_weights(band.loaded_steps);
          return matrices;
        });
        if constexpr (HasNorm && kTaps == 1) moments.add(rows);
        weights += kTaps * kShareBytes;
      };
      if (kHasTaps && band.products == Band::ThreeTaps) {
        multiply(Count<3>{}, pixels, true);
      } else if (band.products == Band::TwoDepths) {
        multiply(Count<1>{}, pixels, false);
        multiply(Count<1>{}, pixels ^ 2 * kOctetBytes, true);
      } else if (kHasTaps && band.products == Band::TwoTaps) {
        multiply(Count<2>{}, pixels, true);
      } else if (band.products == Band::OneTap) {
        multiply(Count<1>{}, pixels, true);
      } else {
        loader_.load_weights(band.loaded_steps);
      }
    }
    store.take(item, sums, [&](int row) { return HasNorm ? moments.inverse_deviation(conv_.norm, row) : 1; });
  }

  const Arguments& conv_;
  Loader<Fragments, Panels> loader_;
  RingCursor boxes_;
  RingCursor stages_;
  int own_column_;  ///< In a row of a box, before the swizzle.
};

template <int Fragments, int Panels, int Blocks, bool HasFloats>
__global__ void __launch_bounds__(kThreads, Blocks) gemm(const __grid_constant__ Arguments conv) {
  release_next_kernel();
  Warp<Fragments, Panels, HasFloats>(conv).run();
}

template <std::size_t Index = 0>
auto kernel_for(WarpTile tile, bool has_floats) -> void (*)(Arguments) {
  constexpr WarpTile kTile = kWarpTiles[Index];
  if constexpr (Index + 1 < std::size(kWarpTiles)) {
    if (tile.fragments != kTile.fragments || tile.panels != kTile.panels)
      return kernel_for<Index + 1>(tile, has_floats);
  }
  if constexpr (kTile.accumulators() <= kMaxFloatAccumulators) {
    if (has_floats) return gemm<kTile.fragments, kTile.panels, kTile.max_blocks(true), true>;
  }
  return gemm<kTile.fragments, kTile.panels, kTile.max_blocks(false), false>;
}

}  // namespace

void launch_gemm(const Arguments& arguments, WarpTile tile, int blocks, int shared_bytes, int shared_limit,
                 const Stream& stream) {
  const auto kernel = kernel_for(tile, arguments.accumulation == Accumulation::SplitFloats);
  grant_shared_memory(kernel, shared_limit);
  launch_kernel(kernel, {dim3(blocks), kThreads, shared_bytes}, stream, arguments);
}

}  // namespace impasto::cuda::ampere
