// The epilogues, which store a lane's accumulators straight from registers. They run in passes that queue up
// in registers, so that a kernel holds only one copy of the interpreter.
#pragma once

#include "backends/cuda/ampere/loader.cuh"
#include "backends/cuda/convolution/fp16_epilogue.cuh"
#include "backends/cuda/convolution/fp32_epilogue.cuh"

namespace impasto::cuda::ampere {

__device__ inline int warp_across(const Arguments& conv) {
  return warpgroup_warp() & (conv.warps_across - 1);
}

template <int Fragments>
__device__ inline int first_strip(const Arguments& conv) {
  return (warpgroup_warp() >> (conv.warps_across - 1)) * 2 * Fragments;
}

/// Returns a lane's pixels at one of its warp's output channels.
template <int Fragments>
__device__ inline PixelLine line_at(const Arguments& conv, int item, int output) {
  const Tile<Fragments> tile(conv, item);
  const Phases& phases = conv.phases;
  const VectorPlace place(phases,
                          (tile.outputs + warp_across(conv)) * conv.tile_vectors + output / kVectorChannels);
  const int step = conv.result_row_step;
  const int row =
      (tile.row + first_strip<Fragments>(conv)) * step + (conv.is_flat ? quad() : place.row_phase);
  const int column = conv.is_flat ? 0 : (tile.column + quad()) * phases.columns.value + place.column_phase;
  const int room = conv.store.rows - row;
  const bool exists = place.row_phase < phases.rows && column < conv.store.columns && room > 0;
  const int count = room >= 2 * Fragments * step ? 2 * Fragments : divide_up(room, step);
  return {tile.image, row, column, place.channel + output % kVectorChannels, step, 0, exists ? count : 0};
}

/// Loads the biases for a lane's accumulators.
template <int Fragments, int Panels>
__device__ inline void load_biases(const Arguments& conv, int item,
                                   float (&biases)[Panels][kVectorChannels]) {
  const int first = (Tile<Fragments>(conv, item).outputs + warp_across(conv)) * Panels * kPanelVectors;
#pragma unroll
  for (int panel = 0; panel < Panels; ++panel) {
    const int vector = first + panel * kPanelVectors + lane() % kQuadLanes;
    load_vector<kVectorChannels>(conv.weights.bias + vector * kVectorChannels, biases[panel]);
  }
}

/// The fp16 epilogue, in which a pass is one panel. With a gate, the second panel holds the other factors.
template <int Fragments, int Panels>
class Fp16TileEpilogue {
 public:
  __device__ explicit Fp16TileEpilogue(const Arguments& conv) : conv_(conv) {}

  __device__ void prefetch(int item) const {
#pragma unroll 1
    for (int panel = 0; conv_.store.operand_count > 0 && panel * kPanelVectors < conv_.tile_vectors; ++panel)
      prefetch_operands(conv_.store, line_of(item, panel));
  }

  /// Rounds `accumulator * factor(row) + bias` to fp16.
  template <class Factor>
  __device__ void set_accumulators(int item, const float (&acc)[Fragments][Panels * kPanelVectors][4],
                                   Factor factor) {
    float biases[Panels][kVectorChannels];
    load_biases<Fragments>(conv_, item, biases);
#pragma unroll
    for (int row = 0; row < 2 * Fragments; ++row) {
      const float by = factor(row);
#pragma unroll
      for (int panel = 0; panel < Panels; ++panel) {
        const auto pair = [&](int i) {
          const float* two = &acc[row % Fragments][panel * kPanelVectors + i][row / Fragments * 2];
          return bits_of(
              __floats2half2_rn(two[0] * by + biases[panel][2 * i], two[1] * by + biases[panel][2 * i + 1]));
        };
        passes_[panel].set(row, {pair(0), pair(1), pair(2), pair(3)});
      }
    }
  }

  __device__ void run(int item) {
#pragma unroll 1
    for (int panel = 0; panel * kPanelVectors < conv_.tile_vectors; ++panel) {
      const PixelLine line = line_of(item, panel);
      auto others = passes_[Panels - 1];
      if (line.count > 0) passes_[0].apply_and_store(conv_.store, line, others);
      if constexpr (Panels > 1) passes_[0] = passes_[1];
    }
  }

 private:
  __device__ PixelLine line_of(int item, int panel) const {
    return line_at<Fragments>(conv_, item, (panel * kPanelVectors + lane() % kQuadLanes) * kVectorChannels);
  }

  const Arguments& conv_;
  Fp16Vectors<2 * Fragments, kVectorChannels / 2> passes_[Panels];
};

/// The fp32 epilogue, in which a pass is four channels of up to four rows. With a gate, the second half of
/// the passes holds the other factors.
template <int Fragments, int Panels>
class Fp32TileEpilogue {
 public:
  __device__ explicit Fp32TileEpilogue(const Arguments& conv) : conv_(conv) {}

  __device__ void prefetch(int item) const {
#pragma unroll 1
    for (int index = 0; index < conv_.store.operand_count * 2 * Panels; ++index) {
      const UpsampledRef& operand = conv_.fp32_store.operands[index / (2 * Panels)];
      if (operand.row_stride == 0 || operand.type != DataType::Float32) continue;
      const PixelLine line = line_of(item, index % (2 * Panels));
#pragma unroll 1
      for (int row = 0; row < line.count && line.channel < conv_.store.channels; ++row)
        cuda::prefetch(element<float>(operand.data, 0) +
                       operand.offset(line.image, line.row + row * line.row_step, line.column, line.channel));
    }
  }

  template <class Factor>
  __device__ void set_accumulators(int item, const float (&acc)[Fragments][Panels * kPanelVectors][4],
                                   Factor /*factor*/) {
    float biases[Panels][kVectorChannels];
    load_biases<Fragments>(conv_, item, biases);
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
#pragma unroll
      for (int i = 0; i < kPassRows * kQuadChannels; ++i) {
        const int row = pass % kPassesDown * kPassRows + i / kQuadChannels;
        const int value = pass / kPassesDown * kQuadChannels + i % kQuadChannels;
        passes_[pass][i] = acc[row % Fragments][value / 2][row / Fragments * 2 + value % 2] +
                           biases[value / kVectorChannels][value % kVectorChannels];
      }
    }
  }

  __device__ void run(int item) {
#pragma unroll 1
    for (int pass = 0; pass < (conv_.fp32_store.is_gated ? kPasses / 2 : kPasses); ++pass) {
      float others[kPassRows * kQuadChannels];
      assign(others, passes_[kPasses / 2]);
      PixelLine line = line_of(item, pass / kPassesDown);
      line.advance(pass % kPassesDown * kPassRows);
      if (line.count > 0)
        run_fp32_epilogue<kQuadChannels>(conv_.fp32_store, line.image, {line.row, line.column, line.channel},
                                         passes_[0], others);
#pragma unroll
      for (int later = 1; later < kPasses; ++later) assign(passes_[later - 1], passes_[later]);
    }
  }

 private:
  static constexpr int kPassRows = Fragments > 1 ? 4 : 2;
  static constexpr int kPassesDown = 2 * Fragments / kPassRows;
  static constexpr int kPasses = 2 * Panels * kPassesDown;

  __device__ PixelLine line_of(int item, int own_quad) const {
    return line_at<Fragments>(conv_, item, (own_quad * kQuadLanes + lane() % kQuadLanes) * kQuadChannels);
  }

  const Arguments& conv_;
  float passes_[kPasses][kPassRows * kQuadChannels];
};

}  // namespace impasto::cuda::ampere
