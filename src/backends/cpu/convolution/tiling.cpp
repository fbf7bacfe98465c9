#include "backends/cpu/convolution/tiling.h"

#include <algorithm>

namespace impasto::cpu {
namespace {

bool has_one_origin(const PolyphaseAxis& window) {
  return std::ranges::min(window.origins) == std::ranges::max(window.origins);
}

Range tile_range(const TileAxis& axis, Index index, int length) {
  const Index first = index / axis.lattice * length * axis.lattice + index % axis.lattice;
  const Index left = divide_up(std::max<Index>(axis.positions - first, 0), axis.lattice);
  return {first, std::min<Index>(left, length), axis.lattice};
}

}  // namespace

Index even_piece(Index length, Index most, Index multiple) {
  const Index units = divide_up(length, multiple);
  return divide_up(units, divide_up(units, std::max<Index>(most / multiple, 1))) * multiple;
}

TileAxis::TileAxis(const PolyphaseAxis& window, Index outputs, int least_lattice)
    : positions(divide_up(outputs, window.phases())),
      taps(window.taps),
      stride(window.stride),
      dilation(window.taps > 1 ? window.dilation : 1),
      origin(std::ranges::min(window.origins)) {
  if (dilation >= least_lattice && has_one_origin(window)) std::swap(lattice, dilation);
  span = std::ranges::max(window.origins) - origin + (taps - 1) * dilation + 1;
}

Tiling::Tiling(const Convolution& conv, int least_lattice)
    : images(conv.output.shape[Batch]),
      rows(conv.rows, conv.result_rows(), least_lattice),
      columns(conv.columns, conv.result_columns(), least_lattice) {}

void Tiling::fit(TileWishes wishes) {
  const Index all_rows = rows.lattice_positions();
  for (;; wishes.pixels = wishes.pixels * 3 / 4) {
    const Index widest = std::max<Index>(std::min(wishes.widest, wishes.pixels / wishes.row_multiple),
                                         wishes.pixels / round_up(all_rows, wishes.row_multiple));
    width = static_cast<int>(even_piece(columns.lattice_positions(), widest, wishes.column_multiple));
    height = static_cast<int>(even_piece(all_rows, wishes.pixels / width, wishes.row_multiple));
    if (Index{patch_rows()} * patch_columns() <= wishes.patch_pixels || wishes.pixels <= kLineFloats) return;
    wishes.widest = std::max(wishes.widest * 7 / 8, kLineFloats);
  }
}

Tile Tiling::operator[](Index index) const {
  const Index per_row = across();
  const Index per_column = down();
  const Index row = index / per_row;
  return {index, row / per_column, tile_range(rows, row % per_column, height),
          tile_range(columns, index % per_row, width)};
}

std::vector<Panel> split_into_panels(const Convolution& conv, int unit, int most_units) {
  const int channels = conv.filter_channels();
  // The phases of a pixel shuffle read the same inputs, so narrow ones can share a vector.
  const bool joins_phases = conv.groups == 1 && (channels % unit != 0 || channels < most_units) &&
                            has_one_origin(conv.rows) && has_one_origin(conv.columns);
  const int set = joins_phases ? channels * conv.phases() : channels / conv.groups;
  const int units = divide_up(set, unit);
  const int count = divide_up(units, most_units);

  std::vector<Panel> panels;
  for (int first = 0; first < channels * conv.phases(); first += set) {
    const int phase = first / channels;
    for (int i = 0; i < count; ++i) {
      const int begin = divide_up(units * i, count) * unit;
      const int end = std::min(divide_up(units * (i + 1), count) * unit, set);
      panels.push_back({first + begin, end - begin, first % channels / set * conv.filter.extents().inputs,
                        conv.rows.origins[phase / conv.columns.phases()],
                        conv.columns.origins[phase % conv.columns.phases()]});
    }
  }
  return panels;
}

}  // namespace impasto::cpu
