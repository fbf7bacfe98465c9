// Winograd's method, fused: a block of tiles is transformed, multiplied and transformed back within the
// cache.
#include <fmt/format.h>

#include "backends/cpu/convolution/winograd_plan.h"

namespace impasto::cpu {
namespace {

/// Reads the sources as they are before upsampling. One pixel beyond the edge, a mirror shows the edge
/// itself.
Reader small_reader(const Routines& simd, const Convolution& conv) {
  std::vector<ConvolutionSource> sources = conv.sources;
  for (ConvolutionSource& source : sources) source.upsample = 1;
  const bool mirrors = conv.border == Border::Reflect || conv.border == Border::Symmetric;
  return {simd, sources, mirrors ? Border::Edge : conv.border};
}

/// The channels of a stage that count at one position.
struct Factors {
  std::vector<Run> runs;
  Index depth = 0;
};

std::vector<Factors> factors_by_position(const Stage& stage, int positions) {
  std::vector<Factors> all(positions);
  for (int position = 0; position < positions; ++position) {
    for (const Piece& piece : stage.pieces) {
      if (!piece.live[position]) continue;
      append_run(all[position].runs, piece.offset, piece.channels);
      all[position].depth += piece.channels;
    }
  }
  return all;
}

class WinogradKernel final : public TiledKernel {
 public:
  WinogradKernel(const Convolution& conv, const Setup& setup, const WinogradPlan& plan)
      : TiledKernel(conv, setup, fmt::format("winograd F({},{})", plan.routines.outputs, plan.taps()),
                    plan.tiling, plan.panels, plan.slices),
        routines_(plan.routines),
        stages_(plan.stages),
        small_reader_(small_reader(simd(), conv)),
        input_width_(plan.input_width),
        output_width_(plan.output_width) {
    pack(conv, winograd_packing(conv, plan, simd().lanes), setup);
    for (const Stage& stage : stages_) factors_.push_back(factors_by_position(stage, plan.positions()));

    // An odd number of cache lines keeps the positions of a tile in different sets of the cache.
    const auto stride = [&](int width) {
      return round_up(Index{plan.block_tiles()} * width, kLineFloats) | kLineFloats;
    };
    if (stages_.size() == 1) {
      // The products at each position overwrite the inputs of the one before, which halves the memory in use.
      input_stride_ = product_stride_ = stride(std::max(input_width_, output_width_));
      products_ = reserve_workspace(input_stride_ * (plan.positions() + 1));
      inputs_ = products_ + input_stride_;
    } else {
      input_stride_ = stride(input_width_);
      product_stride_ = stride(output_width_);
      inputs_ = reserve_workspace(input_stride_ * plan.positions());
      products_ = reserve_workspace(product_stride_ * plan.positions());
    }
    const Index halo = plan.taps() - 1;
    const Index patch = (tiling().height + halo) * (tiling().width + halo) * input_width_;
    const bool stages = !std::ranges::all_of(conv.sources, is_indexable);
    buffer_ = reserve_workspace(
        std::max(stages ? patch : 0, Index{routines_.outputs} * tiling().width * output_width_));
    offsets_ = reserve_workspace(offset_floats(tiling().height + halo, tiling().width + halo));
    depth_ = static_cast<double>(plan.depth()) / (routines_.outputs * routines_.outputs);
  }

 private:
  /// The Winograd tiles in a block.
  struct Grid {
    int rows = 0;
    int columns = 0;
  };

  void run_task(const Task& task) const override {
    const auto& [frame, block, slice, workspace, next] = task;

    Lookahead lookahead = look_ahead(task, block, depth_);
    const Grid grid{divide_up(block.height(), routines_.outputs),
                    divide_up(block.width(), routines_.outputs)};
    const Spectrum inputs{workspace + inputs_, input_stride_, input_width_};
    const Spectrum products{workspace + products_, product_stride_, output_width_};
    Index depth = 0;
    for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
      for (const Piece& piece : stages_[stage].pieces) {
        transform_piece(frame.dispatch, block, grid, panels()[slice.begin], piece, inputs, workspace);
      }
      for (int position = 0; const Factors& factors : factors_[stage]) {
        multiply(inputs.from(position, 0), factors, depth, slice,
                 {products.from(position, 0), 1, grid.rows * grid.columns}, stage > 0, lookahead);
        depth += factors.depth;
        ++position;
      }
    }
    finish(frame, block, grid, slice, products, workspace + buffer_);
  }

  Range piece_range(const TileAxis& axis, const Range& block, int tiles, int origin, int start,
                    bool doubled) const {
    const int halo = routines_.size - routines_.outputs;
    if (doubled) return {block.first / 2 - 1, tiles * routines_.outputs / 2 + halo};
    return {block.first * axis.stride + origin + start * axis.lattice, tiles * routines_.outputs + halo,
            axis.stride * axis.lattice};
  }

  void transform_piece(const Dispatch& dispatch, const Tile& block, Grid grid, const Panel& panel,
                       const Piece& piece, Spectrum inputs, float* workspace) const {
    const Region region{
        block.image,
        piece_range(tiling().rows, block.rows, grid.rows, panel.row_origin, piece.row, piece.doubled),
        piece_range(tiling().columns, block.columns, grid.columns, panel.column_origin, piece.column,
                    piece.doubled),
        panel.first_input + piece.first_channel, piece.channels};
    const IndexedPatch patch =
        (piece.doubled ? small_reader_ : reader())
            .index(dispatch, region, reinterpret_cast<Index*>(workspace + offsets_), workspace + buffer_);
    const auto transform = piece.doubled ? routines_.transform_doubled_inputs : routines_.transform_inputs;
    transform(patch, grid.rows, grid.columns, piece.channels, inputs.from(0, 0, piece.offset));
  }

  /// At one position, whose weights start `depth` rows into each panel.
  void multiply(Spectrum inputs, const Factors& factors, Index depth, Slice slice, Sums sums,
                bool accumulates, Lookahead& lookahead) const {
    if (factors.depth == 0 && accumulates) return;
    for (int index = slice.begin; index < slice.end; ++index) {
      sums.channels = round_up(panels()[index].outputs, simd().lanes);
      const Index row_bytes = sums.channels * Index{sizeof(float)};
      const std::byte* matrix = weights().of(index) + depth * row_bytes;
      const Index bytes = factors.depth * row_bytes;
      simd().multiply[0]({inputs, factors.runs, matrix, sums, accumulates,
                          weights().upcoming(matrix + bytes, bytes), &lookahead});
      sums.patch.data += sums.channels;
    }
  }

  void finish(const Frame& frame, const Tile& block, Grid grid, Slice slice, Spectrum products,
              float* buffer) const {
    const int first_output = panels()[slice.begin].first_output;
    const Panel& last = panels()[slice.end - 1];
    const int outputs = last.first_output + last.outputs - first_output;
    const int side = routines_.outputs;
    const Index stride = round_up(outputs, simd().lanes);
    const Patch<float> buffered{buffer, stride * grid.columns * side, stride};
    for (int row = 0; row < grid.rows; ++row) {
      const Part part{block, row * side, std::min(side, block.height() - row * side), first_output, outputs};
      const std::optional<Patch<float>> pooled = finisher().pooled_place(frame, part);
      const Patch<float> sums = pooled ? *pooled : finisher().place(frame, part, buffered);
      routines_.transform_outputs(products.from(0, row * grid.columns), finisher().sums(part, sums),
                                  pooled.has_value());
      if (!pooled) finisher().finish(frame, part, Box::of(sums));
    }
  }

  WinogradRoutines routines_;
  std::vector<Stage> stages_;
  std::vector<std::vector<Factors>> factors_;  ///< By stage and position.
  Reader small_reader_;
  int input_width_;
  int output_width_;
  Index input_stride_ = 0;    ///< From one position to the next.
  Index product_stride_ = 0;  ///< Likewise.
  double depth_ = 0;          ///< The multiplications for each sum.
  // Offsets in a workspace.
  Index inputs_ = 0;
  Index products_ = 0;
  Index offsets_ = 0;  ///< Of an `IndexedPatch`.
  Index buffer_ = 0;   ///< A staged patch, and later the sums of a row of tiles.
};

}  // namespace

void propose_winograd(const Request& request, std::vector<Proposal>& proposals) {
  for (const WinogradRoutines& routines : request.machine.simd.winograd) {
    const std::optional<WinogradPlan> plan = plan_winograd(request, routines);
    if (!plan) continue;
    proposals.push_back({estimate(request, *plan),
                         [plan](const Convolution& conv, const Setup& setup) {
                           const Request chosen{conv, *setup.machine, setup.context.precision};
                           return std::make_unique<WinogradKernel>(conv, setup,
                                                                   shared_among_threads(chosen, *plan));
                         },
                         plan->stages[0].pieces[0].doubled});
  }
}

}  // namespace impasto::cpu
