#include "backends/cuda/tensor_cores/weight_matrix.h"

#include <numeric>

#include "backends/cuda/tensor_cores/tile_arguments.h"
#include "backends/gpu/packing_threads.h"
#include "base/elements.h"
#include "platform/thread_pool.h"

namespace impasto::cuda {
namespace {

constexpr int kMinNTileWidth = 16;

int lowest_origin(const PolyphaseAxis& window) { return std::ranges::min(window.origins); }
int joint_taps(const PolyphaseAxis& window) {
  return window.taps + std::ranges::max(window.origins) - lowest_origin(window);
}

/// Returns whether all phases share one enlarged filter. They then load their input once, but multiply the
/// zeros by which that filter exceeds their own.
bool merges_phases(const Convolution& conv) {
  const auto can_merge = [](const PolyphaseAxis& window) {
    return window.dilation == 1 || joint_taps(window) == window.taps;
  };
  if (conv.groups > 1 || !can_merge(conv.rows) || !can_merge(conv.columns)) return false;
  const std::int64_t joint =
      std::int64_t{round_up(conv.phases() * round_up(conv.output_channels(), kPlaceWidth), kMinNTileWidth)} *
      joint_taps(conv.rows) * joint_taps(conv.columns);
  const std::int64_t apart = std::int64_t{conv.phases()} * round_up(conv.output_channels(), kMinNTileWidth) *
                             conv.rows.taps * conv.columns.taps;
  return 4 * joint <= 5 * apart;
}

std::vector<int> iota_vector(int first, int count) {
  std::vector<int> result(count);
  std::iota(result.begin(), result.end(), first);
  return result;
}

WeightMatrix::Block joint_block(const Convolution& conv) {
  const int channels = conv.output_channels();
  WeightMatrix::Block block{lowest_origin(conv.rows), lowest_origin(conv.columns)};
  for (int phase = 0; phase < conv.phases(); ++phase) {
    for (int channel = 0; channel < round_up(channels, kPlaceWidth); ++channel) {
      block.outputs.push_back(channel < channels ? phase * channels + channel : WeightMatrix::kNoOutput);
    }
  }
  return block;
}

/// Makes separate blocks for the phases and groups. Small groups share a block, whose weights are then
/// block-diagonal.
std::vector<WeightMatrix::Block> separate_blocks(const Convolution& conv) {
  const int channels = conv.output_channels();
  const int group_outputs = channels / conv.groups;
  const int width = conv.groups == 1 || group_outputs % kMinNTileWidth == 0 ? group_outputs : kMinNTileWidth;
  std::vector<WeightMatrix::Block> blocks;
  for (int phase = 0; phase < conv.phases(); ++phase) {
    for (int first = 0; first < channels; first += width) {
      const int first_input = first / group_outputs * conv.filter.extents().inputs;
      blocks.push_back({conv.rows.origins[phase / conv.columns.phases()],
                        conv.columns.origins[phase % conv.columns.phases()],
                        first_input / kHalf8Width * kHalf8Width,
                        iota_vector(phase * channels + first, std::min(width, channels - first))});
    }
  }
  return blocks;
}

/// Returns the first input channel that an output reads.
int first_input_of(const Convolution& conv, int output) {
  return output % conv.output_channels() / (conv.output_channels() / conv.groups) *
         conv.filter.extents().inputs;
}

/// Returns the maximum number of a source's channels that one block reads.
int block_channels(const Convolution& conv, const ConvolutionSource& source,
                   const std::vector<WeightMatrix::Block>& blocks) {
  if (conv.groups == 1) return static_cast<int>(source.view.shape[Channel]);
  int channels = 0;
  for (const WeightMatrix::Block& block : blocks) {
    channels = std::max(channels, first_input_of(conv, block.outputs.back()) + conv.filter.extents().inputs -
                                      block.first_input);
  }
  return channels;
}

/// Writes one output's weights, which are [tap row, tap column, input], into its column.
template <class Stored>
void pack_column(const WeightMatrix& matrix, const Convolution& conv, const WeightMatrix::Block& block,
                 int output, const float* weights, Stored* column) {
  const int phase = output / conv.output_channels();
  const int first_row = conv.rows.origins[phase / conv.columns.phases()] - block.row_origin;
  const int first_column = conv.columns.origins[phase % conv.columns.phases()] - block.column_origin;
  const int first_input = first_input_of(conv, output) - block.first_input;
  const std::int64_t row_elements = std::int64_t{matrix.width()} * kHalf8Width;

  for (int row = first_row; row < first_row + conv.rows.taps; ++row) {
    for (int tap = first_column; tap < first_column + conv.columns.taps; ++tap) {
      for (std::size_t source = 0; source < matrix.source_rows.size(); ++source) {
        const WeightMatrix::SourceRows& part = matrix.source_rows[source];
        const std::int64_t plane_elements = row_elements * matrix.rows.taps * part.columns.taps;
        Stored* first =
            column +
            (part.first_half8 + row * part.columns.taps + (part.pairs_taps ? tap / 2 : tap)) * row_elements;
        if (part.pairs_taps) first += tap % 2 * kHalf8Width / 2;
        const auto end = first_input + std::min<std::int64_t>(conv.sources[source].view.shape[Channel],
                                                              conv.filter.extents().inputs);
        for (int input = first_input; input < end; ++input)
          first[input / kHalf8Width * plane_elements + input % kHalf8Width] = convert<Stored>(*weights++);
      }
    }
  }
}

template <class Stored>
void pack(const WeightMatrix& matrix, const Convolution& conv, const ConvWeights& filter, int threads,
          std::span<Stored> packed) {
  const ConvWeights::Extents& extents = conv.filter.extents();
  ThreadPool pool(threads);
  pool.run(matrix.width() / kMinNTileWidth, [&](std::int64_t n_tile, int /*thread*/) {
    std::vector<float> weights(extents.per_output());
    for (std::int64_t column = n_tile * kMinNTileWidth; column < (n_tile + 1) * kMinNTileWidth; ++column) {
      const WeightMatrix::Block& block = matrix.blocks[column / matrix.block_width];
      const std::int64_t position = column % matrix.block_width;
      if (position >= std::ssize(block.outputs) || block.outputs[position] == WeightMatrix::kNoOutput)
        continue;
      filter.read(block.outputs[position], weights);
      if (std::is_same_v<Stored, Half>) require_fp16_range(weights);
      pack_column(matrix, conv, block, block.outputs[position], weights.data(),
                  &packed[std::size_t{matrix.order().position_of(column)} * kHalf8Width]);
    }
  });
}

/// Returns the weight cache key that tells this layout from others of the same weights.
std::string packing_key(const WeightMatrix& matrix, const Convolution& conv, const Gpu& gpu) {
  std::string key = "cuda half8";
  const auto add = [&](auto... values) { ((key += ' ' + std::to_string(values)), ...); };
  add(gpu.index, conv.groups, conv.rows.phases(), conv.columns.phases(), matrix.blocks.size());
  for (const int origin : conv.rows.origins) add(origin - matrix.blocks[0].row_origin);
  for (const int origin : conv.columns.origins) add(origin - matrix.blocks[0].column_origin);
  for (const ConvolutionSource& source : conv.sources) add(source.view.shape[Channel]);
  return key;
}

}  // namespace

WeightMatrix::WeightMatrix(const Convolution& conv)
    : rows{conv.rows.taps, conv.rows.stride, conv.rows.dilation},
      columns{conv.columns.taps, conv.columns.stride, conv.columns.dilation} {
  if (merges_phases(conv)) {
    rows.taps = joint_taps(conv.rows);
    columns.taps = joint_taps(conv.columns);
    blocks = {joint_block(conv)};
  } else {
    blocks = separate_blocks(conv);
  }
  block_width = round_up(static_cast<int>(blocks[0].outputs.size()), kMinNTileWidth);

  for (const ConvolutionSource& source : conv.sources) {
    const int channels = block_channels(conv, source, blocks);
    SourceRows part{channels <= kHalf8Width ? 1 : 2 * divide_up(channels, 2 * kHalf8Width),
                    conv.groups == 1 && channels <= kHalf8Width / 2 && columns.taps > 1, columns, height};
    if (part.pairs_taps) part.columns = {divide_up(columns.taps, 2), columns.stride, 2 * columns.dilation};
    height += part.planes * rows.taps * part.columns.taps;
    source_rows.push_back(part);
  }
}

DeviceWeights WeightMatrix::on_device(const Convolution& conv, const Gpu& gpu, WeightCache& cache) const {
  return {conv, DataType::Float16, packing_key(*this, conv, gpu), cache,
          [&](const ConvWeights& filter, DataType type) {
            Tensor packed(type, {(std::int64_t{height} * width() + kMaxNTileWidth) * kHalf8Width});
            const int threads = threads_to_pack(filter, gpu.packing_threads);
            type == DataType::Float16 ? pack(*this, conv, filter, threads, packed.values<Half>())
                                      : pack(*this, conv, filter, threads, packed.values<float>());
            return packed;
          }};
}

}  // namespace impasto::cuda
