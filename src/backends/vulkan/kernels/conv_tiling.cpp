#include "backends/vulkan/kernels/conv_tiling.h"

#include <cmath>
#include <limits>

#include "backends/vulkan/kernels/conv_sources.h"
#include "base/fail.h"

namespace impasto::vulkan {
namespace {

// The costs are in the cycles of one compute unit. They are fitted to the times that `time_vulkan_tilings`
// gives on an H100.
constexpr double kCyclesPerLoadedVector = 0.24;
/// Streamed weights cost nothing until the L2 cache cannot keep up.
constexpr double kMinCyclesPerStreamedVector = 0.55;
constexpr double kCyclesPerPrologueVector = 0.3;
constexpr double kCyclesPerResult = 0.15;
constexpr double kCyclesPerPartialSum = 0.1;
constexpr double kWorkgroupLatency = 500;
constexpr double kPassLatency = 6000;
/// The share of the smaller bound, of throughput and latency, that the larger one does not hide.
constexpr double kUnhiddenShare = 0.37;
constexpr int kUnitRegisters = 65536;
constexpr int kUnitThreads = 2048;
constexpr int kReservedSharedBytes = 1024;  // Each workgroup takes these too.
constexpr int kMaxLoads = 24;
constexpr int kRingRegisters = 32;
/// This takes the place of `kAddressRegisters` where weights are streamed, which needs only one address.
constexpr int kStreamAddressRegisters = 24;

/// The costs that depend on how the weights reach the multiplications.
struct WeightPathCosts {
  double per_pixel;      ///< Each pixel of a patch is in another cache line.
  double fragment_load;  ///< The cost of a fragment of weights, as a multiple of one of pixels.
  /// A stage waits for two barriers, and for the memory that was not prefetched. `Prefetch` is the index.
  std::array<double, 3> stage_latency;
};
constexpr WeightPathCosts kThroughSharedMemory{0.6, 1, {300, 200, 120}};
constexpr WeightPathCosts kStreamed{1.5, 0.75, {1200, 600}};

const WeightPathCosts& costs_of(const ConvTiling& tiling) {
  return tiling.streams_weights() ? kStreamed : kThroughSharedMemory;
}

/// The size of the result in the pixels of one phase.
struct PhaseGrid {
  explicit PhaseGrid(const Convolution& conv)
      : rows(divide_up(conv.result_rows(), conv.rows.phases())),
        columns(divide_up(conv.result_columns(), conv.columns.phases())) {}

  std::int64_t rows;
  std::int64_t columns;
};

std::int64_t patch_extent(const TapAxis& axis, int tile, int window) {
  return window == 1 ? tile
                     : std::int64_t{tile - 1} * axis.stride + std::int64_t{window - 1} * axis.dilation + 1;
}

int moment_vectors(const Convolution& conv, const BlockShape& block) {
  return conv.norm ? 3 * block.threads : 0;
}

int scale_vectors(const Convolution& conv, const BlockShape& block) {
  return conv.layer_norm ? block.m / 4 : 1;
}

/// Returns the windows of taps that are worth trying: one tap, and any number of whole rows or whole columns.
std::vector<StageShape> windows_of(const ConvLayout& layout) {
  constexpr int kMaxWindowTaps = 49;
  std::vector<StageShape> windows;
  for (int rows = 1; rows <= std::min(layout.rows.taps, kMaxWindowTaps); ++rows) {
    for (int columns = 1; columns <= std::min(layout.columns.taps, kMaxWindowTaps / rows); ++columns) {
      const bool divides = layout.rows.taps % rows == 0 && layout.columns.taps % columns == 0;
      if (divides && (rows * columns == 1 || rows == layout.rows.taps || columns == layout.columns.taps))
        windows.push_back({rows, columns});
    }
  }
  return windows;
}

class TilingSearch {
 public:
  enum class Keeps : std::uint8_t { All, Fastest };

  TilingSearch(const Convolution& conv, const ConvLayout& layout, Arithmetic arithmetic, const Gpu& gpu,
               Keeps keeps)
      : keeps_(keeps),
        conv_(conv),
        layout_(layout),
        arithmetic_(arithmetic),
        gpu_(gpu),
        grid_(conv),
        input_vectors_(ConvLayout::source_vectors(conv, arithmetic).back()),
        has_prologue_(conv.layer_norm ||
                      std::ranges::any_of(conv.sources, &ConvolutionSource::is_transformed)),
        prologue_registers_(has_factors(conv.sources) ? 2 * vector_elements(arithmetic) : 0),
        windows_(windows_of(layout)) {
    for (const BlockShape& block : block_shapes(gpu, arithmetic)) {
      if (block.n <= 2 * std::max(layout.section_columns, 8)) try_block(block);
    }
    if (found_.empty()) fail("the GPU has too little shared memory for a convolution");
  }

  std::vector<ConvTiling> found() && { return std::move(found_); }

 private:
  void try_block(const BlockShape& block) {
    if ((conv_.gate && block.n % 8 != 0) || block.n / 4 > block.threads) return;
    ConvTiling tiling{block};
    for (int columns = conv_.max_pool ? 2 : 1; columns <= block.m / (conv_.max_pool ? 2 : 1); columns *= 2) {
      // Tiles are about square, unless the image is thin.
      const bool is_narrow = columns < 8 && columns < grid_.columns && 2 * columns < block.m;
      const bool is_wide = columns > 32 && block.m / columns < grid_.rows;
      if (is_narrow || is_wide) continue;
      set_tile(tiling, conv_, columns);
      for (const StageShape& window : windows_) {
        // The rows of a matrix must be evenly spaced in the patch.
        if (window.vectors() > 1 && columns < block.fragment_rows) continue;
        const int least = layout_.pairs_taps && window.window_columns % 2 == 0 ? 1 : block.step_vectors;
        for (int chunk = least; chunk <= 8 && (chunk == least || chunk / 2 < input_vectors_); chunk *= 2) {
          tiling.stage = {window.window_rows, window.window_columns, chunk};
          tiling.sharing_rows = can_share_rows(tiling) ? window.window_rows : 1;
          try_weight_paths(tiling);
        }
      }
    }
  }

  bool can_share_rows(const ConvTiling& tiling) const {
    const BlockShape& block = tiling.block;
    return block.fragment_rows > 1 && tiling.tile_columns >= block.fragment_rows && block.fragments_m > 1 &&
           tiling.tile_rows >= block.fragments_m && layout_.rows.stride == 1 && layout_.rows.dilation == 1;
  }

  void try_weight_paths(ConvTiling tiling) {
    const BlockShape& block = tiling.block;
    // Only an upload puts weights in fragment order, so computed ones cannot be streamed.
    const bool can_stream = arithmetic_ == Arithmetic::Matrices && gpu_.streams_weights() && !conv_.computed;
    // Shared memory is the faster path only where the channels force thin chunks. The self-test relies on
    // this rule to reach the stream.
    if (!can_stream || input_vectors_ % 4 != 0) consider(tiling);
    const int steps = tiling.stage_steps();
    if (!can_stream || steps * block.fragments() > gpu_.max_streamed_products) return;
    const int group_registers = tiling.sharing_rows * block.fragments_n * block.fragment_registers;
    tiling.ring_steps = std::max(kRingRegisters / group_registers, 1) * tiling.sharing_rows;
    while (steps % tiling.ring_steps != 0) tiling.ring_steps -= tiling.sharing_rows;
    consider(tiling);
  }

  /// Returns the cycles that a tiling has to beat in order to be kept.
  double cycles_to_beat() const {
    return keeps_ == Keeps::All || found_.empty() ? std::numeric_limits<double>::infinity()
                                                  : found_[0].cycles;
  }

  std::int64_t tile_count(const ConvTiling& tiling) const {
    return conv_.output.shape[Batch] * tiling.tiles_down * tiling.tiles_across * tiling.n_tiles(layout_);
  }

  /// Lays out the operands in shared memory, and returns whether they fit.
  bool lay_out_operands(ConvTiling& tiling, int rows, int columns) const {
    const BlockShape& block = tiling.block;
    const StageShape& stage = tiling.stage;
    // A matrix's rows need an odd pitch. Where they are the pixels of one row, a patch that is stored by
    // columns has that with one vector of padding for each column, and not for each pixel.
    const bool is_by_columns =
        block.fragment_rows > 1 && tiling.tile_columns >= block.fragment_rows && stage.chunk_vectors > 1;
    tiling.column_pitch = odd_pitch((is_by_columns ? rows : 1) * stage.chunk_vectors);
    tiling.row_pitch = is_by_columns ? stage.chunk_vectors : columns * tiling.column_pitch;
    tiling.tile_vectors = (is_by_columns ? columns : rows * columns) * tiling.column_pitch +
                          (tiling.streams_weights() ? 0 : block.n * odd_pitch(stage.vectors()));
    return tiling.tile_vectors + scale_vectors(conv_, block) <= gpu_.shared_vectors();
  }

  /// Gives the results as much shared memory as leaves `resident` workgroups room. Returns whether they fit.
  bool lay_out_results(ConvTiling& tiling, int resident) const {
    const BlockShape& block = tiling.block;
    tiling.result_pitch = block.result_pitch();
    const int share =
        std::min((gpu_.unit_shared_bytes / resident - kReservedSharedBytes) / 16, gpu_.shared_vectors());
    const auto band = static_cast<unsigned>(
        std::max(tiling.tile_vectors, share - scale_vectors(conv_, block)) / tiling.result_pitch);
    const int min_band = std::max(block.fragment_rows, conv_.max_pool ? 2 * tiling.tile_columns : 1);
    tiling.band_pixels = std::clamp(static_cast<int>(std::bit_floor(band)), min_band, block.m);
    tiling.tile_vectors = std::max(
        {tiling.tile_vectors, tiling.band_pixels * tiling.result_pitch, moment_vectors(conv_, block)});
    return tiling.tile_vectors + scale_vectors(conv_, block) <= gpu_.shared_vectors();
  }

  /// Estimates the work of a stage whose patch has this many pixels.
  double cycles_of_stage(const ConvTiling& tiling, int patch) const {
    const WeightPathCosts& costs = costs_of(tiling);
    const int vectors = tiling.stage.vectors();
    const double per_patch_vector = kCyclesPerLoadedVector + (has_prologue_ ? kCyclesPerPrologueVector : 0);
    const double cycles = vectors * tiling.block.vector_cycles(tiling.sharing_rows, costs.fragment_load) +
                          patch * (costs.per_pixel + tiling.stage.chunk_vectors * per_patch_vector);
    const int weights = tiling.block.n * vectors;
    return tiling.streams_weights() ? std::max(cycles, weights * kMinCyclesPerStreamedVector)
                                    : cycles + weights * kCyclesPerLoadedVector;
  }

  /// Completes a tiling, and keeps those of its variants that fit.
  void consider(ConvTiling tiling) {
    const BlockShape& block = tiling.block;
    const StageShape& stage = tiling.stage;
    const std::int64_t rows = patch_extent(layout_.rows, tiling.tile_rows, stage.window_rows);
    const std::int64_t columns = patch_extent(layout_.columns, tiling.tile_columns, stage.window_columns);
    if (std::max(rows, columns) > gpu_.shared_vectors() || rows * columns > gpu_.shared_vectors()) return;
    const int patch = narrow(rows * columns);
    const double stage_cycles = cycles_of_stage(tiling, patch);
    // No variant is faster than its work, spread evenly over the units. That rules out most tilings.
    const double work =
        stage.count(layout_, input_vectors_) * stage_cycles + block.m * block.n * kCyclesPerResult;
    if (static_cast<double>(tile_count(tiling)) * work / gpu_.compute_units >= cycles_to_beat() ||
        !lay_out_operands(tiling, narrow(rows), narrow(columns)))
      return;

    const int patch_loads = set_lanes(tiling, narrow(rows), narrow(columns));
    for (const Prefetch prefetch : {Prefetch::Nothing, Prefetch::Patch, Prefetch::Both}) {
      ConvTiling variant = tiling;
      variant.prefetch = prefetch;
      const std::optional<int> registers = count_registers(variant, patch_loads);
      if (!registers) return;
      if (lay_out_results(variant, resident_groups(variant, *registers)))
        keep_splits(variant, *registers, stage_cycles);
    }
  }

  /// Estimates the registers of an invocation. Returns nothing if its loads do not fit in them.
  std::optional<int> count_registers(const ConvTiling& tiling, int patch_loads) const {
    const BlockShape& block = tiling.block;
    const bool streams = tiling.streams_weights();
    const int weight_loads =
        streams ? 0 : divide_up(block.n * tiling.weight_order(arithmetic_).pitch(), block.threads);
    if (patch_loads + weight_loads > kMaxLoads || (streams && tiling.prefetch == Prefetch::Both)) return {};
    const int ring = tiling.ring_steps * block.fragments_n * block.fragment_registers;
    const int lasting = block.accumulator_registers + patch_loads * (conv_.layer_norm ? 3 : 1) +
                        (streams ? kStreamAddressRegisters + ring : kAddressRegisters);
    const int operands = streams && tiling.sharing_rows == 1 ? 4 * block.fragment_registers
                                                             : block.operand_registers(tiling.sharing_rows);
    const int of_patch = 4 * patch_loads + prologue_registers_;
    const int fetched = of_patch + 4 * weight_loads;
    const int ahead = std::array{0, of_patch, fetched}[code_of(tiling.prefetch)];
    // A stream's only stage is fetched before the accumulators are needed.
    const int idle =
        streams && tiling.stage.count(layout_, input_vectors_) == 1 ? block.accumulator_registers : 0;
    const int registers = lasting + std::max(operands + ahead, fetched - idle);
    return registers <= gpu_.max_registers ? std::optional(registers) : std::nullopt;
  }

  int resident_groups(const ConvTiling& tiling, int registers) const {
    const int bytes = 16 * (tiling.tile_vectors + scale_vectors(conv_, tiling.block)) + kReservedSharedBytes;
    return std::max(1, std::min({kUnitRegisters / (registers * tiling.block.threads),
                                 gpu_.unit_shared_bytes / bytes, kUnitThreads / tiling.block.threads}));
  }

  /// Keeps a tiling with each useful number of splits, and estimates its time.
  void keep_splits(ConvTiling tiling, int registers, double stage_cycles) {
    const BlockShape& block = tiling.block;
    const int resident = resident_groups(tiling, registers);
    const std::int64_t tiles = tile_count(tiling);
    const int stages = tiling.stage.count(layout_, input_vectors_);
    for (tiling.splits = 1; tiling.splits == 1 || (!conv_.layer_norm && tiling.splits <= stages &&
                                                   tiles * tiling.splits <= 4 * gpu_.compute_units);
         tiling.splits = std::max(4, 2 * tiling.splits)) {
      // A unit is bound by its throughput, or by the latency that its resident workgroups cannot hide.
      const int own_stages = divide_up(stages, tiling.splits);
      if (tiling.prefetch != Prefetch::Nothing && own_stages == 1) return;
      const double work = own_stages * stage_cycles + block.m * block.n * kCyclesPerResult;
      const double waiting =
          own_stages * costs_of(tiling).stage_latency[code_of(tiling.prefetch)] + kWorkgroupLatency;
      const std::int64_t turns = divide_up(tiles * tiling.splits, gpu_.compute_units);
      const double throughput = static_cast<double>(turns) * work;
      const double latency = static_cast<double>(divide_up(turns, resident)) * (work + waiting);
      const double reduction =
          tiling.splits > 1 ? kPassLatency + tiling.splits * block.m * block.n * kCyclesPerPartialSum : 0;
      tiling.cycles =
          std::max(throughput, latency) + kUnhiddenShare * std::min(throughput, latency) + reduction;
      if (tiling.cycles >= cycles_to_beat()) continue;
      if (keeps_ == Keeps::Fastest) found_.clear();
      found_.push_back(tiling);
    }
  }

  Keeps keeps_;
  const Convolution& conv_;
  const ConvLayout& layout_;
  Arithmetic arithmetic_;
  const Gpu& gpu_;
  PhaseGrid grid_;
  int input_vectors_;
  bool has_prologue_;
  int prologue_registers_;
  std::vector<StageShape> windows_;
  std::vector<ConvTiling> found_;
};

}  // namespace

void set_tile(ConvTiling& tiling, const Convolution& conv, int columns) {
  const PhaseGrid grid(conv);
  tiling.tile_columns = columns;
  tiling.tile_rows = tiling.block.m / columns;
  tiling.tiles_across = divide_up(grid.columns, columns);
  tiling.tiles_down = divide_up(grid.rows, tiling.tile_rows);
}

int set_lanes(ConvTiling& tiling, int rows, int columns) {
  const int lanes = tiling.block.threads / tiling.stage.chunk_vectors;
  int fewest = kMaxLoads + 1;
  for (int across = divide_up(columns, lanes); across < fewest; ++across) {
    const int lane_columns = divide_up(columns, across);
    const int lane_rows = std::min(lanes / lane_columns, rows);
    if (const int loads = across * divide_up(rows, lane_rows); loads < fewest) {
      fewest = loads;
      tiling.lane_rows = lane_rows;
      tiling.lane_columns = lane_columns;
    }
  }
  return fewest;
}

std::vector<ConvTiling> gemm_tilings(const Convolution& conv, const ConvLayout& layout, Arithmetic arithmetic,
                                     const Gpu& gpu) {
  return TilingSearch(conv, layout, arithmetic, gpu, TilingSearch::Keeps::All).found();
}

ConvTiling choose_gemm_tiling(const Convolution& conv, const ConvLayout& layout, Arithmetic arithmetic,
                              const Gpu& gpu) {
  return TilingSearch(conv, layout, arithmetic, gpu, TilingSearch::Keeps::Fastest).found().front();
}

bool fits_depthwise(const Convolution& conv) {
  constexpr std::int64_t kMaxRunTaps = 40;
  const bool is_depthwise =
      conv.groups > 1 && conv.filter.extents().inputs == 1 && conv.filter_channels() == conv.groups;
  return is_depthwise && ConvLayout(conv, true, Arithmetic::Fp32).columns.taps <= kMaxRunTaps &&
         std::int64_t{kDepthwiseRun} * conv.columns.stride +
                 std::int64_t{conv.columns.taps} * conv.columns.dilation <=
             4 * kMaxRunTaps;
}

ConvTiling choose_depthwise_tiling(const Convolution& conv, const ConvLayout& layout) {
  constexpr int kMaxQuads = 16;
  constexpr int kMaxColumns = 16;
  const PhaseGrid grid(conv);
  const int quads = power_of_two(layout.section_columns / 4, kMaxQuads);
  ConvTiling tiling{{.threads = shader::kDefaultThreads,
                     .m = shader::kDefaultThreads / quads * kDepthwiseRun,
                     .n = 4 * quads}};
  const bool is_one_row = grid.rows == 1;
  set_tile(tiling, conv, is_one_row ? tiling.block.m : std::min(kMaxColumns, tiling.block.m / 4));
  tiling.band_pixels = tiling.block.m;
  tiling.result_pitch = odd_pitch(quads);
  tiling.tile_vectors = std::max(tiling.block.m * odd_pitch(quads), moment_vectors(conv, tiling.block));
  return tiling;
}

}  // namespace impasto::vulkan
