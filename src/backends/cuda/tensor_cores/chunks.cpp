#include "backends/cuda/tensor_cores/chunks.h"

#include <bit>
#include <numeric>

namespace impasto::cuda {
namespace {

struct TapRange {
  int first = 0;
  int last = 0;
};

/// The taps that reach the image from some position of some block. There is at least one.
TapRange useful_taps(const Convolution& conv, const WeightMatrix& matrix, ImageAxis along) {
  const bool is_row = along == Row;
  const WeightMatrix::Axis& axis = is_row ? matrix.rows : matrix.columns;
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
struct Segment {
  int first_tap = 0;
  int tap_step = 1;
  int taps = 1;
  int spacing = 1;  ///< In slots of that grid.
};

std::vector<Segment> segments_of(const WeightMatrix::Axis& axis, TapRange range, int span) {
  const int common = std::gcd(axis.stride, axis.dilation);
  const int tap_step = axis.stride / common;
  const int spacing = axis.dilation / common;
  const int most_taps = span / spacing + 1;
  std::vector<Segment> segments;
  for (int start = range.first; start <= range.last && start - range.first < tap_step; ++start) {
    const int taps = (range.last - start) / tap_step + 1;
    for (int done = 0; done < taps; done += most_taps) {
      const int count = std::min(most_taps, taps - done);
      segments.push_back({start + done * tap_step, tap_step, count, count > 1 ? spacing : 1});
    }
  }
  return segments;
}

/// The two octets of a step are two planes or, where the source has only one, two taps.
Chunk make_chunk(const WeightMatrix& matrix, int source, int first_plane, int planes, const Segment& rows,
                 const Segment& columns, int fragments) {
  const WeightMatrix::Part& part = matrix.parts[source];
  const int step_taps = planes == 1 ? 2 : 1;
  const int column_steps = divide_up(columns.taps, step_taps);
  const int plane_octets = matrix.rows.taps * part.columns.taps;

  Halo halo{.source = source,
            .first_channel = first_plane * kOctet,
            .row_origin = rows.first_tap * matrix.rows.dilation,
            .column_origin = columns.first_tap * part.columns.dilation,
            .rows = tile_height(fragments) + (rows.taps - 1) * rows.spacing,
            .columns = kTileWidth + (column_steps * step_taps - 1) * columns.spacing,
            .plane_shift = std::countr_zero(static_cast<unsigned>(planes))};

  halo.rows_at_once = kTeamThreads / (halo.columns * planes);
  halo.bytes_at_once = halo.rows_at_once * halo.row_bytes();
  halo.column_reciprocal = divide_up(1 << 16, halo.columns);

  const Steps steps{.depths = divide_up(planes, 2),
                    .columns = column_steps,
                    .rows = rows.taps,
                    .row_spacing = rows.spacing,
                    .row_bytes = halo.row_bytes(),
                    .column_bytes = step_taps * columns.spacing * planes * kOctetBytes,
                    .half_bytes = (planes == 1 ? columns.spacing : 1) * kOctetBytes};
  const Octets octets{.first = part.first_octet + first_plane * plane_octets +
                               rows.first_tap * part.columns.taps + columns.first_tap,
                      .per_depth = 2 * plane_octets,
                      .per_column = step_taps * columns.tap_step,
                      .per_row = rows.tap_step * part.columns.taps,
                      .per_half = planes == 1 ? columns.tap_step : plane_octets,
                      .whole_columns = columns.taps / step_taps};
  return {halo, steps, octets};
}

}  // namespace

std::vector<Chunk> cut_into_chunks(const Convolution& conv, const WeightMatrix& matrix,
                                   const ChunkLimits& limits) {
  const std::vector<Segment> row_segments =
      segments_of(matrix.rows, useful_taps(conv, matrix, Row), limits.span);
  const TapRange column_taps = useful_taps(conv, matrix, Column);

  std::vector<Chunk> chunks;
  int steps = 0;
  for (int source = 0; source < std::ssize(matrix.parts); ++source) {
    const WeightMatrix::Part& part = matrix.parts[source];
    const TapRange taps =
        part.pairs_taps ? TapRange{column_taps.first / 2, column_taps.last / 2} : column_taps;
    const std::vector<Segment> column_segments = segments_of(part.columns, taps, limits.span);
    const Segment& widest = column_segments.front();
    const int most_planes =
        std::min(limits.planes, kTeamThreads / (kTileWidth + (widest.taps - 1) * widest.spacing));
    for (int first_plane = 0; first_plane < part.planes;) {
      const auto planes = static_cast<int>(
          std::bit_floor(static_cast<unsigned>(std::min(most_planes, part.planes - first_plane))));
      for (const Segment& rows : row_segments) {
        for (const Segment& columns : column_segments) {
          Chunk& chunk = chunks.emplace_back(
              make_chunk(matrix, source, first_plane, planes, rows, columns, limits.fragments));
          chunk.steps.before = steps;
          steps += chunk.steps.count();
        }
      }
      first_plane += planes;
    }
  }
  return chunks;
}

}  // namespace impasto::cuda
