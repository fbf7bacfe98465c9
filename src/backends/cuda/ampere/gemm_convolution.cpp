#include "backends/cuda/ampere/gemm_convolution.h"

#include <bit>

#include "backends/cuda/ampere/bands.h"
#include "backends/cuda/gemm/gemm_kernel.h"

namespace impasto::cuda::ampere {
namespace {

/// Makes the loads see a flattened convolution's pixels as rows of one strip, and the epilogue see them as
/// one column.
void fold_into_strips(Arguments& arguments) {
  for (Source& source : arguments.sources)
    source.image.row_stride = kStripPixels * source.image.column_stride;
  const int pixels = arguments.input_columns;
  arguments.last_row_columns = (pixels - 1) % kStripPixels + 1;
  arguments.input_rows = divide_up(pixels, kStripPixels);
  arguments.input_columns = kStripPixels;

  const auto transpose = [](auto& store) {
    std::swap(store.rows, store.columns);
    std::swap(store.output.row_stride, store.output.column_stride);
    for (auto& operand : store.operands) std::swap(operand.row_stride, operand.column_stride);
  };
  transpose(arguments.store);
  transpose(arguments.fp32_store);
  arguments.is_flat = true;
  arguments.fp32_store.row_phases = arguments.result_row_step = kStripPixels;
}

Source source_for(const Dispatch& dispatch, const View& view) {
  Source source{{dispatch, view}, static_cast<int>(view.shape[Channel])};
  if (view.type == DataType::Float16) return source;
  VectorImage& image = source.image;
  for (int* count : {&image.batch_stride, &image.row_stride, &image.column_stride, &source.channels})
    *count *= 2;
  return source;
}

class GemmConvolution final : public GemmKernel {
 public:
  GemmConvolution(const GemmPlan& plan, const Gpu& gpu, const CompileContext& context)
      : GemmKernel(plan.conv, gpu, context),
        schedule_(plan.schedule),
        table_(shape_, schedule_),
        bands_(upload(table_.bands)),
        accumulation_(accumulation_for(conv_, shape_, gpu)),
        shared_limit_(gpu.shared_bytes) {}

  std::string name() const override {
    return "multistage " + to_string(schedule_) +
           (accumulation_ == Accumulation::TwoStage ? ", two-stage accumulation"
            : shape_.has_fp32_sources               ? ", bf16x3"
                                                    : "");
  }
  std::int64_t work_items() const override { return divide_up(schedule_.items(), schedule_.blocks); }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    launch_gemm(arguments_for(dispatch, stream), schedule_.warp, schedule_.blocks, schedule_.shared_bytes(),
                shared_limit_, stream);
  }

 private:
  Arguments arguments_for(const Dispatch& dispatch, const Stream& stream) const {
    Arguments arguments{
        .input_rows = static_cast<int>(conv_.sources[0].rows()),
        .input_columns = static_cast<int>(conv_.sources[0].columns()),
        .last_row_columns = std::numeric_limits<int>::max(),
        .row_stride = conv_.rows.stride,
        .column_stride = conv_.columns.stride,
        .phases = Phases(conv_),
        .box_channel_steps = schedule_.box_channel_steps,
        .vector_shift = std::countr_zero(static_cast<unsigned>(schedule_.pixel_vectors())),
        .box_columns = SmallDivisor(schedule_.box_columns),
        .rows_at_once = schedule_.rows_at_once(),
        .row_bytes = schedule_.row_bytes(),
        .box_bytes = schedule_.box_bytes(),
        .bands = bands_.as<Band>(),
        .prologue_bands = table_.prologue,
        .band_count = static_cast<int>(table_.bands.size()) - 1,
        .weights = weights_for(dispatch, stream),
        .warp_stage_bytes = schedule_.weights.stage_bytes / schedule_.warps_across,
        .accumulation = accumulation_,
        .warps_across = schedule_.warps_across,
        .output_tiles = SmallDivisor(schedule_.output_tiles),
        .tiles_across = SmallDivisor(schedule_.tiles_across),
        .tiles_down = SmallDivisor(schedule_.tiles_down),
        .first_item = static_cast<int>(dispatch.range.begin) * schedule_.blocks,
        .end_item = std::min(static_cast<int>(dispatch.range.end) * schedule_.blocks, schedule_.items()),
        .reversed_from = stream.is_reversed ? schedule_.pixel_tiles() - 1 : 0,
        .boxes = schedule_.boxes,
        .weight_stages = schedule_.weights,
        .norm = LayerNormRstd(conv_),
        .result_row_step = conv_.rows.phases(),
        .store = {dispatch, conv_},
        .fp32_store = {dispatch, conv_},
        .tile_vectors = std::min(shape_.tile_vectors, schedule_.warp.panels * kPanelVectors)};
    std::ranges::transform(conv_.sources, arguments.sources, [&](const ConvolutionSource& source) {
      return source_for(dispatch, source.view);
    });
    std::ranges::copy(shape_.segments, arguments.segments);
    if (is_flat(conv_)) fold_into_strips(arguments);
    return arguments;
  }

  Schedule schedule_;
  BandTable table_;
  DeviceMemory bands_;
  Accumulation accumulation_;
  int shared_limit_;
};

}  // namespace

std::optional<GemmPlan> plan_gemm(const Convolution& conv, DataType type, const Gpu& gpu) {
  return cheapest_plan<GemmPlan>(conv, type, gpu, possible_schedules);
}

std::unique_ptr<CudaKernel> make_gemm_convolution(const GemmPlan& plan, const Gpu& gpu,
                                                  const CompileContext& context) {
  return std::make_unique<GemmConvolution>(plan, gpu, context);
}

}  // namespace impasto::cuda::ampere
