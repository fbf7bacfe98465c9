// Planar (NCHW) convolution for few outputs, which would leave most of a vector of channels empty. It
// vectorises along the rows of each plane, and broadcasts each weight.
#include <utility>

#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

/// The minimum dilation that is split into lattices. Their vectors gather pixels that are not adjacent, which
/// pays only by avoiding the halo of a wide dilation.
constexpr int kMinLattice = 9;

bool is_planar(const View& view) { return view.strides[Column] == 1; }

bool reads_planes_in_place(const Convolution& conv, const Tiling& tiling) {
  return conv.sources.size() == 1 && is_planar(conv.sources[0].view) &&
         tiling.columns.stride * tiling.columns.lattice == 1;
}

/// Returns the value for `PlanarConvArgs::taps`.
int sliding_taps(const Tiling& tiling) {
  return tiling.rows.stride == 1 && tiling.rows.dilation == 1 ? tiling.rows.taps : 1;
}

/// This kernel stages a patch as [channel, column modulo stride, row, column], so that the inputs of one tap
/// are contiguous along an output row.
class PlanarKernel final : public TiledKernel {
 public:
  PlanarKernel(const Convolution& conv, const Setup& setup, const Tiling& tiles, std::vector<Panel> split)
      : TiledKernel(conv, setup, "planar", tiles, std::move(split)),
        inputs_(conv.filter.extents().inputs),
        in_place_(reads_planes_in_place(conv, tiles)),
        sliding_taps_(sliding_taps(tiles)),
        row_stride_(round_up(divide_up(tiles.patch_columns(), tiles.columns.stride), kLineFloats)),
        plane_stride_(odd_lines(row_stride_ * tiles.patch_rows())),
        channel_stride_(plane_stride_ * tiles.columns.stride),
        acc_row_stride_(round_up(tiles.width, kLineFloats)),
        acc_plane_stride_(odd_lines(acc_row_stride_ * tiles.height)) {
    for (const int origin : conv.columns.origins) plan_offsets(conv, origin);
    patch_ = reserve_workspace(channel_stride_ * conv.input_channels());
    acc_ = reserve_workspace(acc_plane_stride_ * kBatchOutputs);
    pixels_ =
        reserve_workspace(epilogue().needs_pixels() ? Index{tiles.height} * tiles.width * kBatchOutputs : 0);
    pack(conv, packing(conv.filter), setup);
  }

 private:
  /// The number of outputs that go through the epilogue together.
  static constexpr int kBatchOutputs = kLineFloats;

  /// Rounds a plane's size to an odd number of cache lines, so that planes start in different cache sets.
  static Index odd_lines(Index floats) { return floats | kLineFloats; }

  struct Offsets {
    int column_origin = 0;
    std::vector<Index> staged;
    std::vector<Index> in_place;
  };

  /// Orders the offsets channel by channel, so that the few rows that a channel's taps share stay in L1.
  void plan_offsets(const Convolution& conv, int origin) {
    const TileAxis& columns = tiling().columns;
    const Strides& source = conv.sources[0].view.strides;
    Offsets& offsets = offsets_.emplace_back(Offsets{origin});
    for (int input = 0; input < inputs_; ++input) {
      for (int tap = 0; tap < columns.taps; ++tap) {
        for (int row = 0; row < conv.rows.taps; row += sliding_taps_) {
          const int column = origin - columns.origin + tap * columns.dilation;
          offsets.staged.push_back(input * channel_stride_ + column % columns.stride * plane_stride_ +
                                   row * tiling().rows.dilation * row_stride_ + column / columns.stride);
          offsets.in_place.push_back(input * source[Channel] + row * conv.rows.dilation * source[Row] +
                                     column);
        }
      }
    }
  }

  static Packing packing(const ConvWeights& filter) {
    Packing packing = plain_packing(filter, 1);
    packing.name = "planar";
    packing.arrange = [extents = filter.extents()](const Panel&, const float* taps, float* weights) {
      for (int input = 0; input < extents.inputs; ++input) {
        for (int column = 0; column < extents.columns; ++column) {
          for (int row = 0; row < extents.rows; ++row)
            *weights++ = taps[(row * extents.columns + column) * extents.inputs + input];
        }
      }
    };
    return packing;
  }

  /// Returns the region as planes, in place or staged. Its channel `c` is at `c * strides[2]`.
  Box fetch(const Dispatch& dispatch, const ImageRegion& region, float* buffer) const {
    if (const std::optional<Box> box = in_place_ ? loader().find(dispatch, region) : std::nullopt)
      return *box;
    const Box staged = Box::of(buffer, {row_stride_, 1, channel_stride_});
    const int stride = tiling().columns.stride;
    for (int start = 0; start < std::min<Index>(stride, region.columns.count); ++start) {
      ImageRegion some = region;
      some.columns = region.columns.subsampled(start, stride);
      loader().stage(dispatch, some, staged.shifted(start * plane_stride_));
    }
    return staged;
  }

  void run_task(const ConvTask& task) const override {
    const auto& [context, tile, slice, workspace, next] = task;
    Prefetcher prefetcher = plan_prefetches(task, next, inputs_ * tiling().rows.taps * tiling().columns.taps);
    const std::span<const Panel> own(panels().begin() + slice.begin, panels().begin() + slice.end);
    const auto [lowest, highest] = std::ranges::minmax(own, {}, &Panel::first_input);
    const int first_input = lowest.first_input;
    const Box patch =
        fetch(context.dispatch, inputs_of(tile, first_input, highest.first_input + inputs_ - first_input),
              workspace + patch_);
    const Box planes = Box::of(workspace + acc_, {acc_row_stride_, 1, acc_plane_stride_});

    TilePart batch{tile, 0, tile.height(), own[0].first_output, 0};
    for (const Panel& panel : own) {
      if (batch.outputs + panel.outputs > kBatchOutputs) {
        store_batch(context, batch, planes, workspace);
        batch.first_output += std::exchange(batch.outputs, 0);
      }
      const Offsets& offsets = *std::ranges::find(offsets_, panel.column_origin, &Offsets::column_origin);
      const Box inputs =
          patch.from(panel.row_origin - tiling().rows.origin, 0, panel.first_input - first_input);
      simd().convolve_planes(
          {{inputs.floats(), inputs.strides[0] * tiling().rows.stride},
           patch.floats() == workspace + patch_ ? offsets.staged : offsets.in_place,
           sliding_taps_,
           weights().floats_of(&panel - panels().data()),
           epilogue().output_tile(whole(tile, panel), planes.from(0, 0, batch.outputs).patch()),
           acc_plane_stride_,
           &prefetcher});
      batch.outputs += panel.outputs;
    }
    store_batch(context, batch, planes, workspace);
  }

  void store_batch(const RunContext& context, const TilePart& part, const Box& planes,
                   float* workspace) const {
    if (!epilogue().needs_pixels()) return epilogue().apply(context, part, planes);
    const Index width = part.tile.width();
    const Box pixels = Box::of(
        epilogue().destination(context, part, {workspace + pixels_, width * kBatchOutputs, kBatchOutputs}));
    copy_box(simd(), planes, pixels, {part.rows, width, part.outputs});
    epilogue().apply(context, part, pixels);
  }

  int inputs_;  ///< The input channels per group.
  bool in_place_;
  int sliding_taps_;
  Index row_stride_;
  Index plane_stride_;
  Index channel_stride_;
  Index acc_row_stride_;
  Index acc_plane_stride_;
  std::vector<Offsets> offsets_;  ///< The input offsets for each column phase.
  // These members are offsets in a workspace.
  Index patch_ = 0;
  Index acc_ = 0;
  Index pixels_ = 0;
};

double estimate_planar(const ConvProblem& problem, const Tiling& tiling, const std::vector<Panel>& panels) {
  const Convolution& conv = problem.conv;
  const int lanes = problem.machine.simd.lanes;
  constexpr double kUnalignedLoadCost = 2;
  const bool strided = tiling.columns.stride * tiling.columns.lattice > 1;
  const double scattering = 1.5 * lanes;

  const double storing = !is_planar(conv.output)     ? kTransposingCost
                         : conv.columns.phases() > 1 ? scattering
                                                     : 0;
  double per_vector = 0;
  for (const Panel& panel : panels) {
    per_vector += static_cast<double>(conv.filter.extents().per_output()) *
                  std::max(1.05 * panel.outputs, kUnalignedLoadCost);
    per_vector += panel.outputs * (kStagingCost + storing);
  }
  const double vectors = tiling.positions() / static_cast<double>(tiling.columns.lattice_positions()) *
                         static_cast<double>(divide_up(tiling.columns.lattice_positions(), lanes));
  const bool from_planes = is_planar(conv.sources[0].view);
  const double staging = kStagingCost + (!from_planes ? kTransposingCost : strided ? scattering : -2);
  return vectors * per_vector + tiling.patch_pixels() * conv.input_channels() / lanes * staging;
}

}  // namespace

void propose_planar(const ConvProblem& problem, std::vector<Proposal>& proposals) {
  const Convolution& conv = problem.conv;
  const int outputs = conv.output_channels() / conv.groups;
  if (outputs >= 2 * problem.machine.simd.lanes || outputs % problem.machine.simd.lanes == 0) return;

  const std::vector<Panel> panels = split_into_panels(conv, 1, PlanarConvArgs::kMaxOutputs);
  Tiling tiling(conv, kMinLattice);
  tiling.fit({1536, conv.input_channels() <= PlanarConvArgs::kMaxOutputs ? 256 : 96, PlanarConvArgs::kRows,
              kLineFloats, problem.machine.cache_bytes / 16 / conv.input_channels()});
  proposals.push_back(
      {estimate_planar(problem, tiling, panels), [=](const Convolution& chosen, const Setup& setup) {
         return std::make_unique<PlanarKernel>(chosen, setup, tiling, panels);
       }});
}

}  // namespace impasto::cpu
