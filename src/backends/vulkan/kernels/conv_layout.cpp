#include "backends/vulkan/kernels/conv_layout.h"

#include <algorithm>

#include "backends/gpu/packing_threads.h"
#include "base/elements.h"
#include "platform/thread_pool.h"

namespace impasto::vulkan {
namespace {

constexpr int kMaxPairedTaps = 32;

int columns_for(const Convolution& conv, int groups) {
  return round_up(conv.output_channels() / groups, 4) * (conv.gate ? 2 : 1);
}

/// Merging adds zero weights, and saves the padding of each phase's columns to a tile. It pays if there are
/// few.
bool should_merge_phases(const Convolution& conv, int groups) {
  constexpr int kMinTileColumns = 16;
  const auto is_mergeable = [](const PolyphaseAxis& axis) {
    return std::ranges::all_of(axis.origins,
                               [&](int origin) { return (origin - axis.origins[0]) % axis.dilation == 0; });
  };
  if (!is_mergeable(conv.rows) || !is_mergeable(conv.columns)) return false;
  const std::int64_t columns = columns_for(conv, groups);
  const std::int64_t merged = std::int64_t{TapAxis(conv.rows, true).taps} * TapAxis(conv.columns, true).taps *
                              round_up(conv.phases() * columns, kMinTileColumns);
  return merged <= std::int64_t{conv.rows.taps} * conv.columns.taps * conv.phases() *
                       round_up(columns, kMinTileColumns);
}

/// Calls `visit(column, row tap, column tap, weights)` with the input channels of each tap of each real
/// column, on up to `threads` threads.
template <class Visit>
void for_each_tap(const ConvWeights& filter, const ConvLayout& layout, const std::vector<ColumnQuad>& quads,
                  int threads, const Visit& visit) {
  const ConvWeights::Extents& extents = filter.extents();
  ThreadPool(threads_to_pack(filter, threads))
      .run(std::ssize(quads), [&](std::int64_t index, int /*thread*/) {
        const ColumnQuad& quad = quads[index];
        std::vector<float> weights(extents.per_output());
        for (int column = 0; column < quad.count; ++column) {
          filter.read(quad.filter_output + column, weights);
          for (int tap = 0; tap < extents.rows * extents.columns; ++tap) {
            visit(4 * index + column, layout.rows.first_taps[quad.row_phase] + tap / extents.columns,
                  layout.columns.first_taps[quad.column_phase] + tap % extents.columns,
                  std::span<const float>(weights).subspan(std::size_t{1} * tap * extents.inputs,
                                                          extents.inputs));
          }
        }
      });
}

template <class T>
void pack_stages(const Convolution& conv, const ConvWeights& filter, const ConvLayout& layout,
                 const std::vector<ColumnQuad>& quads, const WeightOrder& order, int threads,
                 std::span<T> packed) {
  const StageShape& stage = order.stage;
  const std::vector<int> starts = ConvLayout::source_vectors(conv, order.arithmetic);
  const int elements = vector_elements(order.arithmetic);
  const int chunk = stage.chunk_vectors * elements;
  const int max_run = order.step_vectors > 0 ? std::min(chunk, order.step_vectors * elements) : chunk;
  const int windows_across = layout.columns.taps / stage.window_columns;
  const int windows = layout.rows.taps / stage.window_rows * windows_across;
  const std::int64_t stages = stage.count(layout, starts.back());
  for_each_tap(
      filter, layout, quads, threads, [&](std::int64_t column, int y, int x, std::span<const float> weights) {
        if constexpr (std::is_same_v<T, Half>) require_fp16_range(weights);
        const int window = y / stage.window_rows * windows_across + x / stage.window_columns;
        const int tap = y % stage.window_rows * stage.window_columns + x % stage.window_columns;
        for (std::size_t source = 0; source < conv.sources.size(); ++source) {
          const int begin = starts[source] * elements;
          const int end = begin + narrow(conv.sources[source].view.shape[Channel]) / conv.groups;
          for (int k = begin; k < end;) {
            const int run = std::min(end - k, max_run - k % max_run);
            const std::int64_t first =
                (column / order.n * stages + k / chunk * windows + window) * order.n * order.pitch();
            const int place = order.place(narrow(column % order.n), (tap * chunk + k % chunk) / elements);
            std::transform(weights.begin(), weights.begin() + run, &packed[(first + place) * elements],
                           convert<T, float>);
            weights = weights.subspan(run);
            k += run;
          }
        }
      });
}

}  // namespace

TapAxis::TapAxis(const PolyphaseAxis& axis, bool merges)
    : taps(axis.taps),
      stride(axis.stride),
      dilation(axis.dilation),
      origins(axis.origins),
      first_taps(axis.phases()) {
  if (!merges) return;
  const int lowest = std::ranges::min(origins);
  for (int phase = 0; phase < axis.phases(); ++phase)
    first_taps[phase] = (std::exchange(origins[phase], lowest) - lowest) / dilation;
  taps += std::ranges::max(first_taps);
}

ConvLayout::ConvLayout(const Convolution& conv, bool is_depthwise, Arithmetic arithmetic)
    : merges_phases(should_merge_phases(conv, is_depthwise ? 1 : conv.groups)),
      rows(conv.rows, merges_phases),
      columns(conv.columns, merges_phases),
      groups(is_depthwise ? 1 : conv.groups),
      sections(groups * (merges_phases ? 1 : conv.phases())),
      section_columns(columns_for(conv, groups) * (merges_phases ? conv.phases() : 1)),
      pairs_taps(arithmetic == Arithmetic::Matrices && source_vectors(conv, arithmetic).back() == 1 &&
                 columns.dilation == 1 && columns.taps > 1 && columns.taps <= kMaxPairedTaps) {
  if (pairs_taps) columns.taps = round_up(columns.taps, 2);
}

std::vector<ColumnQuad> ConvLayout::quads(const Convolution& conv, int n) const {
  const int channels = conv.output_channels();
  const int group_channels = channels / groups;
  std::vector<ColumnQuad> all;
  for (int group = 0; group < groups; ++group) {
    for (int phase = 0; phase < conv.phases(); ++phase) {
      for (int offset = 0; offset < group_channels; offset += 4) {
        const int channel = group * group_channels + offset;
        const ColumnQuad quad{channel, std::min(4, group_channels - offset), phase / conv.columns.phases(),
                              phase % conv.columns.phases(), phase * channels + channel};
        all.push_back(quad);
        if (!conv.gate) continue;
        all.push_back(quad);
        all.end()[conv.gate->activated_half == 0 ? -1 : -2].filter_output += channels;
      }
      if (!merges_phases || phase + 1 == conv.phases()) all.resize(round_up(all.size(), n / 4));
    }
  }
  return all;
}

std::vector<int> ConvLayout::source_vectors(const Convolution& conv, Arithmetic arithmetic) {
  std::vector<int> starts{0};
  for (const ConvolutionSource& source : conv.sources)
    starts.push_back(starts.back() + divide_up(narrow(source.view.shape[Channel]) / conv.groups,
                                               vector_elements(arithmetic)));
  return starts;
}

int WeightOrder::pitch() const {
  const int vectors = stage.vectors();
  return step_vectors > 0 || std::has_single_bit(static_cast<unsigned>(vectors)) ? vectors
                                                                                 : odd_pitch(vectors);
}

int WeightOrder::place(int column, int vector) const {
  // This is `b_row` of mma.glsl.
  if (arithmetic != Arithmetic::Matrices) column = column % 4 * (n / 4) + column / 4;
  if (step_vectors == 0) return column * pitch() + vector;
  const int row_vectors = stage.vectors() / sharing_rows;
  const int step = vector % row_vectors / step_vectors * sharing_rows + vector / row_vectors;
  return (step * n + column) * step_vectors + vector % step_vectors;
}

Tensor pack_gemm_weights(const Convolution& conv, const ConvWeights& filter, const ConvLayout& layout,
                         const WeightOrder& order, DataType type, int threads) {
  const std::vector<ColumnQuad> quads = layout.quads(conv, order.n);
  const std::int64_t stages =
      4 * std::ssize(quads) / order.n *
      order.stage.count(layout, ConvLayout::source_vectors(conv, order.arithmetic).back());
  // A stream is read ahead, by up to a stage past its end.
  const int padding = order.step_vectors > 0 ? 1 : 0;
  Tensor packed(type, {stages + padding, order.n, order.pitch(), vector_elements(order.arithmetic)});
  if (type == DataType::Float16) {
    pack_stages(conv, filter, layout, quads, order, threads, packed.values<Half>());
  } else {
    pack_stages(conv, filter, layout, quads, order, threads, packed.values<float>());
  }
  return packed;
}

Tensor pack_depthwise_weights(const Convolution& conv, const ConvWeights& filter, const ConvLayout& layout,
                              int n) {
  const std::vector<ColumnQuad> quads = layout.quads(conv, n);
  const std::int64_t columns = 4 * std::ssize(quads);
  Tensor packed(DataType::Float32, {layout.rows.taps, layout.columns.taps, columns});
  const std::span values = packed.values<float>();
  for_each_tap(filter, layout, quads, /*threads=*/1,
               [&](std::int64_t column, int y, int x, std::span<const float> weights) {
                 values[(y * layout.columns.taps + x) * columns + column] = weights[0];
               });
  return packed;
}

}  // namespace impasto::vulkan
