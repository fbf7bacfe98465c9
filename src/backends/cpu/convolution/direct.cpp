// Direct convolution as an implicit GEMM, which handles any convolution. M is the pixels of a tile, N is the
// output channels, and K is the filter's taps times its input channels.
#include <map>

#include "backends/cpu/convolution/taps.h"
#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

/// The part of a panel's K dimension that one microkernel call multiplies.
struct KBlock {
  std::vector<InputRun> staged;    ///< The input runs when reading a staged patch.
  std::vector<InputRun> in_place;  ///< The input runs when reading the source in place.
  Index k_size = 0;
};

/// The K blocks that all panels with the same origin share.
using KSchedule = std::vector<KBlock>;

std::string name_of(WeightFormat format) {
  return format == WeightFormat::Float32   ? "direct"
         : format == WeightFormat::Float16 ? "direct fp16"
                                           : "direct bf16";
}

/// Keeps all panels in one slice if there is a gate, which needs both halves of the outputs in one task.
std::vector<PanelSlice> slices_for(const Convolution& conv, const std::vector<Panel>& panels) {
  if (!conv.gate) return {};
  return {{0, static_cast<int>(panels.size())}};
}

class DirectKernel final : public TiledKernel {
 public:
  DirectKernel(const Convolution& conv, const Setup& setup, const Tiling& tiles,
               const std::vector<Panel>& split, WeightFormat format)
      : TiledKernel(conv, setup, name_of(format), tiles, split, slices_for(conv, split)),
        format_(format),
        norm_(conv.layer_norm),
        gated_outputs_(conv.gate ? conv.filter_channels() : 0),
        channels_(conv.input_channels()),
        per_float_(format == WeightFormat::Bfloat16Pairs ? 2 : 1),
        k_size_(static_cast<double>(conv.filter.extents().per_output()) / per_float_),
        in_place_(is_read_in_place(conv)),
        pixel_stride_(staged_stride(channels_)),
        row_stride_(pixel_stride_ * tiles.patch_columns()),
        acc_stride_(std::max(simd().panel_vectors * simd().lanes, gated_outputs_)) {
    patch_ = reserve_workspace(row_stride_ * tiles.patch_rows());
    acc_ = reserve_workspace(acc_stride_ * tiles.height * tiles.width);
    for (const Panel& panel : panels()) {
      const auto [entry, is_new] = schedules_.try_emplace({panel.row_origin, panel.column_origin});
      if (is_new) entry->second = plan_schedule(conv, panel);
      schedule_of_.push_back(&entry->second);
    }
    pack(conv, live_tap_packing(conv, tiles, panels(), format, simd().lanes, conv.filter.extents().inputs),
         setup);
    prefetches_ = weights().bytes() > setup.machine->cache_bytes / 4;
  }

 private:
  /// A K block of the widest panel then takes 128 KB, and stays in cache for all pixels of the tile.
  static constexpr Index kMaxKBlock = 512;

  KSchedule plan_schedule(const Convolution& conv, const Panel& panel) const {
    const TileAxis& rows = tiling().rows;
    const TileAxis& columns = tiling().columns;
    const ConvolutionSource& source = conv.sources[0];
    const std::vector<ConvTap> taps = live_taps(conv, tiling(), panel);
    KSchedule schedule(1);
    const Index inputs = conv.filter.extents().inputs / per_float_;
    const Index k_size =
        balanced_block_size(std::max<Index>(inputs * std::ssize(taps), 1), kMaxKBlock, kLineFloats);
    for (const auto [row, column] : taps) {
      const Index staged =
          (row * rows.dilation * row_stride_ + column * columns.dilation * pixel_stride_) / per_float_;
      const Index in_place = row * conv.rows.dilation * source.view.strides[Row] +
                             column * conv.columns.dilation * source.view.strides[Column];
      for (Index first = 0; first < inputs;) {
        if (schedule.back().k_size == k_size) schedule.emplace_back();
        KBlock& k_block = schedule.back();
        const Index length = std::min(inputs - first, k_size - k_block.k_size);
        append_run(k_block.staged, staged + first, length);
        append_run(k_block.in_place, in_place + first, length);
        k_block.k_size += length;
        first += length;
      }
    }
    return schedule;
  }

  ImagePatch<const float> fetch(const Dispatch& dispatch, const ImageRegion& region, float* buffer) const {
    const ImagePatch<float> staged{buffer, row_stride_, pixel_stride_};
    ImagePatch<const float> patch = staged;
    if (in_place_) {
      patch = loader().fetch(dispatch, region, staged);
    } else {
      loader().stage(dispatch, region, Box::of(staged));
    }
    if (norm_) {
      const auto row_of = [&](const std::optional<View>& view) {
        return view ? dispatch.address<float>(*view) : nullptr;
      };
      const LayerNormArgs norm{norm_->centers, norm_->epsilon, row_of(norm_->gain), row_of(norm_->bias),
                               norm_->keeps_mean};
      for (Index row = 0; row < region.rows.count; ++row) {
        simd().normalize_rows(norm, {patch.at(row, 0), patch.column_stride},
                              {staged.at(row, 0), pixel_stride_}, region.columns.count, channels_);
      }
      patch = staged;
    }
    if (per_float_ == 1) return patch;
    const ImagePatch<float> pairs{buffer, row_stride_ / 2, pixel_stride_ / 2};
    for (Index row = 0; row < region.rows.count; ++row) {
      simd().pack_bf16_pairs({patch.at(row, 0), patch.column_stride}, {pairs.at(row, 0), pairs.column_stride},
                             region.columns.count, channels_);
    }
    return pairs;
  }

  void run_task(const ConvTask& task) const override {
    const auto& [context, tile, slice, workspace, next] = task;
    Prefetcher prefetcher = plan_prefetches(task, next, k_size_);
    const ImagePatch<const float> patch =
        fetch(context.dispatch, inputs_of(tile, 0, channels_), workspace + patch_);
    const ImagePatch<float> gated{workspace + acc_, acc_stride_ * tile.width(), acc_stride_};
    for (int index = slice.begin; index < slice.end; ++index) {
      const Panel& panel = panels()[index];
      const TilePart part = whole(tile, panel);
      const Index width = round_up(panel.outputs, simd().lanes);
      const ImagePatch<float> acc =
          gated_outputs_ > 0
              ? gated.from(0, 0, panel.first_output)
              : epilogue().destination(context, part, {workspace + acc_, width * tile.width(), width});

      GemmArgs args{windows_in(patch, panel).from(0, 0, panel.first_input / per_float_)};
      args.weights = weights().of(index);
      args.prefetcher = &prefetcher;
      args.dst = epilogue().output_tile(part, acc);
      multiply(args, *schedule_of_[index], patch.data == workspace + patch_, width);
      if (gated_outputs_ == 0) epilogue().apply(context, part, Box::of(acc));
    }
    if (gated_outputs_ > 0)
      epilogue().apply(context, {tile, 0, tile.height(), 0, gated_outputs_}, Box::of(gated));
  }

  void multiply(GemmArgs& args, const KSchedule& schedule, bool staged, Index width) const {
    const Activation activation = args.dst.activation;
    for (const KBlock& k_block : schedule) {
      const Index bytes = k_block.k_size * per_float_ * width * bytes_per_weight(format_);
      args.runs = staged ? k_block.staged : k_block.in_place;
      args.dst.activation = &k_block == &schedule.back() ? activation : Activation{};
      if (prefetches_) args.next_weights = weights().upcoming(args.weights + bytes, bytes);
      simd().gemm[static_cast<int>(format_)](args);
      args.weights += bytes;
      args.accumulates = true;
    }
  }

  WeightFormat format_;
  std::optional<FusedLayerNorm> norm_;
  /// The outputs that are buffered together for a gate, which are those of all panels, or 0 without a gate.
  int gated_outputs_;
  int channels_;
  int per_float_;  ///< The inputs that one float holds: 2 for bf16 pairs, and otherwise 1.
  double k_size_;  ///< The multiply-adds per accumulator.
  bool in_place_;
  Index pixel_stride_;  ///< The pixel stride of a staged patch, before any conversion to bf16 pairs.
  Index row_stride_;
  Index acc_stride_;
  Index patch_ = 0;  ///< The offset of the staged patch in a workspace.
  Index acc_ = 0;    ///< The offset of the accumulator buffer in a workspace.
  std::map<std::pair<int, int>, KSchedule> schedules_;  ///< The schedule for each origin.
  std::vector<const KSchedule*> schedule_of_;           ///< The schedule of each panel.
  bool prefetches_ = false;
};

Tiling choose_tiling(const ConvProblem& problem, const std::vector<Panel>& panels) {
  const Convolution& conv = problem.conv;
  const Index cache = problem.machine.cache_bytes;
  // A tile's accumulators should stay in L1. But weights that do not fit L2 are read again for each tile, so
  // then large tiles are better.
  constexpr int kAccumulatorFloats = 6144;
  const bool heavy = conv.filter.extents().count() * 4 > cache / 2;
  int pixels = heavy ? 256 : kAccumulatorFloats / round_up(panels[0].outputs, kLineFloats);
  constexpr int kGatedFloats = 16384;
  if (conv.gate) pixels = std::min(pixels, kGatedFloats / conv.filter_channels());
  const int multiple = conv.max_pool ? 2 : 1;
  Tiling tiling(conv);
  const int max_width = tiling.rows.span == 1 ? pixels : std::max(pixels / 4, 24);
  tiling.fit(
      {pixels, max_width, multiple, multiple, (heavy ? cache : cache / 4) / 4 / conv.input_channels()});
  return tiling;
}

double estimate(const ConvProblem& problem, const Tiling& tiling, const std::vector<Panel>& panels,
                WeightFormat format) {
  const Convolution& conv = problem.conv;
  const double lanes = problem.machine.simd.lanes;
  const bool pairs = format == WeightFormat::Bfloat16Pairs;
  const double k_size = static_cast<double>(conv.filter.extents().per_output()) / (pairs ? 2 : 1);
  const bool planar_output = conv.output.strides[Channel] != 1 && conv.output_channels() > 1;
  double per_position = 0;
  for (const Panel& panel : panels) {
    const int vectors = divide_up(panel.outputs, problem.machine.simd.lanes);
    per_position += k_size * (vectors == 1 ? 1.2 : vectors) + 4 * vectors;
    if (planar_output) per_position += kTransposingCost * panel.outputs / lanes;
  }
  const double staging = (is_read_in_place(conv) ? 0 : kStagingCost) + (pairs ? 2 : 0);
  const double bytes = static_cast<double>(conv.filter.extents().count()) * bytes_per_weight(format);
  return tiling.positions() * per_position + tiling.patch_pixels() * conv.input_channels() / lanes * staging +
         weight_traffic_cost(problem.machine, bytes, tiling.count()) +
         repacking_cost(conv, static_cast<double>(conv.filter.extents().count()));
}

bool is_allowed(const ConvProblem& problem, const Tiling& tiling, WeightFormat format) {
  const ConvWeights::Extents& filter = problem.conv.filter.extents();
  if (!problem.machine.simd.has(format)) return false;
  if (format == WeightFormat::Float16) {
    // Converting fp16 weights has a small cost, which pays only in a layer that is bound by loading weights.
    const bool waits = tiling.positions() <= 32 && filter.count() * 4 > problem.machine.cache_bytes;
    return waits && (problem.precision == Precision::Mixed || problem.precision == Precision::Fp16);
  }
  return format == WeightFormat::Float32 || (allows_bfloat16(problem) && filter.inputs % 2 == 0);
}

}  // namespace

void propose_direct(const ConvProblem& problem, std::vector<Proposal>& proposals) {
  const Microkernels& simd = problem.machine.simd;
  const std::vector<Panel> panels = split_into_panels(problem.conv, simd.lanes, simd.panel_vectors);
  const Tiling tiling = choose_tiling(problem, panels);
  for (const WeightFormat format :
       {WeightFormat::Float32, WeightFormat::Float16, WeightFormat::Bfloat16Pairs}) {
    if (!is_allowed(problem, tiling, format)) continue;
    proposals.push_back(
        {estimate(problem, tiling, panels, format), [=](const Convolution& conv, const Setup& setup) {
           return std::make_unique<DirectKernel>(conv, setup, tiling, panels, format);
         }});
  }
}

}  // namespace impasto::cpu
