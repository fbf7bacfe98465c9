#include "backends/cpu/convolution/taps.h"

#include <fmt/core.h>

namespace impasto::cpu {
namespace {

std::vector<int> live_along(const Window& window, int origin, Index positions, Index extent, Border border) {
  std::vector<int> taps;
  for (int tap = 0; tap < window.taps; ++tap) {
    const Index first = origin + tap * window.dilation;
    const Index last = first + (positions - 1) * window.stride;
    if (border != Border::Constant || (last >= 0 && first < extent)) taps.push_back(tap);
  }
  return taps;
}

}  // namespace

std::vector<Tap> live_taps(const Convolution& conv, const Tiling& tiling, const Panel& panel) {
  const ConvolutionSource& source = conv.sources[0];
  const std::vector<int> columns =
      live_along(conv.columns, panel.column_origin, tiling.columns.positions, source.columns(), conv.border);
  std::vector<Tap> taps;
  for (const int row :
       live_along(conv.rows, panel.row_origin, tiling.rows.positions, source.rows(), conv.border)) {
    for (const int column : columns) taps.push_back({row, column});
  }
  return taps;
}

Packing live_tap_packing(const Convolution& conv, const Tiling& tiling, std::span<const Panel> panels,
                         WeightFormat format, int unit, int tap_depth) {
  Packing packing{fmt::format("taps of {}", tap_depth), format, unit};
  for (const Panel& panel : panels) {
    if (const std::vector<Tap> taps = live_taps(conv, tiling, panel); !taps.empty())
      packing.name +=
          fmt::format(" {},{}-{},{}", taps[0].row, taps[0].column, taps.back().row, taps.back().column);
    packing.name += ';';
  }
  packing.depth = [&, tap_depth](const Panel& panel) {
    return std::ssize(live_taps(conv, tiling, panel)) * tap_depth;
  };
  packing.arrange = [&, tap_depth](const Panel& panel, const float* all, float* weights) {
    const Filter::Extents& filter = conv.filter.extents();
    for (const auto [row, column] : live_taps(conv, tiling, panel)) {
      weights =
          std::copy_n(all + (Index{row} * filter.columns + column) * filter.inputs, filter.inputs, weights);
      weights = std::fill_n(weights, tap_depth - filter.inputs, 0.0F);
    }
  };
  return packing;
}

}  // namespace impasto::cpu
