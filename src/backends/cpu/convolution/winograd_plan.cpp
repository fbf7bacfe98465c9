#include "backends/cpu/convolution/winograd_plan.h"

#include <fmt/format.h>

namespace impasto::cpu {
namespace {

/// The maximum channels in a stage or a slice. With more, too few tiles would fit the cache to amortise the
/// weights.
constexpr int kMaxChannels = 160;
/// The block size for channel counts above `kMaxChannels`.
constexpr int kSplitChannels = 128;
/// Filters with more taps than this along an axis are split into pieces.
constexpr int kMaxTaps = 5;
constexpr Index kMaxBlockTiles = 72;

bool fits(const TileAxis& axis, int taps) {
  const int own_taps = divide_up(axis.taps, axis.stride);
  return axis.dilation == 1 && axis.stride <= 2 && (own_taps == taps || (own_taps > kMaxTaps && taps > 2));
}

/// Returns the first tap of each piece of a filter axis. A piece has `taps` taps that are one stride apart.
std::vector<int> piece_starts(const PolyphaseAxis& window, int taps) {
  std::vector<int> starts;
  for (int block = 0; block < window.taps; block += taps * window.stride) {
    for (int start = block; start < std::min(block + window.stride, window.taps); ++start)
      starts.push_back(start);
  }
  return starts;
}

/// Returns whether the input transform can absorb a 2x upsampling. Tiles must start on the second pixel of a
/// pair, and padding must be possible before upsampling.
bool can_fold_upsampling(const Convolution& conv, const ConvolutionSource& source) {
  const auto suits = [](const PolyphaseAxis& window, Index outputs, Index inputs) {
    return window.taps == 3 && window.stride == 1 && window.dilation == 1 &&
           std::ranges::min(window.origins) == -1 && std::ranges::max(window.origins) == -1 &&
           outputs <= inputs * window.phases();
  };
  return source.upsample == 2 && suits(conv.rows, conv.result_rows(), source.rows()) &&
         suits(conv.columns, conv.result_columns(), source.columns());
}

void mark_live_positions(WinogradPiece& piece, const Convolution& conv,
                         const WinogradTransforms& transforms) {
  const int size = transforms.size;
  const auto is_live = [&](const PolyphaseAxis& window, int start, int position) {
    // At infinity the transformed filter is its last tap, which a stride or a short last piece may omit.
    const bool lacks_last_tap = start + (size - transforms.outputs) * window.stride >= window.taps;
    return !(position == size - 1 && lacks_last_tap) && !(piece.upsampled && position == kVanishingPosition);
  };
  for (int position = 0; position < size * size; ++position) {
    piece.live[position] = is_live(conv.rows, piece.row, position / size) &&
                           is_live(conv.columns, piece.column, position % size);
  }
}

std::vector<WinogradStage> plan_stages(const Convolution& conv, const WinogradTransforms& transforms,
                                       int lanes) {
  std::vector<WinogradStage> stages;
  const auto add = [&](WinogradPiece piece) {
    mark_live_positions(piece, conv, transforms);
    const int width = round_up(piece.channels, lanes);
    if (stages.empty() || stages.back().width + width > kMaxChannels) stages.emplace_back();
    piece.offset = stages.back().width;
    stages.back().width += width;
    stages.back().pieces.push_back(piece);
  };

  const int taps = transforms.size - transforms.outputs + 1;
  int first_channel = 0;
  for (const ConvolutionSource& source : conv.sources) {
    const int channels = static_cast<int>(source.view.shape[Channel]) / conv.groups;
    const int piece_channels = static_cast<int>(
        balanced_block_size(channels, channels > kMaxChannels ? kSplitChannels : kMaxChannels, kLineFloats));
    for (const int row : piece_starts(conv.rows, taps)) {
      for (const int column : piece_starts(conv.columns, taps)) {
        for (int first = 0; first < channels; first += piece_channels)
          add({first_channel + first, std::min(piece_channels, channels - first), row, column,
               can_fold_upsampling(conv, source)});
      }
    }
    first_channel += channels;
  }
  return stages;
}

int slice_width(const std::vector<Panel>& panels, PanelSlice slice, int lanes) {
  const Panel& last = panels[slice.end - 1];
  return last.first_output - panels[slice.begin].first_output + round_up(last.outputs, lanes);
}

std::vector<PanelSlice> plan_slices(const std::vector<Panel>& panels, int lanes) {
  const auto reads = [&](int i) {
    return std::tuple(panels[i].first_input, panels[i].row_origin, panels[i].column_origin);
  };
  std::vector<PanelSlice> slices;
  for (int begin = 0; begin < std::ssize(panels);) {
    int end = begin + 1;
    while (end < std::ssize(panels) && reads(end) == reads(begin) && panels[end - 1].outputs % lanes == 0)
      ++end;
    const int width = slice_width(panels, {begin, end}, lanes);
    const int count = width > kMaxChannels ? divide_up(width, kSplitChannels) : 1;
    for (int i = 0; i < count; ++i)
      slices.push_back({begin + (end - begin) * i / count, begin + (end - begin) * (i + 1) / count});
    begin = end;
  }
  return slices;
}

double weight_bytes(const WinogradPlan& plan, int lanes) {
  double outputs = 0;
  for (const Panel& panel : plan.panels) outputs += round_up(panel.outputs, lanes);
  return 4 * outputs * static_cast<double>(plan.k_size());
}

/// Returns the cost of a GEMM with M = `tiles`, in units of one tile. A small M cannot keep the FMA units
/// busy.
double gemm_cost(Index tiles) {
  const Index groups = divide_up(tiles, Microkernels::kGemmMr);
  return tiles == 0
             ? 0
             : static_cast<double>(std::max<Index>(tiles, 3)) + 0.15 * static_cast<double>(groups) + 0.6;
}

/// Returns the `gemm_cost` of all blocks of `height` x `width` tiles in a lattice of `rows` x `columns`
/// tiles.
double total_gemm_cost(Index rows, Index columns, Index height, Index width) {
  const auto band = [&](Index band_rows) {
    return static_cast<double>(divide_down(columns, width)) * gemm_cost(band_rows * width) +
           gemm_cost(band_rows * (columns % width));
  };
  return static_cast<double>(divide_down(rows, height)) * band(height) + band(rows % height);
}

/// Chooses the block size: as many tiles as the cache allows, with a small halo and few partial register
/// tiles.
void choose_block(WinogradPlan& plan, const Machine& machine, Index tile_limit) {
  const auto cache = static_cast<double>(machine.cache_bytes);
  const bool weights_stay = weight_bytes(plan, machine.simd.lanes) < kResidentFraction * cache;
  const int width = plan.stages.size() == 1 ? std::max(plan.input_width, plan.output_width)
                                            : plan.input_width + plan.output_width;
  const double budget = cache * (weights_stay ? 0.22 : 0.6);
  const Index max_tiles = std::clamp<Index>(static_cast<Index>(budget / (4.0 * plan.positions() * width)),
                                            Microkernels::kGemmMr, tile_limit);

  const int outputs = plan.transforms.outputs;
  const Index rows = divide_up(plan.tiling.rows.lattice_positions(), outputs);
  const Index columns = divide_up(plan.tiling.columns.lattice_positions(), outputs);
  double best_cost = kInfinity;
  for (Index height = 1; height <= std::min<Index>(rows, 12); ++height) {
    for (Index across = std::min(columns, max_tiles / height);
         across > 0 && 2 * across >= std::min(columns, max_tiles / height); --across) {
      const double halo = 0.1 / static_cast<double>(height) + 0.3 / static_cast<double>(across);
      const double cost = total_gemm_cost(rows, columns, height, across) * (1 + halo / outputs) +
                          (weights_stay ? 0 : 2.0) *
                              static_cast<double>(divide_up(rows, height) * divide_up(columns, across));
      if (cost >= best_cost) continue;
      best_cost = cost;
      plan.tiling.height = static_cast<int>(height) * outputs;
      plan.tiling.width = static_cast<int>(across) * outputs;
    }
  }
}

/// Applies the Winograd filter transform to the weights of one output.
class FilterTransform {
 public:
  FilterTransform(const Convolution& conv, const WinogradPlan& plan)
      : filter_(conv.filter.extents()),
        row_stride_(conv.rows.stride),
        column_stride_(conv.columns.stride),
        size_(plan.transforms.size),
        taps_(plan.taps()),
        stages_(plan.stages) {
    for (int position = 0; position < size_; ++position) {
      for (int tap = 0; tap < plan.taps(); ++tap) {
        factors_[position][tap] =
            static_cast<float>(winograd_filter_factor(size_, position, tap, plan.taps()));
      }
    }
  }

  void operator()(const Panel& /*panel*/, const float* taps, float* weights) const {
    for (const WinogradStage& stage : stages_) {
      std::array<float*, kMaxWinogradSize * kMaxWinogradSize> next{};
      for (int position = 0; position < size_ * size_; ++position) {
        next[position] = weights;
        for (const WinogradPiece& piece : stage.pieces) weights += piece.live[position] ? piece.channels : 0;
      }
      for (const WinogradPiece& piece : stage.pieces) {
        for (int first = 0; first < piece.channels; first += kLineFloats)
          transform_line(piece, first, taps, next);
      }
    }
  }

 private:
  using Line = std::array<float, kLineFloats>;

  static void add_scaled(Line& sum, float factor, const Line& line) {
    for (int i = 0; i < kLineFloats; ++i) sum[i] += factor * line[i];
  }

  /// Transforms one cache line of channels, and appends it at each live position.
  void transform_line(const WinogradPiece& piece, int first, const float* taps,
                      std::span<float*> next) const {
    const int count = std::min(kLineFloats, piece.channels - first);
    const int columns = std::min(divide_up(filter_.columns - piece.column, column_stride_), taps_);
    // The layout is [row position, column tap].
    std::array<std::array<Line, kMaxTaps>, kMaxWinogradSize> halfway{};
    for (int row = 0; row < taps_ && piece.row + row * row_stride_ < filter_.rows; ++row) {
      for (int column = 0; column < columns; ++column) {
        const int tap =
            (piece.row + row * row_stride_) * filter_.columns + piece.column + column * column_stride_;
        Line line{};
        std::copy_n(taps + tap * filter_.inputs + piece.first_channel + first, count, line.begin());
        for (int position = 0; position < size_; ++position)
          add_scaled(halfway[position][column], factors_[position][row], line);
      }
    }
    for (int position = 0; position < size_ * size_; ++position) {
      if (!piece.live[position]) continue;
      Line sum{};
      for (int column = 0; column < columns; ++column)
        add_scaled(sum, factors_[position % size_][column], halfway[position / size_][column]);
      next[position] = std::copy_n(sum.begin(), count, next[position]);
    }
  }

  ConvWeights::Extents filter_;
  int row_stride_;
  int column_stride_;
  int size_;
  int taps_;
  std::vector<WinogradStage> stages_;
  /// The matrix G, as [position, tap].
  std::array<std::array<float, kMaxTaps>, kMaxWinogradSize> factors_{};
};

}  // namespace

Index WinogradPlan::k_size() const {
  Index sum = 0;
  for (const WinogradStage& stage : stages) {
    for (const WinogradPiece& piece : stage.pieces)
      sum += static_cast<Index>(piece.live.count()) * piece.channels;
  }
  return sum;
}

std::optional<WinogradPlan> plan_winograd(const ConvProblem& problem, const WinogradTransforms& transforms) {
  const Convolution& conv = problem.conv;
  const Microkernels& simd = problem.machine.simd;
  WinogradPlan plan{.transforms = transforms, .tiling = Tiling(conv)};
  if (!fits(plan.tiling.rows, plan.taps()) || !fits(plan.tiling.columns, plan.taps())) return std::nullopt;
  if (conv.filter.extents().inputs < 8 || (conv.max_pool && transforms.outputs % 2 != 0)) return std::nullopt;

  plan.stages = plan_stages(conv, transforms, simd.lanes);
  plan.panels = split_into_panels(conv, simd.lanes, simd.panel_vectors);
  plan.slices = plan_slices(plan.panels, simd.lanes);
  plan.input_width = std::ranges::max(plan.stages, {}, &WinogradStage::width).width;
  for (const PanelSlice slice : plan.slices)
    plan.output_width = std::max(plan.output_width, slice_width(plan.panels, slice, simd.lanes));
  choose_block(plan, problem.machine, kMaxBlockTiles);
  return plan;
}

double estimate(const ConvProblem& problem, const WinogradPlan& plan) {
  const int lanes = problem.machine.simd.lanes;
  const Tiling& tiling = plan.tiling;
  const int outputs = plan.transforms.outputs;
  const Index rows = divide_up(tiling.rows.lattice_positions(), outputs);
  const Index columns = divide_up(tiling.columns.lattice_positions(), outputs);
  const auto lattices = static_cast<double>(tiling.images * tiling.rows.lattice * tiling.columns.lattice);

  // The transforms are bound by their loads and stores more than by their arithmetic.
  const double per_position = 3.5 + 0.4 * plan.transforms.size;
  const double staging = is_read_in_place(problem.conv) ? 0 : kStagingCost * outputs * outputs;
  double per_tile = 0;
  double output_vectors = 0;
  for (const PanelSlice slice : plan.slices)
    output_vectors += divide_up(slice_width(plan.panels, slice, lanes), lanes);
  for (const WinogradStage& stage : plan.stages) {
    per_tile += static_cast<double>(plan.slices.size()) * stage.width / lanes *
                (plan.positions() * per_position + staging);
    per_tile += output_vectors * plan.positions() * 2;
  }
  per_tile += output_vectors * (plan.positions() * (per_position - 2) + outputs * outputs * kStagingCost);

  const double gemms = total_gemm_cost(rows, columns, tiling.height / outputs, tiling.width / outputs) *
                       static_cast<double>(plan.k_size()) * (output_vectors == 1 ? 1.15 : output_vectors);
  // This factor is measured: the many thin pieces of a large filter cost that multiple of the estimate.
  const double thinness = divide_up(tiling.rows.taps, tiling.rows.stride) > kMaxTaps ? 1.6 : 1;
  return thinness * lattices * (gemms + static_cast<double>(rows * columns) * per_tile) +
         weight_traffic_cost(problem.machine, weight_bytes(plan, lanes), tiling.count()) +
         repacking_cost(problem.conv, weight_bytes(plan, lanes) / sizeof(float));
}

WinogradPlan split_for_threads(const ConvProblem& problem, const WinogradPlan& plan) {
  const Index threads = problem.machine.pool.size();
  const auto tasks = [](const WinogradPlan& some) { return some.tiling.count() * std::ssize(some.slices); };
  const auto time = [&](const WinogradPlan& some) {
    return estimate(problem, some) / static_cast<double>(tasks(some)) *
           static_cast<double>(divide_up(tasks(some), threads));
  };
  if (threads == 1 || tasks(plan) >= kManyTasks * threads) return plan;

  WinogradPlan by_panel = plan;
  by_panel.slices.clear();
  for (int panel = 0; panel < std::ssize(plan.panels); ++panel) by_panel.slices.push_back({panel, panel + 1});
  std::vector<WinogradPlan> candidates;
  for (WinogradPlan candidate : {plan, by_panel}) {
    candidates.push_back(candidate);
    // Norm statistics are summed per block, so another block size would round them differently.
    while (!problem.conv.norm && candidate.block_tiles() >= 2 * Microkernels::kGemmMr) {
      choose_block(candidate, problem.machine,
                   std::max(candidate.block_tiles() * 2 / 3, Microkernels::kGemmMr));
      candidates.push_back(candidate);
    }
  }
  return std::ranges::min(candidates, {}, time);
}

Packing winograd_packing(const Convolution& conv, const WinogradPlan& plan, int lanes) {
  std::string name = fmt::format("winograd {} {} {} {}", plan.transforms.size, plan.taps(), conv.rows.stride,
                                 conv.columns.stride);
  for (const WinogradStage& stage : plan.stages) {
    for (const WinogradPiece& piece : stage.pieces)
      name += fmt::format(" {}:{}:{}", piece.offset, piece.channels, piece.upsampled);
  }
  return {name, WeightFormat::Float32, lanes, [k_size = plan.k_size()](const Panel&) { return k_size; },
          FilterTransform(conv, plan)};
}

}  // namespace impasto::cpu
