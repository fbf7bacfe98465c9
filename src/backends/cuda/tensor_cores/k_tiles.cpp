#include "backends/cuda/tensor_cores/k_tiles.h"

#include <bit>
#include <numeric>

namespace impasto::cuda {
namespace {

struct TapRange {
  int first = 0;
  int last = 0;
};

/// Returns the taps that reach the image from some position of some block of weights. There is at least one.
TapRange useful_taps(const Convolution& conv, const WeightMatrix& matrix, ImageAxis along) {
  const bool is_row = along == Row;
  const WeightMatrix::FilterAxis& axis = is_row ? matrix.rows : matrix.columns;
  TapRange taps{0, axis.taps - 1};
  if (conv.border != Border::Constant) return taps;

  const std::int64_t extent = is_row ? conv.sources[0].rows() : conv.sources[0].columns();
  const std::int64_t travel = ((is_row ? phase_rows(conv) : phase_columns(conv)) - 1) * axis.stride;
  const auto origin = is_row ? &WeightMatrix::Block::row_origin : &WeightMatrix::Block::column_origin;
  const auto [lowest, highest] = std::ranges::minmax_element(matrix.blocks, {}, origin);
  while (taps.first < taps.last && (*highest).*origin + travel + std::int64_t{taps.first} * axis.dilation < 0)
    ++taps.first;
  while (taps.first < taps.last && (*lowest).*origin + std::int64_t{taps.last} * axis.dilation >= extent)
    --taps.last;
  return taps;
}

/// Taps that fall on one grid of input positions, which are a stride apart.
struct TapSegment {
  int first_tap = 0;
  int tap_step = 1;
  int taps = 1;
  int spacing = 1;  ///< The distance between the taps, in pixels of that grid.
};

std::vector<TapSegment> segments_of(const WeightMatrix::FilterAxis& axis, TapRange range, int span) {
  const int common = std::gcd(axis.stride, axis.dilation);
  const int tap_step = axis.stride / common;
  const int spacing = axis.dilation / common;
  const int max_taps = span / spacing + 1;
  std::vector<TapSegment> segments;
  for (int start = range.first; start <= range.last && start - range.first < tap_step; ++start) {
    const int taps = (range.last - start) / tap_step + 1;
    for (int done = 0; done < taps; done += max_taps) {
      const int count = std::min(max_taps, taps - done);
      segments.push_back({start + done * tap_step, tap_step, count, count > 1 ? spacing : 1});
    }
  }
  return segments;
}

/// Makes one K tile. The two half8 vectors of a k-step are two planes or, if there is only one plane, two
/// taps.
KTile make_k_tile(const WeightMatrix& matrix, int source, int first_plane, int planes, const TapSegment& rows,
                  const TapSegment& columns, int fragments) {
  const WeightMatrix::SourceRows& part = matrix.source_rows[source];
  const int step_taps = planes == 1 ? 2 : 1;
  const int column_steps = divide_up(columns.taps, step_taps);
  const int rows_per_plane = matrix.rows.taps * part.columns.taps;

  Halo halo{.source = source,
            .first_channel = first_plane * kHalf8Width,
            .row_origin = rows.first_tap * matrix.rows.dilation,
            .column_origin = columns.first_tap * part.columns.dilation,
            .rows = tile_height(fragments) + (rows.taps - 1) * rows.spacing,
            .columns = kTileWidth + (column_steps * step_taps - 1) * columns.spacing,
            .plane_shift = std::countr_zero(static_cast<unsigned>(planes))};

  halo.rows_at_once = kWarpgroupThreads / (halo.columns * planes);
  halo.bytes_at_once = halo.rows_at_once * halo.row_bytes();
  halo.column_reciprocal = divide_up(1 << 16, halo.columns);

  const KSteps steps{.channel_steps = divide_up(planes, 2),
                     .columns = column_steps,
                     .rows = rows.taps,
                     .row_spacing = rows.spacing,
                     .row_bytes = halo.row_bytes(),
                     .column_bytes = step_taps * columns.spacing * planes * kHalf8Bytes,
                     .half_bytes = (planes == 1 ? columns.spacing : 1) * kHalf8Bytes};
  const WeightRows weight_rows{.first = part.first_half8 + first_plane * rows_per_plane +
                                        rows.first_tap * part.columns.taps + columns.first_tap,
                               .per_channel_step = 2 * rows_per_plane,
                               .per_column = step_taps * columns.tap_step,
                               .per_row = rows.tap_step * part.columns.taps,
                               .per_half = planes == 1 ? columns.tap_step : rows_per_plane,
                               .whole_columns = columns.taps / step_taps};
  return {halo, steps, weight_rows};
}

}  // namespace

std::vector<KTile> make_k_tiles(const Convolution& conv, const WeightMatrix& matrix,
                                const KTileLimits& limits) {
  const std::vector<TapSegment> row_segments =
      segments_of(matrix.rows, useful_taps(conv, matrix, Row), limits.span);
  const TapRange column_taps = useful_taps(conv, matrix, Column);

  std::vector<KTile> k_tiles;
  int steps = 0;
  for (int source = 0; source < std::ssize(matrix.source_rows); ++source) {
    const WeightMatrix::SourceRows& part = matrix.source_rows[source];
    const TapRange taps =
        part.pairs_taps ? TapRange{column_taps.first / 2, column_taps.last / 2} : column_taps;
    const std::vector<TapSegment> column_segments = segments_of(part.columns, taps, limits.span);
    const TapSegment& widest = column_segments.front();
    const int max_planes =
        std::min(limits.planes, kWarpgroupThreads / (kTileWidth + (widest.taps - 1) * widest.spacing));
    for (int first_plane = 0; first_plane < part.planes;) {
      const auto planes = static_cast<int>(
          std::bit_floor(static_cast<unsigned>(std::min(max_planes, part.planes - first_plane))));
      for (const TapSegment& rows : row_segments) {
        for (const TapSegment& columns : column_segments) {
          KTile& k_tile = k_tiles.emplace_back(
              make_k_tile(matrix, source, first_plane, planes, rows, columns, limits.fragments));
          k_tile.steps.before = steps;
          steps += k_tile.steps.count();
        }
      }
      first_plane += planes;
    }
  }
  return k_tiles;
}

}  // namespace impasto::cuda
