// Fused Winograd convolution. The input transform, the GEMMs and the output transform of a block of tiles all
// run within the cache.
#include <fmt/format.h>

#include "backends/cpu/convolution/winograd_plan.h"

namespace impasto::cpu {
namespace {

/// Returns a loader that reads the sources before upsampling. One pixel beyond the edge, reflecting the
/// upsampled image is the same as repeating the edge.
InputLoader low_res_loader(const Microkernels& simd, const Convolution& conv) {
  std::vector<ConvolutionSource> sources = conv.sources;
  for (ConvolutionSource& source : sources) source.upsample = 1;
  const bool mirrors = conv.border == Border::Reflect || conv.border == Border::Symmetric;
  return {simd, sources, mirrors ? Border::Edge : conv.border};
}

/// The channels of a stage that are live at one position, which form the K dimension of its GEMM.
struct PositionRuns {
  std::vector<InputRun> runs;
  Index k_size = 0;
};

std::vector<PositionRuns> runs_by_position(const WinogradStage& stage, int positions) {
  std::vector<PositionRuns> all(positions);
  for (int position = 0; position < positions; ++position) {
    for (const WinogradPiece& piece : stage.pieces) {
      if (!piece.live[position]) continue;
      append_run(all[position].runs, piece.offset, piece.channels);
      all[position].k_size += piece.channels;
    }
  }
  return all;
}

class WinogradKernel final : public TiledKernel {
 public:
  WinogradKernel(const Convolution& conv, const Setup& setup, const WinogradPlan& plan)
      : TiledKernel(conv, setup, fmt::format("winograd F({},{})", plan.transforms.outputs, plan.taps()),
                    plan.tiling, plan.panels, plan.slices),
        transforms_(plan.transforms),
        stages_(plan.stages),
        low_res_loader_(low_res_loader(simd(), conv)),
        input_width_(plan.input_width),
        output_width_(plan.output_width) {
    pack(conv, winograd_packing(conv, plan, simd().lanes), setup);
    for (const WinogradStage& stage : stages_)
      position_runs_.push_back(runs_by_position(stage, plan.positions()));

    // An odd number of cache lines keeps the positions of a tile in different cache sets.
    const auto stride = [&](int width) {
      return round_up(Index{plan.block_tiles()} * width, kLineFloats) | kLineFloats;
    };
    if (stages_.size() == 1) {
      // The GEMM outputs at each position overwrite the inputs of the previous one, which halves the working
      // set.
      input_stride_ = gemm_output_stride_ = stride(std::max(input_width_, output_width_));
      gemm_outputs_ = reserve_workspace(input_stride_ * (plan.positions() + 1));
      inputs_ = gemm_outputs_ + input_stride_;
    } else {
      input_stride_ = stride(input_width_);
      gemm_output_stride_ = stride(output_width_);
      inputs_ = reserve_workspace(input_stride_ * plan.positions());
      gemm_outputs_ = reserve_workspace(gemm_output_stride_ * plan.positions());
    }
    const Index halo = plan.taps() - 1;
    const Index patch = (tiling().height + halo) * (tiling().width + halo) * input_width_;
    const bool stages = !std::ranges::all_of(conv.sources, is_indexable);
    buffer_ = reserve_workspace(
        std::max(stages ? patch : 0, Index{transforms_.outputs} * tiling().width * output_width_));
    offsets_ = reserve_workspace(offset_floats(tiling().height + halo, tiling().width + halo));
    k_size_ = static_cast<double>(plan.k_size()) / (transforms_.outputs * transforms_.outputs);
  }

 private:
  /// The number of Winograd tiles along each axis of a block.
  struct Grid {
    int rows = 0;
    int columns = 0;
  };

  void run_task(const ConvTask& task) const override {
    const auto& [context, block, slice, workspace, next] = task;

    Prefetcher prefetcher = plan_prefetches(task, block, k_size_);
    const Grid grid{divide_up(block.height(), transforms_.outputs),
                    divide_up(block.width(), transforms_.outputs)};
    const TransformedTiles inputs{workspace + inputs_, input_stride_, input_width_};
    const TransformedTiles gemm_outputs{workspace + gemm_outputs_, gemm_output_stride_, output_width_};
    Index k_offset = 0;
    for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
      for (const WinogradPiece& piece : stages_[stage].pieces) {
        transform_piece(context.dispatch, block, grid, panels()[slice.begin], piece, inputs, workspace);
      }
      for (int position = 0; const PositionRuns& position_runs : position_runs_[stage]) {
        multiply(inputs.from(position, 0), position_runs, k_offset, slice,
                 {gemm_outputs.from(position, 0), 1, grid.rows * grid.columns}, stage > 0, prefetcher);
        k_offset += position_runs.k_size;
        ++position;
      }
    }
    store_block(context, block, grid, slice, gemm_outputs, workspace + buffer_);
  }

  Range piece_range(const TileAxis& axis, const Range& block, int tiles, int origin, int start,
                    bool upsampled) const {
    const int halo = transforms_.size - transforms_.outputs;
    if (upsampled) return {block.first / 2 - 1, tiles * transforms_.outputs / 2 + halo};
    return {block.first * axis.stride + origin + start * axis.lattice, tiles * transforms_.outputs + halo,
            axis.stride * axis.lattice};
  }

  void transform_piece(const Dispatch& dispatch, const Tile& block, Grid grid, const Panel& panel,
                       const WinogradPiece& piece, TransformedTiles inputs, float* workspace) const {
    const ImageRegion region{
        block.image,
        piece_range(tiling().rows, block.rows, grid.rows, panel.row_origin, piece.row, piece.upsampled),
        piece_range(tiling().columns, block.columns, grid.columns, panel.column_origin, piece.column,
                    piece.upsampled),
        panel.first_input + piece.first_channel, piece.channels};
    const IndirectPatch patch =
        (piece.upsampled ? low_res_loader_ : loader())
            .index(dispatch, region, reinterpret_cast<Index*>(workspace + offsets_), workspace + buffer_);
    const auto transform =
        piece.upsampled ? transforms_.transform_upsampled_inputs : transforms_.transform_inputs;
    transform(patch, grid.rows, grid.columns, piece.channels, inputs.from(0, 0, piece.offset));
  }

  /// Runs the GEMMs of one position, whose weights start `k_offset` rows into each panel.
  void multiply(TransformedTiles inputs, const PositionRuns& position_runs, Index k_offset, PanelSlice slice,
                OutputTile dst, bool accumulates, Prefetcher& prefetcher) const {
    if (position_runs.k_size == 0 && accumulates) return;
    for (int index = slice.begin; index < slice.end; ++index) {
      dst.channels = round_up(panels()[index].outputs, simd().lanes);
      const Index row_bytes = dst.channels * Index{sizeof(float)};
      const std::byte* matrix = weights().of(index) + k_offset * row_bytes;
      const Index bytes = position_runs.k_size * row_bytes;
      simd().gemm[0]({inputs, position_runs.runs, matrix, dst, accumulates,
                      weights().upcoming(matrix + bytes, bytes), &prefetcher});
      dst.patch.data += dst.channels;
    }
  }

  void store_block(const RunContext& context, const Tile& block, Grid grid, PanelSlice slice,
                   TransformedTiles gemm_outputs, float* buffer) const {
    const int first_output = panels()[slice.begin].first_output;
    const Panel& last = panels()[slice.end - 1];
    const int outputs = last.first_output + last.outputs - first_output;
    const int side = transforms_.outputs;
    const Index stride = round_up(outputs, simd().lanes);
    const ImagePatch<float> buffered{buffer, stride * grid.columns * side, stride};
    for (int row = 0; row < grid.rows; ++row) {
      const TilePart part{block, row * side, std::min(side, block.height() - row * side), first_output,
                          outputs};
      const std::optional<ImagePatch<float>> pooled = epilogue().pooled_destination(context, part);
      const ImagePatch<float> acc = pooled ? *pooled : epilogue().destination(context, part, buffered);
      transforms_.transform_outputs(gemm_outputs.from(0, row * grid.columns),
                                    epilogue().output_tile(part, acc), pooled.has_value());
      if (!pooled) epilogue().apply(context, part, Box::of(acc));
    }
  }

  WinogradTransforms transforms_;
  std::vector<WinogradStage> stages_;
  std::vector<std::vector<PositionRuns>> position_runs_;  ///< The runs, indexed by stage and position.
  InputLoader low_res_loader_;
  int input_width_;
  int output_width_;
  Index input_stride_ = 0;        ///< The stride between positions of the transformed inputs.
  Index gemm_output_stride_ = 0;  ///< The stride between positions of the GEMM outputs.
  double k_size_ = 0;             ///< The multiply-adds per output value.
  // These members are offsets in a workspace.
  Index inputs_ = 0;
  Index gemm_outputs_ = 0;
  Index offsets_ = 0;  ///< Locates the tables of an `IndirectPatch`.
  Index buffer_ = 0;   ///< Locates a staged patch, and later the accumulators of a row of tiles.
};

}  // namespace

void propose_winograd(const ConvProblem& problem, std::vector<Proposal>& proposals) {
  for (const WinogradTransforms& transforms : problem.machine.simd.winograd) {
    const std::optional<WinogradPlan> plan = plan_winograd(problem, transforms);
    if (!plan) continue;
    proposals.push_back({estimate(problem, *plan),
                         [plan](const Convolution& conv, const Setup& setup) {
                           const ConvProblem chosen{conv, *setup.machine, setup.context.precision};
                           return std::make_unique<WinogradKernel>(conv, setup,
                                                                   split_for_threads(chosen, *plan));
                         },
                         plan->stages[0].pieces[0].upsampled});
  }
}

}  // namespace impasto::cpu
