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

Index balanced_block_size(Index length, Index max_length, Index multiple) {
  const Index units = divide_up(length, multiple);
  return divide_up(units, divide_up(units, std::max<Index>(max_length / multiple, 1))) * multiple;
}

TileAxis::TileAxis(const PolyphaseAxis& window, Index outputs, int min_lattice)
    : positions(divide_up(outputs, window.phases())),
      taps(window.taps),
      stride(window.stride),
      dilation(window.taps > 1 ? window.dilation : 1),
      origin(std::ranges::min(window.origins)) {
  if (dilation >= min_lattice && has_one_origin(window)) std::swap(lattice, dilation);
  span = std::ranges::max(window.origins) - origin + (taps - 1) * dilation + 1;
}

Tiling::Tiling(const Convolution& conv, int min_lattice)
    : images(conv.output.shape[Batch]),
      rows(conv.rows, conv.result_rows(), min_lattice),
      columns(conv.columns, conv.result_columns(), min_lattice) {}

void Tiling::fit(TileHints hints) {
  const Index all_rows = rows.lattice_positions();
  for (;; hints.pixels = hints.pixels * 3 / 4) {
    const Index width_limit = std::max<Index>(std::min(hints.max_width, hints.pixels / hints.row_multiple),
                                              hints.pixels / round_up(all_rows, hints.row_multiple));
    width = static_cast<int>(
        balanced_block_size(columns.lattice_positions(), width_limit, hints.column_multiple));
    height = static_cast<int>(balanced_block_size(all_rows, hints.pixels / width, hints.row_multiple));
    if (Index{patch_rows()} * patch_columns() <= hints.patch_pixels || hints.pixels <= kLineFloats) return;
    hints.max_width = std::max(hints.max_width * 7 / 8, kLineFloats);
  }
}

Tile Tiling::operator[](Index index) const {
  const Index per_row = across();
  const Index per_column = down();
  const Index row = index / per_row;
  return {index, row / per_column, tile_range(rows, row % per_column, height),
          tile_range(columns, index % per_row, width)};
}

std::vector<Panel> split_into_panels(const Convolution& conv, int unit, int max_units) {
  const int channels = conv.filter_channels();
  // The phases of a pixel shuffle read the same inputs, so narrow phases can share a vector.
  const bool joins_phases = conv.groups == 1 && (channels % unit != 0 || channels < max_units) &&
                            has_one_origin(conv.rows) && has_one_origin(conv.columns);
  const int set = joins_phases ? channels * conv.phases() : channels / conv.groups;
  const int units = divide_up(set, unit);
  const int count = divide_up(units, max_units);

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
