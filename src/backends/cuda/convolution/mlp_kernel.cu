// A warp takes 32 pixels through both layers, one panel of the hidden layer at a time. The weights are
// permuted so that a lane's vector of channels is its fragment of the MMA's A operand, whether it was loaded
// or computed.
#include "backends/cuda/convolution/fp16_epilogue.cuh"
#include "backends/cuda/convolution/mlp.h"
#include "backends/cuda/device/l1_cache.cuh"
#include "backends/cuda/gemm/pixel_moments.cuh"
#include "backends/cuda/tensor_cores/kernel/accumulators.cuh"
#include "backends/cuda/tensor_cores/kernel/instructions.cuh"

namespace impasto::cuda::mlp {
namespace {

constexpr int kFragments = 2;
constexpr int kPixels = 2 * kFragments;  ///< The pixels of one lane, which are a strip apart.
constexpr int kPairs = kVectorChannels / 2;

using Panel = Fp16Vectors<kPixels, kPairs>;

/// Gathers the A fragments for one k-step of a panel.
__device__ void operands_of(const Panel& panel, int step, uint4 (&fragments)[kFragments]) {
#pragma unroll
  for (int fragment = 0; fragment < kFragments; ++fragment) {
    const Panel::Words upper = panel.words_of(fragment);
    const Panel::Words lower = panel.words_of(fragment + kFragments);
    fragments[fragment] = {upper.at[2 * step], lower.at[2 * step], upper.at[2 * step + 1],
                           lower.at[2 * step + 1]};
  }
}

class PanelAccumulators {
 public:
  __device__ void add(const Panel& inputs, SharedAddress block) {
    uint4 steps[2][kFragments];
    operands_of(inputs, 0, steps[0]);
    operands_of(inputs, 1, steps[1]);
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const uint4 weights = load_half8(block + (pair * kWarpSize + lane()) * kHalf8Bytes);
#pragma unroll
      for (int fragment = 0; fragment < kFragments; ++fragment) {
        multiply_add(acc_[fragment][pair], steps[0][fragment], weights.x, weights.y);
        multiply_add(acc_[fragment][pair], steps[1][fragment], weights.z, weights.w);
      }
    }
  }

  /// Returns `accumulator * factors[pixel] + bias`, rounded to fp16.
  __device__ Panel rounded(SharedAddress panel_biases, const float (&factors)[kPixels]) const {
    const SharedAddress own = panel_biases + lane() % kQuadLanes * kVectorChannels * sizeof(float);
    const uint4 low = load_half8(own);
    const uint4 high = load_half8(own + kHalf8Bytes);
    const unsigned biases[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    Panel panel;
#pragma unroll
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      const auto value = [&](int i) {
        return acc_[pixel % kFragments][i / 2][pixel / kFragments * 2 + i % 2] * factors[pixel] +
               __uint_as_float(biases[i]);
      };
      const auto pair = [&](int i) { return bits_of(__floats2half2_rn(value(2 * i), value(2 * i + 1))); };
      panel.set(pixel, {pair(0), pair(1), pair(2), pair(3)});
    }
    return panel;
  }

 private:
  float acc_[kFragments][kPairs][4] = {};
};

/// Returns a lane's pixels in a tile, at its vector of the first panel.
__device__ PixelLine line_of(const Arguments& mlp, int tile) {
  if (mlp.reversed_from > 0) tile = mlp.reversed_from - tile;
  const int column = mlp.image_tiles.divmod(tile) * kWarpPixels + quad();
  const int count = min((mlp.store.columns - column + kStripPixels - 1) / kStripPixels, kPixels);
  return {tile, 0, column, lane() % kQuadLanes * kVectorChannels, 0, kStripPixels, count};
}

/// Calls `function(address, panel, pixel)` for each of a lane's input vectors that lies inside the image.
template <int Panels, class Function>
__device__ void for_each_input(const Arguments& mlp, const PixelLine& line, Function function) {
#pragma unroll
  for (int i = 0; i < Panels * kPixels; ++i) {
    const int channel = i % Panels * kPanelChannels;
    if (i / Panels < line.count && line.channel + channel < mlp.input_channels)
      function(element<__half>(mlp.input.data,
                               line.first(mlp.input) + i / Panels * line.step(mlp.input) + channel),
               i % Panels, i / Panels);
  }
}

template <int Panels>
__device__ void compute_rstd(const LayerNormRstd& norm, const Panel (&inputs)[Panels],
                             float (&factors)[kPixels]) {
  PixelMoments<kFragments> moments;
#pragma unroll
  for (int step = 0; step < 2 * Panels; ++step) {
    uint4 fragments[kFragments];
    operands_of(inputs[step / 2], step % 2, fragments);
    moments.add(fragments);
  }
#pragma unroll
  for (int pixel = 0; pixel < kPixels; ++pixel) factors[pixel] = moments.rstd(norm, pixel);
}

template <int Panels>
__device__ void run_tile(const Arguments& mlp, PixelLine line, SharedAddress first, SharedAddress second) {
  constexpr int kBiasBytes = kPanelChannels * sizeof(float);
  Panel inputs[Panels];
  for_each_input<Panels>(mlp, line, [&](const __half* from, int panel, int pixel) {
    inputs[panel].set(pixel, *reinterpret_cast<const Panel::Words*>(from));
  });
  const float ones[kPixels] = {1, 1, 1, 1};
  float factors[kPixels] = {1, 1, 1, 1};
  if (mlp.norm.is_enabled) compute_rstd(mlp.norm, inputs, factors);

  const auto first_layer = [&](int panel) {
    PanelAccumulators acc;
#pragma unroll
    for (int input = 0; input < Panels; ++input)
      acc.add(inputs[input], first + (panel * Panels + input) * kBlockBytes);
    return acc.rounded(first + mlp.first.weight_bytes + panel * kBiasBytes, factors);
  };
  PanelAccumulators acc[Panels];
#pragma unroll 1
  for (int panel = 0; panel < mlp.hidden_panels; ++panel) {
    Panel others;
    if (mlp.is_gated) others = first_layer(2 * panel + 1);
    Panel hidden = first_layer(mlp.is_gated ? 2 * panel : panel);
    hidden.activate(mlp.activation, others);
#pragma unroll
    for (int output = 0; output < Panels; ++output)
      acc[output].add(hidden, second + (output * mlp.hidden_panels + panel) * kBlockBytes);
  }

  Panel results[Panels];
#pragma unroll
  for (int panel = 0; panel < Panels; ++panel)
    results[panel] = acc[panel].rounded(second + mlp.second.weight_bytes + panel * kBiasBytes, ones);
#pragma unroll 1
  for (; line.count > 0 && line.channel < mlp.store.stored_channels; line.channel += kPanelChannels) {
    Panel spare;
    results[0].apply_and_store(mlp.store, line, spare);
    results[0] = results[Panels - 1];
  }
}

/// Reduces the inputs to the one hidden panel, a few panels at a time, and then expands that panel by panel.
__device__ void run_bottleneck_tile(const Arguments& mlp, PixelLine line, SharedAddress first,
                                    SharedAddress second) {
  constexpr int kInFlight = 3;
  constexpr int kBiasBytes = kPanelChannels * sizeof(float);
  const float ones[kPixels] = {1, 1, 1, 1};
  PanelAccumulators acc;
  PixelLine part = line;
#pragma unroll 1
  for (int panel = 0; panel * kPanelChannels < mlp.input_channels;
       panel += kInFlight, part.channel += kInFlight * kPanelChannels) {
    Panel inputs[kInFlight];
    for_each_input<kInFlight>(mlp, part, [&](const __half* from, int index, int pixel) {
      inputs[index].set(pixel, *reinterpret_cast<const Panel::Words*>(from));
    });
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int left = mlp.input_channels - (panel + i) * kPanelChannels;
      if (left < kPanelChannels) inputs[i].clear_from(left - line.channel);
      if (left > 0) acc.add(inputs[i], first + (panel + i) * kBlockBytes);
    }
  }
  Panel spare;
  Panel hidden = acc.rounded(first + mlp.first.weight_bytes, ones);
  hidden.activate(mlp.activation, spare);

#pragma unroll 1
  for (int panel = 0; panel * kPanelChannels < mlp.store.stored_channels;
       ++panel, line.channel += kPanelChannels) {
    PanelAccumulators outputs;
    outputs.add(hidden, second + panel * kBlockBytes);
    Panel results = outputs.rounded(second + mlp.second.weight_bytes + panel * kBiasBytes, ones);
    if (line.count > 0 && line.channel < mlp.store.stored_channels)
      results.apply_and_store(mlp.store, line, spare);
    __syncwarp();
  }
}

template <int Panels>
__global__ void __launch_bounds__(block_threads(Panels), 1) run_mlp(const __grid_constant__ Arguments mlp) {
  extern __shared__ __align__(16) std::byte shared[];
  launch_dependents();
  const auto copy = [](SharedAddress to, const Layer& layer) {
#pragma unroll 1
    for (int at = threadIdx.x * kHalf8Bytes; at < layer.bytes; at += blockDim.x * kHalf8Bytes)
      copy_half8(to + at, layer.weights + at, true);
  };
  const SharedAddress first = shared_address(shared);
  const SharedAddress second = first + mlp.first.bytes;
  copy(first, mlp.first);
  copy(second, mlp.second);
  commit_copies();
  await_copies(0);
  __syncthreads();
  await_inputs();

  const int step = gridDim.x * blockDim.x / kWarpSize;
#pragma unroll 1
  for (int tile = mlp.first_tile + uniform((blockIdx.x * blockDim.x + threadIdx.x) / kWarpSize);
       tile < mlp.end_tile; tile += step) {
    if constexpr (Panels > kMaxPanels) {
      run_bottleneck_tile(mlp, line_of(mlp, tile), first, second);
    } else {
      if (tile + step < mlp.end_tile)
        for_each_input<Panels>(mlp, line_of(mlp, tile + step),
                               [](const __half* from, int, int) { prefetch(from); });
      run_tile<Panels>(mlp, line_of(mlp, tile), first, second);
    }
  }
}

}  // namespace

void launch(const Arguments& arguments, int blocks, int shared_limit, const Stream& stream) {
  const int panels = arguments.outer_panels;
  const auto kernel = panels == 1            ? run_mlp<1>
                      : panels <= kMaxPanels ? run_mlp<kMaxPanels>
                                             : run_mlp<kMaxBottleneckPanels>;
  const LaunchShape shape{dim3(blocks), block_threads(panels),
                          arguments.first.bytes + arguments.second.bytes};
  if (panels > kMaxPanels) {
    const std::int64_t elements =
        std::int64_t{arguments.end_tile - arguments.first_tile} * kWarpPixels * arguments.input_channels;
    return launch_kernel(
        kernel, shape, leave_l1_cache(kernel, shape.shared_bytes, shared_limit, elements, stream), arguments);
  }
  grant_shared_memory(kernel, shared_limit);
  launch_kernel(kernel, shape, stream, arguments);
}

}  // namespace impasto::cuda::mlp
