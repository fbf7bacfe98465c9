// The direct method, which runs any convolution: a matrix product whose left rows are the windows in a patch.
#include <map>

#include "backends/cpu/convolution/taps.h"
#include "backends/cpu/convolution/tiled_kernel.h"

namespace impasto::cpu {
namespace {

/// As much of a panel's depth as is multiplied at once.
struct Chunk {
  std::vector<Run> staged;    ///< In a staged patch.
  std::vector<Run> in_place;  ///< In the source itself.
  Index depth = 0;
};

/// For the panels with one origin.
using Schedule = std::vector<Chunk>;

std::string name_of(WeightFormat format) {
  return format == WeightFormat::Float32   ? "direct"
         : format == WeightFormat::Float16 ? "direct fp16"
                                           : "direct bf16";
}

/// A gate needs both halves of the outputs in one task.
std::vector<Slice> slices_for(const Convolution& conv, const std::vector<Panel>& panels) {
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
        depth_(static_cast<double>(conv.filter.extents().per_output()) / per_float_),
        in_place_(is_read_in_place(conv)),
        pixel_stride_(staged_stride(channels_)),
        row_stride_(pixel_stride_ * tiles.patch_columns()),
        sums_stride_(std::max(simd().panel_vectors * simd().lanes, gated_outputs_)) {
    patch_ = reserve_workspace(row_stride_ * tiles.patch_rows());
    sums_ = reserve_workspace(sums_stride_ * tiles.height * tiles.width);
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
  /// A chunk of the widest panel then takes 128 KB, and stays in the cache while all pixels pass it.
  static constexpr Index kChunkDepth = 512;

  Schedule plan_schedule(const Convolution& conv, const Panel& panel) const {
    const TileAxis& rows = tiling().rows;
    const TileAxis& columns = tiling().columns;
    const ConvolutionSource& source = conv.sources[0];
    const std::vector<Tap> taps = live_taps(conv, tiling(), panel);
    Schedule schedule(1);
    const Index inputs = conv.filter.extents().inputs / per_float_;
    const Index depth = even_piece(std::max<Index>(inputs * std::ssize(taps), 1), kChunkDepth, kLineFloats);
    for (const auto [row, column] : taps) {
      const Index staged =
          (row * rows.dilation * row_stride_ + column * columns.dilation * pixel_stride_) / per_float_;
      const Index in_place = row * conv.rows.dilation * source.view.strides[Row] +
                             column * conv.columns.dilation * source.view.strides[Column];
      for (Index first = 0; first < inputs;) {
        if (schedule.back().depth == depth) schedule.emplace_back();
        Chunk& chunk = schedule.back();
        const Index length = std::min(inputs - first, depth - chunk.depth);
        append_run(chunk.staged, staged + first, length);
        append_run(chunk.in_place, in_place + first, length);
        chunk.depth += length;
        first += length;
      }
    }
    return schedule;
  }

  Patch<const float> fetch(const Dispatch& dispatch, const Region& region, float* buffer) const {
    const Patch<float> staged{buffer, row_stride_, pixel_stride_};
    Patch<const float> patch = staged;
    if (in_place_) {
      patch = reader().fetch(dispatch, region, staged);
    } else {
      reader().stage(dispatch, region, Box::of(staged));
    }
    if (norm_) {
      const auto row_of = [&](const std::optional<View>& view) {
        return view ? dispatch.address<float>(*view) : nullptr;
      };
      const LineNorm norm{norm_->centers, norm_->epsilon, row_of(norm_->gain), row_of(norm_->bias)};
      for (Index row = 0; row < region.rows.count; ++row) {
        simd().normalize_rows(norm, {patch.at(row, 0), patch.column_stride},
                              {staged.at(row, 0), pixel_stride_}, region.columns.count, channels_);
      }
      patch = staged;
    }
    if (per_float_ == 1) return patch;
    const Patch<float> pairs{buffer, row_stride_ / 2, pixel_stride_ / 2};
    for (Index row = 0; row < region.rows.count; ++row) {
      simd().pair_up({patch.at(row, 0), patch.column_stride}, {pairs.at(row, 0), pairs.column_stride},
                     region.columns.count, channels_);
    }
    return pairs;
  }

  void run_task(const Task& task) const override {
    const auto& [frame, tile, slice, workspace, next] = task;
    Lookahead lookahead = look_ahead(task, next, depth_);
    const Patch<const float> patch = fetch(frame.dispatch, inputs_of(tile, 0, channels_), workspace + patch_);
    const Patch<float> gated{workspace + sums_, sums_stride_ * tile.width(), sums_stride_};
    for (int index = slice.begin; index < slice.end; ++index) {
      const Panel& panel = panels()[index];
      const Part part = whole(tile, panel);
      const Index width = round_up(panel.outputs, simd().lanes);
      const Patch<float> sums =
          gated_outputs_ > 0
              ? gated.from(0, 0, panel.first_output)
              : finisher().place(frame, part, {workspace + sums_, width * tile.width(), width});

      Product product{windows_in(patch, panel).from(0, 0, panel.first_input / per_float_)};
      product.weights = weights().of(index);
      product.lookahead = &lookahead;
      product.sums = finisher().sums(part, sums);
      multiply(product, *schedule_of_[index], patch.data == workspace + patch_, width);
      if (gated_outputs_ == 0) finisher().finish(frame, part, Box::of(sums));
    }
    if (gated_outputs_ > 0)
      finisher().finish(frame, {tile, 0, tile.height(), 0, gated_outputs_}, Box::of(gated));
  }

  void multiply(Product& product, const Schedule& schedule, bool staged, Index width) const {
    const Activation activation = product.sums.activation;
    for (const Chunk& chunk : schedule) {
      const Index bytes = chunk.depth * per_float_ * width * bytes_per_weight(format_);
      product.runs = staged ? chunk.staged : chunk.in_place;
      product.sums.activation = &chunk == &schedule.back() ? activation : Activation{};
      if (prefetches_) product.next_weights = weights().upcoming(product.weights + bytes, bytes);
      simd().multiply[static_cast<int>(format_)](product);
      product.weights += bytes;
      product.accumulates = true;
    }
  }

  WeightFormat format_;
  std::optional<FusedLayerNorm> norm_;
  int gated_outputs_;  ///< With a gate, the sums of all panels wait for each other. Otherwise 0.
  int channels_;
  int per_float_;  ///< Inputs in the space of one float.
  double depth_;   ///< The multiplications for each sum.
  bool in_place_;
  Index pixel_stride_;  ///< Of a staged patch, before its inputs are paired up.
  Index row_stride_;
  Index sums_stride_;
  Index patch_ = 0;                                    ///< Offset in a workspace.
  Index sums_ = 0;                                     ///< Likewise.
  std::map<std::pair<int, int>, Schedule> schedules_;  ///< By origin.
  std::vector<const Schedule*> schedule_of_;           ///< By panel.
  bool prefetches_ = false;
};

Tiling choose_tiling(const Request& request, const std::vector<Panel>& panels) {
  const Convolution& conv = request.conv;
  const Index cache = request.machine.cache_bytes;
  // The sums of a tile should stay in the first-level cache. But weights that do not fit the second are read
  // again for each tile, which then had better be large.
  constexpr int kSumFloats = 6144;
  const bool heavy = conv.filter.extents().count() * 4 > cache / 2;
  int pixels = heavy ? 256 : kSumFloats / round_up(panels[0].outputs, kLineFloats);
  constexpr int kGatedFloats = 16384;
  if (conv.gate) pixels = std::min(pixels, kGatedFloats / conv.filter_channels());
  const int multiple = conv.max_pool ? 2 : 1;
  Tiling tiling(conv);
  const int widest = tiling.rows.span == 1 ? pixels : std::max(pixels / 4, 24);
  tiling.fit({pixels, widest, multiple, multiple, (heavy ? cache : cache / 4) / 4 / conv.input_channels()});
  return tiling;
}

double estimate(const Request& request, const Tiling& tiling, const std::vector<Panel>& panels,
                WeightFormat format) {
  const Convolution& conv = request.conv;
  const double lanes = request.machine.simd.lanes;
  const bool pairs = format == WeightFormat::Bfloat16Pairs;
  const double depth = static_cast<double>(conv.filter.extents().per_output()) / (pairs ? 2 : 1);
  const bool planar_output = conv.output.strides[Channel] != 1 && conv.output_channels() > 1;
  double per_position = 0;
  for (const Panel& panel : panels) {
    const int vectors = divide_up(panel.outputs, request.machine.simd.lanes);
    per_position += depth * (vectors == 1 ? 1.2 : vectors) + 4 * vectors;
    if (planar_output) per_position += kTransposingCost * panel.outputs / lanes;
  }
  const double staging = (is_read_in_place(conv) ? 0 : kStagingCost) + (pairs ? 2 : 0);
  const double bytes = static_cast<double>(conv.filter.extents().count()) * bytes_per_weight(format);
  return tiling.positions() * per_position + tiling.patch_pixels() * conv.input_channels() / lanes * staging +
         weight_traffic_cost(request.machine, bytes, tiling.count()) +
         repacking_cost(conv, static_cast<double>(conv.filter.extents().count()));
}

bool is_allowed(const Request& request, const Tiling& tiling, WeightFormat format) {
  const ConvWeights::Extents& filter = request.conv.filter.extents();
  if (!request.machine.simd.has(format)) return false;
  if (format == WeightFormat::Float16) {
    // Widening costs a little, which only a layer that waits for its weights gets back.
    const bool waits = tiling.positions() <= 32 && filter.count() * 4 > request.machine.cache_bytes;
    return waits && (request.precision == Precision::Mixed || request.precision == Precision::Fp16);
  }
  return format == WeightFormat::Float32 || (allows_bfloat16(request) && filter.inputs % 2 == 0);
}

}  // namespace

void propose_direct(const Request& request, std::vector<Proposal>& proposals) {
  const Routines& simd = request.machine.simd;
  const std::vector<Panel> panels = split_into_panels(request.conv, simd.lanes, simd.panel_vectors);
  const Tiling tiling = choose_tiling(request, panels);
  for (const WeightFormat format :
       {WeightFormat::Float32, WeightFormat::Float16, WeightFormat::Bfloat16Pairs}) {
    if (!is_allowed(request, tiling, format)) continue;
    proposals.push_back(
        {estimate(request, tiling, panels, format), [=](const Convolution& conv, const Setup& setup) {
           return std::make_unique<DirectKernel>(conv, setup, tiling, panels, format);
         }});
  }
}

}  // namespace impasto::cpu
