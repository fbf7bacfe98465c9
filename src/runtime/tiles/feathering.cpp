#include "runtime/tiles/feathering.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace impasto::tiles {
namespace {

/// Returns a tile's opacity over the earlier tiles at a pixel of the blended image. It rises as a smoothstep
/// across the middle half of the overlap, so the quarter at each tile's edge, where padding artefacts are
/// worst, has no weight.
double fade_in(Range overlap, std::int64_t pixel) {
  if (pixel >= overlap.end) return 1;
  const double place =
      (static_cast<double>(pixel - overlap.begin) + 0.5) / static_cast<double>(overlap.size());
  const double rise = std::clamp(2 * place - 0.5, 0.0, 1.0);
  return rise * rise * (3 - 2 * rise);
}

}  // namespace

FeatheredAxis::FeatheredAxis(const BlendedTiling& tiling, std::int64_t extent, std::int64_t tile,
                             std::int64_t result) {
  const std::int64_t unit = tiling.alignment;
  const std::int64_t covered = tile - 2 * tiling.margin;
  if (unit < 1 || covered < 1 || extent < tile || (extent - tile) % unit != 0)
    fail("tiles of {} pixels that start at multiples of {} cannot cover {} pixels", tile, unit, extent);
  // `travel` and `longest_step` are in units of the alignment.
  const std::int64_t travel = (extent - tile) / unit;
  const std::int64_t longest_step = (covered - std::max<std::int64_t>(tiling.overlap, 0)) / unit;
  if (travel > 0 && longest_step < 1)
    fail("tiles of {} pixels are too small to overlap by {}", tile, tiling.overlap);
  if (travel > 0 && unit * result % covered != 0)
    fail("tiles that turn {} pixels into {} cannot start at multiples of {}", covered, result, unit);

  const std::int64_t steps = travel > 0 ? divide_up(travel, longest_step) : 0;
  for (std::int64_t step = 0; step <= steps; ++step) {
    const std::int64_t origin = step > 0 ? travel * step / steps * unit : 0;
    const std::int64_t scaled = origin * result / covered;
    inputs_.push_back({origin, origin + tile});
    outputs_.push_back({scaled, scaled + result});
  }
}

Tensor FeatheredAxis::weights() const {
  const std::int64_t length = outputs_[0].size();
  Tensor table(DataType::Float32, {count(), 2, length});
  // Each tile is composited over the earlier ones, so the weights are assigned from the last tile backwards.
  std::vector<double> unclaimed(output_extent(), 1);
  for (std::int64_t tile = count() - 1; tile >= 0; --tile) {
    const std::span<float> entry = table.values<float>().subspan(tile * 2 * length, 2 * length);
    const Range overlap{outputs_[tile].begin, tile > 0 ? outputs_[tile - 1].end : 0};
    for (std::int64_t i = 0; i < length; ++i) {
      double& rest = unclaimed[overlap.begin + i];
      const double weight = rest * fade_in(overlap, overlap.begin + i);
      rest -= weight;
      entry[i] = static_cast<float>(weight);
      entry[length + i] = static_cast<float>(rest);
    }
  }
  return table;
}

FeatheringInputs append_feathering(Program& tile) {
  const View result = tile.outputs[0];
  const Shape plane{1, 1, result.shape[2], result.shape[3]};
  const View blend = tile.allocate(DataType::Float32, result.shape);
  const View rows = tile.allocate(DataType::Float32, {2, 1, plane[2], 1});
  const View columns = tile.allocate(DataType::Float32, {2, 1, 1, plane[3]});
  const std::size_t first = tile.inputs.size() - int{tile.counts_runs};
  tile.inputs.insert(tile.inputs.end() - int{tile.counts_runs}, {blend, rows, columns});

  // Each expression is short enough for the two registers of a `Bytecode`.
  const auto step = [&](const Shape& shape, std::vector<View> inputs, const auto& write) {
    View output = tile.allocate(DataType::Float32, shape);
    Elementwise map{.inputs = std::move(inputs), .output = output};
    for (View& input : map.inputs) input = broadcast(input, shape);
    write(map.expr, ExprArg::input);
    tile.steps.push_back({std::move(map), "feathering"});
    return output;
  };
  const auto own = [](const View& table) { return sliced(table, 0, 0, 1); };
  const auto before = [](const View& table) { return sliced(table, 0, 1, 1); };
  // The accumulated weight is that of the rows of tiles above, plus that of the tiles to the left in this
  // row.
  const View so_far = step(plane, {own(rows), before(columns), before(rows)},
                           [](Expr& f, auto in) { f.add(Op::Add, f.add(Op::Mul, in(0), in(1)), in(2)); });
  const View alpha = step(plane, {own(rows), own(columns), so_far}, [](Expr& f, auto in) {
    const ExprArg weight = f.add(Op::Mul, in(0), in(1));
    f.add(Op::Div, weight, f.add(Op::Add, weight, in(2)));
  });
  tile.outputs[0] = step(result.shape, {result, blend, alpha, so_far}, [](Expr& f, auto in) {
    const ExprArg mixed = f.add(Op::Add, f.add(Op::Mul, f.add(Op::Sub, in(0), in(1)), in(2)), in(1));
    f.add(Op::Select, in(3), mixed, in(0));
  });
  return {first, first + 1, first + 2};
}

}  // namespace impasto::tiles
