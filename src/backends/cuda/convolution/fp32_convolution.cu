// A SIMT implicit GEMM convolution in fp32, without tensor cores. In mixed precision the weights are stored
// as fp16.
#include "backends/cuda/convolution/device_weights.h"
#include "backends/cuda/convolution/fp32_epilogue.cuh"
#include "backends/cuda/device/fp32_tile.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kQuad = Fp32Tile::kQuad;
using Quad = Fp32Tile::Quad;

struct FilterAxis {
  int taps;
  int stride;
  int dilation;
};

/// K is ordered [tap row, tap column, source, channel]. For the tiled kernel, each source's channels are
/// padded to a multiple of four.
struct Arguments {
  LoadArguments load;
  EpilogueArguments store;
  FilterAxis rows;
  FilterAxis columns;
  const int* origins;        ///< The origins of the row phases, and then those of the column phases.
  const std::byte* weights;  ///< [phase, k, group, output], with `output_pitch` outputs in a group.
  DataType weight_type;
  const float* bias;
  int groups;
  int group_inputs;
  int group_outputs;
  int output_pitch;
  int k_per_tap;
  Divisor phase_columns;
  Divisor phase_rows;
  Divisor parts;  ///< The single outputs or N tiles of one pixel, as [phase, group, part of the group].
  std::int64_t pixels;
  std::int64_t first_block;
  int splits;
  int k_per_split;
  Quad* partial_sums;  ///< The split-K workspace, as [split, tile]. It is null with one split.
};

/// The output channels that a thread or a tile computes.
struct Outputs {
  __device__ Outputs(const Arguments& conv, int part, int width) {
    const int parts_in_group = divide_up(conv.group_outputs, width);
    first = part % parts_in_group * width;
    group = part / parts_in_group % conv.groups;
    phase = part / parts_in_group / conv.groups;
    row_phase = phase / conv.store.column_phases;
    column_phase = phase % conv.store.column_phases;
  }

  __device__ std::int64_t first_weight(const Arguments& conv, int k) const {
    const std::int64_t gemm_k = conv.rows.taps * conv.columns.taps * conv.k_per_tap;
    return ((phase * gemm_k + k) * conv.groups + group) * conv.output_pitch + first;
  }

  int phase, row_phase, column_phase, group, first;
};

/// A position within one phase of the result.
struct Pixel {
  __device__ Pixel(const Arguments& conv, std::int64_t index) {
    column = conv.phase_columns.divmod(index);
    row = conv.phase_rows.divmod(index);
    image = index;
  }

  __device__ OutputPatch patch(const Arguments& conv, const Outputs& outputs, int output) const {
    const int channel =
        output < conv.group_outputs ? outputs.group * conv.group_outputs + output : conv.store.channels;
    return {row * conv.store.row_phases + outputs.row_phase,
            column * conv.store.column_phases + outputs.column_phase, channel};
  }

  /// Returns the input position under a tap. A coordinate is negative in a constant border.
  __device__ int2 tap(const Arguments& conv, const Outputs& outputs, int tap_row, int tap_column) const {
    const int y = row * conv.rows.stride + conv.origins[outputs.row_phase] + tap_row * conv.rows.dilation;
    const int x = column * conv.columns.stride + conv.origins[conv.store.row_phases + outputs.column_phase] +
                  tap_column * conv.columns.dilation;
    return {resolve_border(x, conv.load.columns, conv.load.border),
            resolve_border(y, conv.load.rows, conv.load.border)};
  }

  int image, row, column;
};

__device__ float transformed(const SourceRef& source, int image, int channel, float value) {
  return source.is_transformed ? source.transformed(image, channel, value) : value;
}

__device__ float load_input(const SourceRef& source, int image, int2 at, int channel) {
  const std::int64_t offset = source.offset(image, at.y, at.x, channel);
  const float value = with_pixel_type(
      source.type, [&](auto zero) { return load_as<float, decltype(zero)>(source.data, offset); });
  return transformed(source, image, channel, value);
}

__device__ Quad load_inputs(const Arguments& conv, const Pixel& pixel, const Outputs& outputs, int k) {
  Quad elements = {};
  const int tap = k / conv.k_per_tap;
  const int tap_row = tap / conv.columns.taps;
  const int2 at = pixel.tap(conv, outputs, tap_row, tap % conv.columns.taps);
  if (tap_row >= conv.rows.taps || at.x < 0 || at.y < 0) return elements;

  const SourceRef* source = conv.load.sources;
  int channel = k % conv.k_per_tap;
  for (; channel >= source->channels; ++source) channel -= round_up(source->channels, kQuad);
  const int count = min(source->channels, conv.group_inputs) - channel;
  channel += outputs.group * conv.group_inputs;

  const bool is_vector = source->is_vectorized && channel % kQuad == 0 && count >= kQuad;
  if (is_vector)
    load_floats<kQuad>(source->data, source->type, source->offset(pixel.image, at.y, at.x, channel),
                       elements.at);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    if (i < count)
      elements.at[i] = is_vector ? transformed(*source, pixel.image, channel + i, elements.at[i])
                                 : load_input(*source, pixel.image, at, channel + i);
  }
  return elements;
}

__device__ float bias_of(const Arguments& conv, const Outputs& outputs, int channel) {
  return channel < conv.store.channels ? conv.bias[outputs.phase * conv.store.channels + channel] : 0;
}

/// The pixels and outputs of a block's tile.
struct TilePlace {
  __device__ TilePlace(const Arguments& conv, std::int64_t block)
      : outputs(conv, conv.parts.divmod(block), Fp32Tile::kSide), first_pixel(block * Fp32Tile::kSide) {}

  /// Returns the thread's first output channel.
  __device__ int output() const { return outputs.first + Fp32Tile::first_column(); }

  Outputs outputs;
  std::int64_t first_pixel;  ///< Initialised from the quotient that `divmod` leaves of the block's index.
};

__device__ void run_epilogue(const Arguments& conv, const TilePlace& place, const Fp32Tile& tile) {
#pragma unroll
  for (int row = 0; row < kQuad; ++row) {
    const std::int64_t index = place.first_pixel + Fp32Tile::first_row() + row;
    if (index >= conv.pixels) break;
    const Pixel pixel(conv, index);
    const OutputPatch patch = pixel.patch(conv, place.outputs, place.output());
    float values[kQuad];
#pragma unroll
    for (int i = 0; i < kQuad; ++i)
      values[i] = tile.acc[row * kQuad + i] + bias_of(conv, place.outputs, patch.channel + i);
    run_fp32_epilogue<kQuad>(conv.store, pixel.image, patch, values);
  }
}

/// Returns the place of this block's tile in the split-K workspace.
__device__ Quad* partial_sums(const Arguments& conv, int split) {
  return conv.partial_sums + (split * gridDim.x + blockIdx.x) * Fp32Tile::kQuads;
}

/// The grid is [split, tile].
__global__ void __launch_bounds__(kBlockSize) convolve_tiles(const __grid_constant__ Arguments conv) {
  begin_item();
  const TilePlace place(conv, conv.first_block + blockIdx.x);
  const int gemm_k = conv.rows.taps * conv.columns.taps * conv.k_per_tap;
  const int first_k = blockIdx.y * conv.k_per_split;

  Fp32Tile tile;
  const Pixel fetched(conv, std::min(place.first_pixel + Fp32Tile::fetched_row(), conv.pixels - 1));
  tile.multiply(
      min(conv.k_per_split, gemm_k - first_k),
      [&](int k) { return load_inputs(conv, fetched, place.outputs, first_k + k); },
      [&](int k) {
        Quad weights = {};
        if (first_k + k < gemm_k && place.output() < conv.group_outputs)
          load_floats<kQuad>(conv.weights, conv.weight_type,
                             place.outputs.first_weight(conv, first_k + k) + Fp32Tile::first_column(),
                             weights.at);
        return weights;
      });
  conv.splits > 1 ? tile.save(partial_sums(conv, blockIdx.y)) : run_epilogue(conv, place, tile);
}

__global__ void __launch_bounds__(kBlockSize) reduce_split_k(const __grid_constant__ Arguments conv) {
  begin_item();
  Fp32Tile tile;
  for (int split = 0; split < conv.splits; ++split) tile.add_saved(partial_sums(conv, split));
  run_epilogue(conv, TilePlace(conv, blockIdx.x), tile);
}

/// A direct convolution with one thread for each output element, for groups that are too small to fill a
/// tile.
__global__ void __launch_bounds__(kBlockSize) convolve_direct(const __grid_constant__ Arguments conv) {
  std::int64_t index = conv.first_block * kBlockSize + begin_item();
  const Outputs outputs(conv, conv.parts.divmod(index), 1);
  if (index >= conv.pixels) return;
  const Pixel pixel(conv, index);
  const OutputPatch patch = pixel.patch(conv, outputs, outputs.first);

  float sum[1] = {bias_of(conv, outputs, patch.channel)};
  for (int tap_row = 0; tap_row < conv.rows.taps; ++tap_row) {
    for (int tap_column = 0; tap_column < conv.columns.taps; ++tap_column) {
      const int2 at = pixel.tap(conv, outputs, tap_row, tap_column);
      if (at.x < 0 || at.y < 0) continue;
      const int first_k = (tap_row * conv.columns.taps + tap_column) * conv.k_per_tap;
      for (int input = 0; input < conv.group_inputs; ++input) {
        const float value =
            load_input(conv.load.sources[0], pixel.image, at, outputs.group * conv.group_inputs + input);
        sum[0] += value *
                  load_as_float(conv.weights, conv.weight_type, outputs.first_weight(conv, first_k + input));
      }
    }
  }
  run_fp32_epilogue<1>(conv.store, pixel.image, patch, sum);
}

class Fp32Convolution final : public CudaKernel {
 public:
  Fp32Convolution(const Convolution& conv, const Gpu& gpu, const CompileContext& context)
      : conv_(conv),
        weight_type_(context.precision == Precision::Mixed ? DataType::Float16 : DataType::Float32) {
    constexpr int kMaxDirectChannels = 4;
    const int inputs = conv.filter.extents().inputs;
    uses_tiles_ = conv.sources.size() > 1 || (group_outputs() % kQuad == 0 && conv.groups > 1) ||
                  (conv.groups == 1 && std::max(inputs, group_outputs()) > kMaxDirectChannels);
    std::string packing = uses_tiles_ ? "cuda fp32 tiles" : "cuda fp32";
    const auto distinguish_by = [&](int number) { packing.append(" ").append(std::to_string(number)); };
    for (const int number : {gpu.index, static_cast<int>(weight_type_), conv.phases(), conv.groups})
      distinguish_by(number);
    for (const ConvolutionSource& source : conv.sources) {
      const int channels = std::min(static_cast<int>(source.view.shape[Channel]), inputs);
      for (int channel = 0; channel < channels; ++channel) k_of_input_.push_back(k_per_tap_ + channel);
      k_per_tap_ += padded(channels);
      distinguish_by(channels);
    }
    weights_ = {conv, weight_type_, packing, context.weights, [&](const ConvWeights& filter, DataType type) {
                  const Tensor packed = packed_weights(filter);
                  if (type == DataType::Float16) require_fp16_range(packed.values<float>());
                  return type == packed.type() ? packed : packed.converted(type);
                }};
    bias_ = upload(conv.bias);
    std::vector<int> origins = conv.rows.origins;
    origins.insert(origins.end(), conv.columns.origins.begin(), conv.columns.origins.end());
    origins_ = upload(origins);
    k_per_split_ = round_up(divide_up(gemm_k(), wanted_splits(gpu)), Fp32Tile::kTileK);
  }

  std::string name() const override {
    return std::string(uses_tiles_ ? "fp32 tiles" : "fp32 direct") +
           (splits() > 1 ? ", split-K " + std::to_string(splits()) : "") +
           (weight_type_ == DataType::Float16 ? ", fp16 weights" : "");
  }

  std::size_t scratch_bytes() const override {
    return splits() > 1 ? splits() * block_count() * Fp32Tile::kQuads * sizeof(Quad) : 0;
  }

  std::int64_t work_items() const override { return divide_up(block_count(), kBlocksPerItem); }

  std::vector<PackedWeightSpan> packed_weights() override {
    return {weights_.packed_span(), bias_.packed_span(DataType::Float32)};
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const WorkRange blocks = blocks_of(dispatch, block_count());
    const auto axis = [](const PolyphaseAxis& window) {
      return FilterAxis{window.taps, window.stride, window.dilation};
    };
    const Arguments conv{{dispatch, conv_},
                         {dispatch, conv_},
                         axis(conv_.rows),
                         axis(conv_.columns),
                         origins_.as<int>(),
                         weights_.data(),
                         weight_type_,
                         bias_.as<float>(),
                         conv_.groups,
                         conv_.filter.extents().inputs,
                         group_outputs(),
                         padded(group_outputs()),
                         k_per_tap_,
                         Divisor(phase_columns(conv_)),
                         Divisor(phase_rows(conv_)),
                         Divisor(parts()),
                         pixels(),
                         blocks.begin,
                         splits(),
                         k_per_split_,
                         splits() > 1 ? reinterpret_cast<Quad*>(dispatch.scratch.address()) : nullptr};
    LaunchShape shape = grid_of(blocks);
    shape.grid.y = splits();
    launch_kernel(uses_tiles_ ? convolve_tiles : convolve_direct, shape, weights_.refresh(dispatch, stream),
                  conv);
    if (splits() > 1) launch_kernel(reduce_split_k, grid_of(blocks), stream, conv);
  }

 private:
  /// Chooses the split-K factor, since a few tiles with a long K would leave the GPU idle. All blocks of a
  /// split convolution form one work item.
  int wanted_splits(const Gpu& gpu) const {
    constexpr int kBlocksPerMultiprocessor = 4;
    constexpr int kMinK = 256;
    if (!uses_tiles_) return 1;
    const int room = std::min<int>(gpu.multiprocessors * kBlocksPerMultiprocessor, kBlocksPerItem);
    return std::max(1, std::min<int>(room / block_count(), gemm_k() / kMinK));
  }

  int gemm_k() const { return conv_.rows.taps * conv_.columns.taps * k_per_tap_; }
  int splits() const { return divide_up(gemm_k(), k_per_split_); }
  int group_outputs() const { return conv_.output_channels() / conv_.groups; }
  int parts() const {
    return conv_.phases() * conv_.groups * divide_up(group_outputs(), uses_tiles_ ? Fp32Tile::kSide : 1);
  }
  std::int64_t pixels() const { return conv_.output.shape[Batch] * phase_rows(conv_) * phase_columns(conv_); }
  std::int64_t block_count() const {
    return uses_tiles_ ? parts() * divide_up(pixels(), Fp32Tile::kSide)
                       : divide_up(parts() * pixels(), kBlockSize);
  }
  int padded(int count) const { return uses_tiles_ ? round_up(count, kQuad) : count; }

  Tensor packed_weights(const ConvWeights& filter) const {
    const ConvWeights::Extents& extents = filter.extents();
    const std::int64_t taps = extents.rows * extents.columns;
    const std::int64_t pitch = std::int64_t{conv_.groups} * padded(group_outputs());
    Tensor result(DataType::Float32, {conv_.phases() * taps * k_per_tap_ * pitch});
    const std::span<float> packed = result.values<float>();
    std::vector<float> weights(extents.per_output());
    for (int output = 0; output < extents.outputs; ++output) {
      filter.read(output, weights);
      const int phase = output / conv_.output_channels();
      const int channel = output % conv_.output_channels();
      const std::int64_t column =
          channel / group_outputs() * padded(group_outputs()) + channel % group_outputs();
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        for (int input = 0; input < extents.inputs; ++input) {
          packed[((phase * taps + tap) * k_per_tap_ + k_of_input_[input]) * pitch + column] =
              weights[tap * extents.inputs + input];
        }
      }
    }
    return result;
  }

  Convolution conv_;
  DataType weight_type_;
  bool uses_tiles_ = false;
  int k_per_tap_ = 0;
  int k_per_split_ = 0;
  std::vector<int> k_of_input_;
  DeviceWeights weights_;
  DeviceMemory bias_;
  DeviceMemory origins_;
};

}  // namespace

std::unique_ptr<CudaKernel> make_fp32_convolution(const Convolution& conv, const Gpu& gpu,
                                                  const CompileContext& context) {
  return std::make_unique<Fp32Convolution>(conv, gpu, context);
}

}  // namespace impasto::cuda
