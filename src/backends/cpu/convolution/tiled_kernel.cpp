#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

std::vector<Slice> slice_for_threads(Index panels, Index tiles, int threads) {
  // Threads finish together if their tasks are many, or if each has as many.
  constexpr Index kManyTasks = 6;
  Index count = 1;
  const auto is_balanced = [&] {
    return tiles * count >= kManyTasks * threads || (tiles * count % threads == 0 && panels % count == 0);
  };
  while (count < panels && !is_balanced()) ++count;
  std::vector<Slice> slices;
  slices.reserve(count);
  for (Index i = 0; i < count; ++i) {
    slices.push_back({static_cast<int>(panels * i / count), static_cast<int>(panels * (i + 1) / count)});
  }
  return slices;
}

}  // namespace

TiledKernel::TiledKernel(const Convolution& conv, const Setup& setup, std::string name, const Tiling& tiling,
                         std::vector<Panel> panels, std::vector<Slice> slices)
    : CpuKernel(setup, std::move(name)),
      tiling_(tiling),
      panels_(std::move(panels)),
      slices_(slices.empty() ? slice_for_threads(std::ssize(panels_), tiling.count(), pool().size())
                             : std::move(slices)),
      keeps_weights_(static_cast<double>(conv.filter.extents().count()) >
                     tiling.positions() * conv.input_channels()),
      reader_(simd(), conv.sources, conv.border),
      finisher_(simd(), conv, tiling.per_image()) {
  if (finisher_.statistics()) reserve_shared(finisher_.statistics()->floats());
}

void TiledKernel::run(const Dispatch& dispatch) const {
  const Frame frame{dispatch, shared(dispatch)};
  const auto [begin, end] = dispatch.range;
  const Index tiles = tiling_.count();
  const Index slices = std::ssize(slices_);
  for_each(dispatch, end - begin, [&](Index offset, float* workspace) {
    const Index item = dispatch.range.begin + offset;
    const Tile tile = tiling_[keeps_weights_ ? item % tiles : item / slices];
    const Slice slice = slices_[keeps_weights_ ? item / tiles : item % slices];
    if (tile.height() > 0 && tile.width() > 0) return run_task(frame, tile, slice, workspace);
    // Statistics expect moments from every tile.
    for (int i = slice.begin; i < slice.end; ++i)
      finisher_.finish(frame, whole(tile, panels_[i]), Box::of(workspace, {}));
  });
  if (finisher_.statistics() && begin < end && end == work_items()) {
    finisher_.statistics()->write_factors(dispatch, pool(), frame.moments);
  }
}

double weight_traffic_cost(const Machine& machine, double bytes, Index tiles) {
  // In vectors for each multiply-add, less what prefetching hides.
  constexpr double kMemoryRate = 1.0 / 8;
  constexpr double kCacheRate = 1.0 / 2;
  const double vectors = bytes / (4.0 * machine.simd.lanes);
  const bool stays = bytes < 0.75 * static_cast<double>(machine.cache_bytes);
  return vectors / kMemoryRate + (stays ? 0 : static_cast<double>(tiles - 1) * vectors / kCacheRate);
}

}  // namespace impasto::cpu
