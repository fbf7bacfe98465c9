#include "backends/cpu/convolution/taps.h"

#include <fmt/format.h>

#include <map>

namespace impasto::cpu {
namespace {

std::vector<int> live_along(const PolyphaseAxis& window, int origin, Index positions, Index extent,
                            Border border) {
  std::vector<int> taps;
  for (int tap = 0; tap < window.taps; ++tap) {
    const Index first = origin + tap * window.dilation;
    const Index last = first + (positions - 1) * window.stride;
    if (border != Border::Constant || (last >= 0 && first < extent)) taps.push_back(tap);
  }
  return taps;
}

}  // namespace

std::vector<ConvTap> live_taps(const Convolution& conv, const Tiling& tiling, const Panel& panel) {
  const ConvolutionSource& source = conv.sources[0];
  const std::vector<int> columns =
      live_along(conv.columns, panel.column_origin, tiling.columns.positions, source.columns(), conv.border);
  std::vector<ConvTap> taps;
  for (const int row :
       live_along(conv.rows, panel.row_origin, tiling.rows.positions, source.rows(), conv.border)) {
    for (const int column : columns) taps.push_back({row, column});
  }
  return taps;
}

Packing live_tap_packing(const Convolution& conv, const Tiling& tiling, std::span<const Panel> panels,
                         WeightFormat format, int unit, int k_per_tap) {
  Packing packing{fmt::format("taps of {}", k_per_tap), format, unit};
  std::map<std::pair<int, int>, std::vector<ConvTap>> by_origin;
  for (const Panel& panel : panels) {
    const std::vector<ConvTap>& taps = by_origin[{panel.row_origin, panel.column_origin}] =
        live_taps(conv, tiling, panel);
    if (!taps.empty())
      packing.name +=
          fmt::format(" {},{}-{},{}", taps[0].row, taps[0].column, taps.back().row, taps.back().column);
    packing.name += ';';
  }
  packing.k_size = [=](const Panel& panel) {
    return std::ssize(by_origin.at({panel.row_origin, panel.column_origin})) * k_per_tap;
  };
  packing.arrange = [=, filter = conv.filter.extents()](const Panel& panel, const float* all,
                                                        float* weights) {
    for (const auto [row, column] : by_origin.at({panel.row_origin, panel.column_origin})) {
      weights =
          std::copy_n(all + (Index{row} * filter.columns + column) * filter.inputs, filter.inputs, weights);
      weights = std::fill_n(weights, k_per_tap - filter.inputs, 0.0F);
    }
  };
  return packing;
}

}  // namespace impasto::cpu
