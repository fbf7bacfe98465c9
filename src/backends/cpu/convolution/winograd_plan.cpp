#include "backends/cpu/convolution/winograd_plan.h"

#include <fmt/format.h>

namespace impasto::cpu {
namespace {

/// Channels in a stage or a slice. More would leave room in the cache for too few tiles to share the weights.
constexpr int kMaxChannels = 160;
/// What more channels than that are cut into.
constexpr int kSplitChannels = 128;
/// Longer filters are cut into pieces.
constexpr int kMaxTaps = 5;
constexpr Index kMaxBlockTiles = 72;

bool fits(const TileAxis& axis, int taps) {
  const int own_taps = divide_up(axis.taps, axis.stride);
  return axis.dilation == 1 && axis.stride <= 2 && (own_taps == taps || (own_taps > kMaxTaps && taps > 2));
}

/// The first tap of each piece of a window, which then has `taps` that are a stride apart.
std::vector<int> piece_starts(const PolyphaseAxis& window, int taps) {
  std::vector<int> starts;
  for (int block = 0; block < window.taps; block += taps * window.stride) {
    for (int start = block; start < std::min(block + window.stride, window.taps); ++start)
      starts.push_back(start);
  }
  return starts;
}

/// Whether tiles start on the second pixel of a pair, and the border can be taken before upsampling.
bool is_doubled(const Convolution& conv, const ConvolutionSource& source) {
  const auto suits = [](const PolyphaseAxis& window, Index outputs, Index inputs) {
    return window.taps == 3 && window.stride == 1 && window.dilation == 1 &&
           std::ranges::min(window.origins) == -1 && std::ranges::max(window.origins) == -1 &&
           outputs <= inputs * window.phases();
  };
  return source.upsample == 2 && suits(conv.rows, conv.result_rows(), source.rows()) &&
         suits(conv.columns, conv.result_columns(), source.columns());
}

void mark_live_positions(Piece& piece, const Convolution& conv, const WinogradRoutines& routines) {
  const int size = routines.size;
  const auto is_live = [&](const PolyphaseAxis& window, int start, int position) {
    // At infinity the filter is its last tap, which a stride or a short last piece may have left out.
    const bool lacks_last_tap = start + (size - routines.outputs) * window.stride >= window.taps;
    return !(position == size - 1 && lacks_last_tap) && !(piece.doubled && position == kVanishingPosition);
  };
  for (int position = 0; position < size * size; ++position) {
    piece.live[position] = is_live(conv.rows, piece.row, position / size) &&
                           is_live(conv.columns, piece.column, position % size);
  }
}

std::vector<Stage> plan_stages(const Convolution& conv, const WinogradRoutines& routines, int lanes) {
  std::vector<Stage> stages;
  const auto add = [&](Piece piece) {
    mark_live_positions(piece, conv, routines);
    const int width = round_up(piece.channels, lanes);
    if (stages.empty() || stages.back().width + width > kMaxChannels) stages.emplace_back();
    piece.offset = stages.back().width;
    stages.back().width += width;
    stages.back().pieces.push_back(piece);
  };

  const int taps = routines.size - routines.outputs + 1;
  int first_channel = 0;
  for (const ConvolutionSource& source : conv.sources) {
    const int channels = static_cast<int>(source.view.shape[Channel]) / conv.groups;
    const int most = static_cast<int>(
        even_piece(channels, channels > kMaxChannels ? kSplitChannels : kMaxChannels, kLineFloats));
    for (const int row : piece_starts(conv.rows, taps)) {
      for (const int column : piece_starts(conv.columns, taps)) {
        for (int first = 0; first < channels; first += most)
          add({first_channel + first, std::min(most, channels - first), row, column,
               is_doubled(conv, source)});
      }
    }
    first_channel += channels;
  }
  return stages;
}

int slice_width(const std::vector<Panel>& panels, Slice slice, int lanes) {
  const Panel& last = panels[slice.end - 1];
  return last.first_output - panels[slice.begin].first_output + round_up(last.outputs, lanes);
}

std::vector<Slice> plan_slices(const std::vector<Panel>& panels, int lanes) {
  const auto reads = [&](int i) {
    return std::tuple(panels[i].first_input, panels[i].row_origin, panels[i].column_origin);
  };
  std::vector<Slice> slices;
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
  return 4 * outputs * static_cast<double>(plan.depth());
}

/// The cost of a matrix product over some tiles, in tiles: few of them cannot keep the multipliers busy.
double product_cost(Index tiles) {
  const Index groups = divide_up(tiles, Routines::kProductPixels);
  return tiles == 0
             ? 0
             : static_cast<double>(std::max<Index>(tiles, 3)) + 0.15 * static_cast<double>(groups) + 0.6;
}

/// Of all blocks of `height` x `width` tiles in a lattice of `rows` x `columns` tiles.
double products_cost(Index rows, Index columns, Index height, Index width) {
  const auto band = [&](Index band_rows) {
    return static_cast<double>(divide_down(columns, width)) * product_cost(band_rows * width) +
           product_cost(band_rows * (columns % width));
  };
  return static_cast<double>(divide_down(rows, height)) * band(height) + band(rows % height);
}

/// Chooses the block of tiles: as large as the cache allows, with little halo and few ragged register tiles.
void choose_block(WinogradPlan& plan, const Machine& machine, Index most_tiles) {
  const auto cache = static_cast<double>(machine.cache_bytes);
  const bool weights_stay = weight_bytes(plan, machine.simd.lanes) < kResidentShare * cache;
  const int width = plan.stages.size() == 1 ? std::max(plan.input_width, plan.output_width)
                                            : plan.input_width + plan.output_width;
  const double budget = cache * (weights_stay ? 0.22 : 0.6);
  const Index most = std::clamp<Index>(static_cast<Index>(budget / (4.0 * plan.positions() * width)),
                                       Routines::kProductPixels, most_tiles);

  const int outputs = plan.routines.outputs;
  const Index rows = divide_up(plan.tiling.rows.lattice_positions(), outputs);
  const Index columns = divide_up(plan.tiling.columns.lattice_positions(), outputs);
  double least = kInfinity;
  for (Index height = 1; height <= std::min<Index>(rows, 12); ++height) {
    for (Index across = std::min(columns, most / height);
         across > 0 && 2 * across >= std::min(columns, most / height); --across) {
      const double halo = 0.1 / static_cast<double>(height) + 0.3 / static_cast<double>(across);
      const double cost = products_cost(rows, columns, height, across) * (1 + halo / outputs) +
                          (weights_stay ? 0 : 2.0) *
                              static_cast<double>(divide_up(rows, height) * divide_up(columns, across));
      if (cost >= least) continue;
      least = cost;
      plan.tiling.height = static_cast<int>(height) * outputs;
      plan.tiling.width = static_cast<int>(across) * outputs;
    }
  }
}

/// Transforms the filter of one output.
class FilterTransform {
 public:
  FilterTransform(const Convolution& conv, const WinogradPlan& plan)
      : filter_(conv.filter.extents()),
        row_stride_(conv.rows.stride),
        column_stride_(conv.columns.stride),
        size_(plan.routines.size),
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
    for (const Stage& stage : stages_) {
      std::array<float*, kMaxWinogradSize * kMaxWinogradSize> next{};
      for (int position = 0; position < size_ * size_; ++position) {
        next[position] = weights;
        for (const Piece& piece : stage.pieces) weights += piece.live[position] ? piece.channels : 0;
      }
      for (const Piece& piece : stage.pieces) {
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

  /// Appends a cache line of channels at each live position.
  void transform_line(const Piece& piece, int first, const float* taps, std::span<float*> next) const {
    const int count = std::min(kLineFloats, piece.channels - first);
    const int columns = std::min(divide_up(filter_.columns - piece.column, column_stride_), taps_);
    std::array<std::array<Line, kMaxTaps>, kMaxWinogradSize> halfway{};  // [row position, column tap]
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
  std::vector<Stage> stages_;
  std::array<std::array<float, kMaxTaps>, kMaxWinogradSize> factors_{};  ///< [position, tap]
};

}  // namespace

Index WinogradPlan::depth() const {
  Index sum = 0;
  for (const Stage& stage : stages) {
    for (const Piece& piece : stage.pieces) sum += static_cast<Index>(piece.live.count()) * piece.channels;
  }
  return sum;
}

std::optional<WinogradPlan> plan_winograd(const Request& request, const WinogradRoutines& routines) {
  const Convolution& conv = request.conv;
  const Routines& simd = request.machine.simd;
  WinogradPlan plan{.routines = routines, .tiling = Tiling(conv)};
  if (!fits(plan.tiling.rows, plan.taps()) || !fits(plan.tiling.columns, plan.taps())) return std::nullopt;
  if (conv.filter.extents().inputs < 8 || (conv.max_pool && routines.outputs % 2 != 0)) return std::nullopt;

  plan.stages = plan_stages(conv, routines, simd.lanes);
  plan.panels = split_into_panels(conv, simd.lanes, simd.panel_vectors);
  plan.slices = plan_slices(plan.panels, simd.lanes);
  plan.input_width = std::ranges::max(plan.stages, {}, &Stage::width).width;
  for (const Slice slice : plan.slices)
    plan.output_width = std::max(plan.output_width, slice_width(plan.panels, slice, simd.lanes));
  choose_block(plan, request.machine, kMaxBlockTiles);
  return plan;
}

double estimate(const Request& request, const WinogradPlan& plan) {
  const int lanes = request.machine.simd.lanes;
  const Tiling& tiling = plan.tiling;
  const int outputs = plan.routines.outputs;
  const Index rows = divide_up(tiling.rows.lattice_positions(), outputs);
  const Index columns = divide_up(tiling.columns.lattice_positions(), outputs);
  const auto lattices = static_cast<double>(tiling.images * tiling.rows.lattice * tiling.columns.lattice);

  // The transforms are bound by their loads and stores more than by their arithmetic.
  const double per_position = 3.5 + 0.4 * plan.routines.size;
  const double staging = is_read_in_place(request.conv) ? 0 : kStagingCost * outputs * outputs;
  double per_tile = 0;
  double output_vectors = 0;
  for (const Slice slice : plan.slices)
    output_vectors += divide_up(slice_width(plan.panels, slice, lanes), lanes);
  for (const Stage& stage : plan.stages) {
    per_tile += static_cast<double>(plan.slices.size()) * stage.width / lanes *
                (plan.positions() * per_position + staging);
    per_tile += output_vectors * plan.positions() * 2;
  }
  per_tile += output_vectors * (plan.positions() * (per_position - 2) + outputs * outputs * kStagingCost);

  const double products = products_cost(rows, columns, tiling.height / outputs, tiling.width / outputs) *
                          static_cast<double>(plan.depth()) * (output_vectors == 1 ? 1.15 : output_vectors);
  // The many thin pieces of a large filter were measured at this multiple of their count.
  const double thinness = divide_up(tiling.rows.taps, tiling.rows.stride) > kMaxTaps ? 1.6 : 1;
  return thinness * lattices * (products + static_cast<double>(rows * columns) * per_tile) +
         weight_traffic_cost(request.machine, weight_bytes(plan, lanes), tiling.count()) +
         repacking_cost(request.conv, weight_bytes(plan, lanes) / sizeof(float));
}

WinogradPlan shared_among_threads(const Request& request, const WinogradPlan& plan) {
  const Index threads = request.machine.pool.size();
  const auto tasks = [](const WinogradPlan& some) { return some.tiling.count() * std::ssize(some.slices); };
  const auto time = [&](const WinogradPlan& some) {
    return estimate(request, some) / static_cast<double>(tasks(some)) *
           static_cast<double>(divide_up(tasks(some), threads));
  };
  if (threads == 1 || tasks(plan) >= kManyTasks * threads) return plan;

  WinogradPlan by_panel = plan;
  by_panel.slices.clear();
  for (int panel = 0; panel < std::ssize(plan.panels); ++panel) by_panel.slices.push_back({panel, panel + 1});
  std::vector<WinogradPlan> candidates;
  for (WinogradPlan candidate : {plan, by_panel}) {
    candidates.push_back(candidate);
    // Statistics are summed block by block, so other blocks would round them differently.
    while (!request.conv.norm && candidate.block_tiles() >= 2 * Routines::kProductPixels) {
      choose_block(candidate, request.machine,
                   std::max(candidate.block_tiles() * 2 / 3, Routines::kProductPixels));
      candidates.push_back(candidate);
    }
  }
  return std::ranges::min(candidates, {}, time);
}

Packing winograd_packing(const Convolution& conv, const WinogradPlan& plan, int lanes) {
  std::string name = fmt::format("winograd {} {} {} {}", plan.routines.size, plan.taps(), conv.rows.stride,
                                 conv.columns.stride);
  for (const Stage& stage : plan.stages) {
    for (const Piece& piece : stage.pieces)
      name += fmt::format(" {}:{}:{}", piece.offset, piece.channels, piece.doubled);
  }
  return {name, WeightFormat::Float32, lanes, [depth = plan.depth()](const Panel&) { return depth; },
          FilterTransform(conv, plan)};
}

}  // namespace impasto::cpu
