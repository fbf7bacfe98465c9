#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

std::vector<PanelSlice> slice_for_threads(Index panels, Index tiles, int threads) {
  Index count = 1;
  const auto is_balanced = [&] {
    return tiles * count >= kManyTasks * threads || (tiles * count % threads == 0 && panels % count == 0);
  };
  while (count < panels && !is_balanced()) ++count;
  std::vector<PanelSlice> slices;
  slices.reserve(count);
  for (Index i = 0; i < count; ++i) {
    slices.push_back({static_cast<int>(panels * i / count), static_cast<int>(panels * (i + 1) / count)});
  }
  return slices;
}

}  // namespace

TiledKernel::TiledKernel(const Convolution& conv, const Setup& setup, std::string name, const Tiling& tiling,
                         std::vector<Panel> panels, std::vector<PanelSlice> slices)
    : CpuKernel(setup, std::move(name)),
      tiling_(tiling),
      panels_(std::move(panels)),
      slices_(slices.empty() ? slice_for_threads(std::ssize(panels_), tiling.count(), pool().size())
                             : std::move(slices)),
      weight_stationary_(static_cast<double>(conv.filter.extents().count()) >
                         tiling.positions() * conv.input_channels()),
      loader_(simd(), conv.sources, conv.border),
      epilogue_(simd(), conv, setup.context.program, tiling.per_image()) {
  if (epilogue_.statistics()) reserve_shared(epilogue_.statistics()->floats());
}

void TiledKernel::run(const Dispatch& dispatch) const {
  if (dispatch.range.begin == 0) weights_.refresh(dispatch);
  const RunContext context{dispatch, shared(dispatch)};
  const Index tiles = tiling_.count();
  const Index slices = std::ssize(slices_);
  for_each(dispatch, [&](Index item, float* workspace) {
    const auto tile_of = [&](Index some) { return weight_stationary_ ? some % tiles : some / slices; };
    const Tile tile = tiling_[tile_of(item)];
    const PanelSlice slice = slices_[weight_stationary_ ? item / tiles : item % slices];
    if (tile.height() > 0 && tile.width() > 0) {
      const bool moves_on = tile_of(item + 1) == tile.index + 1 && tile.index + 1 < tiles;
      return run_task({context, tile, slice, workspace,
                       moves_on ? std::optional(tiling_[tile.index + 1]) : std::nullopt});
    }
    // The statistics need moments from every tile, even an empty one.
    for (int i = slice.begin; i < slice.end; ++i)
      epilogue_.apply(context, whole(tile, panels_[i]), Box::of(workspace, {}));
  });
  if (epilogue_.statistics() && completes(dispatch)) {
    epilogue_.statistics()->write_factors(dispatch, pool(), context.moments);
  }
}

Prefetcher TiledKernel::plan_prefetches(const ConvTask& task, const std::optional<Tile>& stored_next,
                                        double k_size) const {
  Prefetcher prefetcher;
  if (stored_next && slices_.size() == 1)
    epilogue_.add_prefetches(task.context.dispatch, *stored_next, prefetcher);
  if (task.next) loader_.add_prefetches(task.context.dispatch, inputs_of(*task.next, 0, 0), prefetcher);
  const Panel& last = panels_[task.slice.end - 1];
  const int outputs = last.first_output + last.outputs - panels_[task.slice.begin].first_output;
  prefetcher.spread_over(k_size * outputs * task.tile.height() * task.tile.width());
  return prefetcher;
}

double weight_traffic_cost(const Machine& machine, double bytes, Index tiles) {
  constexpr double kMemoryLineCost = 24;
  const double lines = bytes / Prefetcher::kLineBytes;
  const bool stays = bytes < kResidentFraction * static_cast<double>(machine.cache_bytes);
  return lines * (kMemoryLineCost + (stays ? 0 : static_cast<double>(tiles - 1) * machine.shared_line_cost));
}

}  // namespace impasto::cpu
