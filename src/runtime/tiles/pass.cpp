#include "runtime/tiles/pass.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "runtime/tiles/global_reduction.h"

namespace impasto::tiles {
namespace {

/// An axis is worth splitting only if a slice along it needs less than this fraction of an output's work.
constexpr double kMaxSliceWork = 0.95;

double work_for(const Partition& partition, const PassOutput& output, Box box) {
  const OutputRegion region{&output, std::move(box)};
  return build_tile(partition, {&region, 1}).work;
}

/// Returns up to two axes to split. A program does not mark its spatial axes, so these are the axes along
/// which a single slice needs the least work.
std::vector<int> axes_to_split(const Partition& partition, const PassOutput& output, double whole_work) {
  std::vector<std::pair<double, int>> trials;
  for (int axis = 0; axis < std::ssize(output.domain); ++axis) {
    const std::int64_t extent = output.domain[axis];
    if (extent <= StorageLayout::kShortAxis) continue;
    if (output.is_global_reduction && !reduces(partition.program().steps[output.step].primitive, axis))
      continue;
    Box slice = whole(output.domain);
    slice[axis] = {extent / 2, extent / 2 + 1};
    const double work = work_for(partition, output, slice);
    if (work < kMaxSliceWork * whole_work) trials.emplace_back(work, axis);
  }
  std::ranges::sort(trials);
  std::vector<int> axes;
  for (std::size_t i = 0; i < std::min<std::size_t>(trials.size(), 2); ++i) axes.push_back(trials[i].second);
  std::ranges::sort(axes);
  return axes;
}

/// Rounds a tile size up so that every tile starts at the same phase of the network's strides, which lets
/// tiles share plans.
std::int64_t round_tile_size(std::int64_t size) {
  return round_up(size, std::clamp<std::int64_t>(std::bit_floor<std::uint64_t>(size) / 8, 1, 64));
}

/// Returns the part of an axis from the fraction `begin / of` to `end / of`.
Range fraction(std::int64_t extent, std::int64_t begin, std::int64_t end, std::int64_t of) {
  const auto place = [&](std::int64_t at) {
    return std::llround(static_cast<double>(std::min(at, of)) / static_cast<double>(of) *
                        static_cast<double>(extent));
  };
  return {place(begin), place(end)};
}

}  // namespace

Pass::Pass(const Partition& partition, const std::vector<PassOutput>& outputs) : partition_(partition) {
  double max_work = 0;
  for (const PassOutput& output : outputs) {
    if (output.is_byproduct) continue;
    const double work = work_for(partition, output, whole(output.domain));
    const std::vector<int>& axes =
        outputs_.emplace_back(TiledOutput{&output, axes_to_split(partition, output, work)}).axes;
    if (axes.empty() || work <= max_work) continue;
    max_work = work;
    extents_ = {output.domain[axes[0]], axes.size() > 1 ? output.domain[axes[1]] : 1};
  }
  std::vector<TiledOutput> byproducts;
  for (const PassOutput& output : outputs) {
    if (output.is_byproduct) byproducts.push_back({&output, axes_for_byproduct(output)});
  }
  outputs_.insert(outputs_.end(), byproducts.begin(), byproducts.end());
}

/// For each direction of the grid, finds the axis along which splitting `output` adds the least work to a
/// tile of the pass's other outputs.
std::vector<int> Pass::axes_for_byproduct(const PassOutput& output) const {
  constexpr std::int64_t kParts = 4;
  const double min_saving = (1 - kMaxSliceWork) * work_for(partition_, output, whole(output.domain));
  std::vector<int> axes;
  for (const TileGrid& trial : {make_grid(kParts, 1), make_grid(1, kParts)}) {
    const int direction = int{trial.tiles_along(1) > 1};
    std::vector<OutputRegion> combined = regions(trial, 0);
    combined.push_back({&output, whole(output.domain)});
    double min_work = build_tile(partition_, combined).work - min_saving;
    std::optional<int> best;
    for (int axis = 0; axis < std::ssize(output.domain) && trial.count() > 1; ++axis) {
      if (output.domain[axis] <= StorageLayout::kShortAxis || std::ranges::count(axes, axis) > 0) continue;
      Box& box = combined.back().box = whole(output.domain);
      box[axis] = fraction(output.domain[axis], 0, trial.tile_size[direction], trial.extents[direction]);
      if (const double work = build_tile(partition_, combined).work; work < min_work) {
        min_work = work;
        best = axis;
      }
    }
    if (best) axes.push_back(*best);
  }
  return axes;
}

TileGrid Pass::squares(std::int64_t count) const {
  const double aspect = static_cast<double>(extents_[0]) / static_cast<double>(extents_[1]);
  const std::int64_t rows =
      std::clamp<std::int64_t>(std::llround(std::sqrt(static_cast<double>(count) * aspect)), 1, count);
  return make_grid(rows, divide_up(count, rows));
}

TileGrid Pass::make_grid(std::int64_t rows, std::int64_t columns) const {
  return {extents_,
          {round_tile_size(divide_up(extents_[0], rows)), round_tile_size(divide_up(extents_[1], columns))}};
}

Tile Pass::tile(const TileGrid& grid, std::int64_t index) const {
  return build_tile(partition_, regions(grid, index));
}

std::vector<OutputRegion> Pass::regions(const TileGrid& grid, std::int64_t index) const {
  const std::array place{index / grid.tiles_along(1), index % grid.tiles_along(1)};
  std::vector<OutputRegion> regions;
  for (const auto& [output, axes] : outputs_) {
    Box box = whole(output->domain);
    if (axes.size() == 1 && grid.tiles_along(1) > 1) {
      box[axes[0]] = fraction(output->domain[axes[0]], index, index + 1, grid.count());
    } else {
      for (std::size_t i = 0; i < axes.size(); ++i) {
        const std::int64_t size = grid.tile_size[i];
        box[axes[i]] =
            fraction(output->domain[axes[i]], place[i] * size, (place[i] + 1) * size, grid.extents[i]);
      }
    }
    if (axes.empty() ? index == grid.middle() : volume(box) > 0) regions.push_back({output, std::move(box)});
  }
  return regions;
}

}  // namespace impasto::tiles
