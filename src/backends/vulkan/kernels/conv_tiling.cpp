#include "backends/vulkan/kernels/conv_tiling.h"

#include <cmath>

#include "base/fail.h"

namespace impasto::vulkan {
namespace {

// The costs are in the cycles of one compute unit. They come from the published figures of current GPUs, and
// not from measurements.
constexpr double kCyclesPerLoadedVector = 0.4;
constexpr double kCyclesPerResult = 0.06;
constexpr double kStageLatency = 900;  // A stage waits for memory and for two barriers.
constexpr double kPrefetchedLatency = 200;
constexpr double kWorkgroupLatency = 2000;
constexpr double kPassLatency = 5000;
constexpr int kUnitRegisters = 65536;
constexpr int kUnitSharedVectors = 6400;
constexpr int kUnitThreads = 1024;
/// A stage is prefetched only within this many registers, at which three workgroups of 128 still share a
/// unit.
constexpr int kPrefetchRegisters = 168;
constexpr int kMaxLoads = 18;
constexpr int kBandVectors = 1200;

/// The size of the result in the pixels of one phase.
struct PhaseGrid {
  explicit PhaseGrid(const Convolution& conv)
      : rows(divide_up(conv.result_rows(), conv.rows.phases())),
        columns(divide_up(conv.result_columns(), conv.columns.phases())) {}

  std::int64_t rows;
  std::int64_t columns;
};

void set_tile(ConvTiling& tiling, const PhaseGrid& grid, int columns) {
  tiling.tile_columns = columns;
  tiling.tile_rows = tiling.block.m / columns;
  tiling.tiles_across = divide_up(grid.columns, columns);
  tiling.tiles_down = divide_up(grid.rows, tiling.tile_rows);
}

std::int64_t patch_extent(const TapAxis& axis, int tile, int window) {
  return window == 1 ? tile
                     : std::int64_t{tile - 1} * axis.stride + std::int64_t{window - 1} * axis.dilation + 1;
}

int moment_vectors(const Convolution& conv, const BlockShape& block) {
  return conv.norm ? 3 * block.threads : 0;
}

/// Returns the windows of taps that are worth trying: one tap, a row, several rows, and all.
std::vector<StageShape> windows_of(const ConvLayout& layout) {
  constexpr int kMaxWindowTaps = 49;
  std::vector<StageShape> windows{{}};
  for (int rows = 1; rows <= layout.rows.taps && rows * layout.columns.taps <= kMaxWindowTaps; ++rows) {
    if (layout.rows.taps % rows == 0 && rows * layout.columns.taps > 1)
      windows.push_back({rows, layout.columns.taps});
  }
  return windows;
}

class TilingSearch {
 public:
  TilingSearch(const Convolution& conv, const ConvLayout& layout, Arithmetic arithmetic, const Gpu& gpu)
      : conv_(conv),
        layout_(layout),
        gpu_(gpu),
        grid_(conv),
        input_vectors_(ConvLayout::source_vectors(conv, arithmetic).back()),
        windows_(windows_of(layout)) {}

  void try_block(const BlockShape& block) {
    if ((conv_.gate && block.n % 8 != 0) || block.n / 4 > block.threads) return;
    ConvTiling tiling{block};
    for (int columns = conv_.max_pool ? 2 : 1; columns <= block.m / (conv_.max_pool ? 2 : 1); columns *= 2) {
      // Tiles are about square, unless the image is thin.
      const bool is_narrow = columns < 8 && columns < grid_.columns && 2 * columns < block.m;
      const bool is_wide = columns > 32 && block.m / columns < grid_.rows;
      if (is_narrow || is_wide) continue;
      set_tile(tiling, grid_, columns);
      for (const StageShape& window : windows_) {
        // The rows of a matrix must be evenly spaced in the patch.
        if (window.vectors() > 1 && columns < block.fragment_rows) continue;
        for (int chunk = block.step_vectors;
             chunk <= 8 && (chunk == block.step_vectors || chunk / 2 < input_vectors_); chunk *= 2) {
          tiling.stage = {window.window_rows, window.window_columns, chunk};
          consider(tiling);
        }
      }
    }
  }

  std::vector<ConvTiling> found() && { return std::move(found_); }

 private:
  /// Completes a tiling, and keeps it with each useful number of splits if it fits.
  void consider(ConvTiling tiling) {
    const BlockShape& block = tiling.block;
    const StageShape& stage = tiling.stage;
    const std::int64_t patch = patch_extent(layout_.rows, tiling.tile_rows, stage.window_rows) *
                               patch_extent(layout_.columns, tiling.tile_columns, stage.window_columns);
    const std::int64_t operand_vectors =
        patch * odd_pitch(stage.chunk_vectors) + block.n * odd_pitch(stage.vectors());
    if (operand_vectors > gpu_.shared_vectors()) return;
    const int loads = divide_up(narrow(patch) * stage.chunk_vectors, block.threads) +
                      divide_up(block.n * stage.vectors(), block.threads);
    const int fixed_registers = block.accumulator_registers + kAddressRegisters;
    tiling.prefetches = fixed_registers + block.operand_registers + 4 * loads <=
                        std::min(kPrefetchRegisters, gpu_.max_registers);
    const int registers =
        fixed_registers + (tiling.prefetches ? block.operand_registers + 4 * loads
                                             : std::max(block.operand_registers, 4 * loads));
    if (loads > kMaxLoads || registers > gpu_.max_registers) return;

    const int result_pitch = odd_pitch(block.n / 4);
    const int min_band = std::max(block.fragment_rows, conv_.max_pool ? 2 * tiling.tile_columns : 1);
    tiling.band_pixels = std::clamp(static_cast<int>(std::bit_floor(static_cast<unsigned>(
                                        std::max(narrow(operand_vectors), kBandVectors) / result_pitch))),
                                    min_band, block.m);
    tiling.tile_vectors =
        std::max({narrow(operand_vectors), tiling.band_pixels * result_pitch, moment_vectors(conv_, block)});
    if (tiling.tile_vectors > gpu_.shared_vectors()) return;

    const int resident =
        std::max(1, std::min({kUnitRegisters / (registers * block.threads),
                              kUnitSharedVectors / tiling.tile_vectors, kUnitThreads / block.threads}));
    const std::int64_t tiles =
        conv_.output.shape[Batch] * tiling.tiles_down * tiling.tiles_across * tiling.n_tiles(layout_);
    const int stages = stage.count(layout_, input_vectors_);
    const double busy =
        stage.vectors() * block.vector_cycles + loads * block.threads * kCyclesPerLoadedVector;
    const double epilogue = block.m * block.n * kCyclesPerResult;
    for (tiling.splits = 1;
         tiling.splits == 1 || (tiling.splits <= stages && tiles * tiling.splits <= 4 * gpu_.compute_units);
         tiling.splits = std::max(4, 2 * tiling.splits)) {
      // A unit is bound by its throughput, or by the latency that its resident workgroups cannot hide.
      const int own_stages = divide_up(stages, tiling.splits);
      const double work = own_stages * busy + epilogue;
      const double waiting =
          own_stages * (tiling.prefetches ? kPrefetchedLatency : kStageLatency) + kWorkgroupLatency;
      const std::int64_t turns = divide_up(tiles * tiling.splits, gpu_.compute_units);
      const double throughput = static_cast<double>(turns) * work;
      const double latency = static_cast<double>(divide_up(turns, resident)) * (work + waiting);
      const double reduction =
          tiling.splits > 1 ? kPassLatency + tiling.splits * block.m * block.n * 0.25 : 0;
      ConvTiling& kept = found_.emplace_back(tiling);
      kept.prefetches = tiling.prefetches && own_stages > 1;
      kept.cycles = std::max(throughput, latency) + 0.25 * std::min(throughput, latency) + reduction;
    }
  }

  const Convolution& conv_;
  const ConvLayout& layout_;
  const Gpu& gpu_;
  PhaseGrid grid_;
  int input_vectors_;
  std::vector<StageShape> windows_;
  std::vector<ConvTiling> found_;
};

}  // namespace

std::vector<ConvTiling> gemm_tilings(const Convolution& conv, const ConvLayout& layout, Arithmetic arithmetic,
                                     const Gpu& gpu) {
  TilingSearch search(conv, layout, arithmetic, gpu);
  for (const BlockShape& block : block_shapes(gpu, arithmetic)) {
    if (block.n <= 2 * std::max(layout.section_columns, 8)) search.try_block(block);
  }
  std::vector<ConvTiling> tilings = std::move(search).found();
  if (tilings.empty()) fail("the GPU has too little shared memory for a convolution");
  return tilings;
}

bool fits_depthwise(const Convolution& conv) {
  constexpr std::int64_t kMaxRunTaps = 40;
  const bool is_depthwise =
      conv.groups > 1 && conv.filter.extents().inputs == 1 && conv.filter_channels() == conv.groups;
  return is_depthwise && ConvLayout(conv, true).columns.taps <= kMaxRunTaps &&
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
  set_tile(tiling, grid, is_one_row ? tiling.block.m : std::min(kMaxColumns, tiling.block.m / 4));
  tiling.band_pixels = tiling.block.m;
  tiling.tile_vectors = std::max(tiling.block.m * odd_pitch(quads), moment_vectors(conv, tiling.block));
  return tiling;
}

}  // namespace impasto::vulkan
