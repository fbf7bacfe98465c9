// Dense convolution as an implicit GEMM in bf16 on Intel AMX. A tile's inputs are converted once for all
// panels.
#include "backends/cpu/convolution/taps.h"
#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

constexpr int kPlaneChannels = AmxGemmArgs::kPlaneChannels;
constexpr int kStripPixels = AmxGemmArgs::kStripPixels;

int plane_count(const Convolution& conv) { return divide_up(conv.input_channels(), kPlaneChannels); }

class AmxKernel final : public TiledKernel {
 public:
  AmxKernel(const Convolution& conv, const Setup& setup, const Tiling& tiles, std::vector<Panel> split)
      : TiledKernel(conv, setup, "amx bf16", tiles, std::move(split)),
        channels_(conv.input_channels()),
        pixel_stride_(staged_stride(round_up(channels_, kLineFloats))),
        row_stride_(Index{kLineFloats} * tiles.patch_columns()),
        plane_stride_(row_stride_ * tiles.patch_rows()) {
    const int planes = plane_count(conv);
    staged_ = reserve_workspace(pixel_stride_ * tiles.patch_columns() * tiles.patch_rows());
    const Index strip_floats = Index{kStripPixels} * tiles.columns.stride * kLineFloats;
    planes_ = reserve_workspace(planes * plane_stride_ + strip_floats);
    acc_ = reserve_workspace(Index{AmxGemmArgs::kMaxOutputs} * tiles.height * tiles.width);
    for (const Panel& panel : panels()) {
      std::vector<Index>& steps = steps_.emplace_back();
      for (const auto [row, column] : live_taps(conv, tiles, panel)) {
        const Index tap =
            row * tiles.rows.dilation * row_stride_ + Index{column} * tiles.columns.dilation * kLineFloats;
        for (int plane = 0; plane < planes; ++plane) steps.push_back(tap + plane * plane_stride_);
      }
    }
    pack(conv,
         live_tap_packing(conv, tiles, panels(), WeightFormat::Bfloat16Pairs, simd().lanes,
                          planes * kPlaneChannels),
         setup);
    prefetches_ = weights().bytes() > setup.machine->cache_bytes / 2;
  }

 private:
  /// Converts the tile's inputs to bf16 planes, and returns the first plane.
  ImagePatch<const float> round_inputs(const ConvTask& task) const {
    const ImageRegion region = inputs_of(task.tile, 0, channels_);
    const ImagePatch<const float> patch =
        loader().fetch(task.context.dispatch, region,
                       {task.workspace + staged_, pixel_stride_ * region.columns.count, pixel_stride_});
    const ImagePatch<float> plane{task.workspace + planes_, row_stride_, kLineFloats};
    for (Index row = 0; row < region.rows.count; ++row)
      simd().pack_amx_planes({patch.at(row, 0), patch.column_stride}, region.columns.count, channels_,
                             {plane.at(row, 0), plane_stride_});
    return plane;
  }

  void run_task(const ConvTask& task) const override {
    const auto& [context, tile, slice, workspace, next] = task;
    Prefetcher prefetcher =
        plan_prefetches(task, next, static_cast<double>(std::ssize(steps_[0]) * kPlaneChannels));
    const ImagePatch<const float> inputs = round_inputs(task);
    for (int index = slice.begin; index < slice.end; ++index) {
      const Panel& panel = panels()[index];
      const TilePart part = whole(tile, panel);
      const Index width = round_up(panel.outputs, simd().lanes);
      const ImagePatch<float> acc =
          epilogue().destination(context, part, {workspace + acc_, width * tile.width(), width});

      AmxGemmArgs args{windows_in(inputs, panel), steps_[index], weights().of(index),
                       epilogue().output_tile(part, acc)};
      args.prefetcher = &prefetcher;
      const std::byte* following = weights().of(index + 1);
      if (prefetches_) args.next_weights = weights().upcoming(following, following - args.weights);
      simd().gemm_amx(args);
      epilogue().apply(context, part, Box::of(acc));
    }
  }

  int channels_;
  Index pixel_stride_;  ///< The pixel stride of the inputs that are staged before their conversion.
  Index row_stride_;    ///< The row stride of a bf16 plane.
  Index plane_stride_;
  Index staged_ = 0;  ///< This and the next two members are offsets in a workspace.
  Index planes_ = 0;
  Index acc_ = 0;
  std::vector<std::vector<Index>> steps_;  ///< The `AmxGemmArgs::steps` of each panel.
  bool prefetches_ = false;
};

/// Chooses large tiles, since the GEMM is cheap compared with staging a halo. The staged inputs take a third
/// of L2, or all of it if the weights are large.
Tiling choose_amx_tiling(const ConvProblem& problem) {
  const Convolution& conv = problem.conv;
  const Index cache = problem.machine.cache_bytes;
  const bool heavy = conv.filter.extents().count() * 2 > cache / 2;
  Tiling tiling(conv);
  const int column_multiple = tiling.columns.lattice_positions() > kStripPixels ? kStripPixels : 2;
  tiling.fit({heavy ? 256 : 384, (heavy ? 1 : 2) * kStripPixels, 2, column_multiple,
              (heavy ? cache : cache / 3) / 4 / conv.input_channels()});
  return tiling;
}

double amx_cost(const ConvProblem& problem, const Tiling& tiling, const std::vector<Panel>& panels) {
  constexpr double kTileMultiplyCost = 50;
  const Convolution& conv = problem.conv;
  const double steps = conv.rows.taps * conv.columns.taps * plane_count(conv);
  double vectors = 0;
  for (const Panel& panel : panels) vectors += divide_up(panel.outputs, kLineFloats);
  const auto strips = static_cast<double>(tiling.count() *
                                          round_up(tiling.height * divide_up(tiling.width, kStripPixels), 2));
  const double staging = (is_read_in_place(conv) ? 1 : 2) * kStagingCost;
  const double bytes = steps * vectors * kPlaneChannels * kLineFloats * 2;
  return strips * vectors * (steps * kTileMultiplyCost + kStripPixels * kStagingCost) +
         tiling.patch_pixels() * conv.input_channels() / kLineFloats * staging +
         weight_traffic_cost(problem.machine, bytes, tiling.count());
}

}  // namespace

void propose_amx(const ConvProblem& problem, std::vector<Proposal>& proposals) {
  if (!allows_bfloat16(problem) || problem.conv.groups > 1 || !problem.machine.simd.has_amx()) return;
  const std::vector<Panel> panels =
      split_into_panels(problem.conv, kLineFloats, AmxGemmArgs::kMaxOutputs / kLineFloats);
  const Tiling tiling = choose_amx_tiling(problem);
  proposals.push_back({amx_cost(problem, tiling, panels), [=](const Convolution& conv, const Setup& setup) {
                         return std::make_unique<AmxKernel>(conv, setup, tiling, panels);
                       }});
}

}  // namespace impasto::cpu
