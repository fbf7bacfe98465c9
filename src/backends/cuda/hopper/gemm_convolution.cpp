#include "backends/cuda/hopper/gemm_convolution.h"

#include "backends/cuda/driver.h"
#include "backends/cuda/gemm/gemm_kernel.h"
#include "base/fail.h"

namespace impasto::cuda::hopper {
namespace {

CUtensorMap tensor_map(const Dispatch& dispatch, const View& source, const Convolution& conv,
                       const Schedule& schedule) {
  const auto extent = [&](ImageAxis axis) { return static_cast<cuuint64_t>(source.shape[axis]); };
  const auto bytes = [&](ImageAxis axis) -> cuuint64_t {
    return (source.shape[axis] > 1 ? source.strides[axis] : kVectorChannels) * sizeof(Half);
  };
  const auto box_of = [](int channels, int columns, int rows) {
    return std::array<cuuint32_t, 4>{static_cast<cuuint32_t>(channels), static_cast<cuuint32_t>(columns),
                                     static_cast<cuuint32_t>(rows), 1};
  };
  const std::array extents{extent(Channel), extent(Column), extent(Row), extent(Batch)};
  const std::array strides{bytes(Column), bytes(Row), bytes(Batch)};
  const std::array box =
      box_of(schedule.box_channel_steps * kStepChannels, schedule.box_columns * conv.columns.stride,
             schedule.box_rows * conv.rows.stride);
  const std::array steps = box_of(1, conv.columns.stride, conv.rows.stride);
  const CUtensorMapSwizzle swizzle = schedule.box_channel_steps == 4   ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : schedule.box_channel_steps == 2 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                                       : CU_TENSOR_MAP_SWIZZLE_32B;
  CUtensorMap map{};
  const CUresult status = driver().encode_tensor_map(
      &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, extents.size(), dispatch.address(source), extents.data(),
      strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    fail("CUDA failed while describing an image to the TMA: error {}", static_cast<int>(status));
  return map;
}

class GemmConvolution final : public GemmKernel {
 public:
  GemmConvolution(const GemmPlan& plan, const Gpu& gpu, const CompileContext& context)
      : GemmKernel(plan.conv, gpu, context), schedule_(plan.schedule), shared_limit_(gpu.shared_bytes) {}

  std::string name() const override {
    return "tma " + to_string(schedule_) + (shape_.has_fp32_epilogue ? ", fp32 epilogue" : "");
  }
  std::int64_t work_items() const override { return divide_up(schedule_.items(), schedule_.blocks); }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    launch_gemm(arguments_for(dispatch, stream), schedule_.epilogue, schedule_.blocks,
                schedule_.shared_bytes(), shared_limit_, stream);
  }

 private:
  /// Returns the k-steps of the last source. In fp16x3, the accumulators stay tiny until that source.
  int last_source_steps() const {
    return static_cast<int>(divide_up(conv_.sources.back().view.shape[Channel], kStepChannels)) *
           conv_.rows.taps * conv_.columns.taps;
  }

  Arguments arguments_for(const Dispatch& dispatch, const Stream& stream) const {
    const int pixel_bytes = schedule_.box_pixel_bytes();
    const int row_bytes = schedule_.box_columns * pixel_bytes;
    Arguments arguments{
        .segment_count = static_cast<int>(shape_.segments.size()),
        .row_stride = conv_.rows.stride,
        .column_stride = conv_.columns.stride,
        .phases = Phases(conv_),
        .box_channel_steps = schedule_.box_channel_steps,
        .box_bytes = schedule_.box_bytes(),
        .tile_boxes = schedule_.tile_boxes,
        .strip_bytes = schedule_.is_flat ? kStripPixels * pixel_bytes : row_bytes,
        .reads_once = conv_.is_pointwise() && schedule_.item_outputs == 1 && !conv_.accumulator_scale,
        .weights = weights_for(dispatch, stream),
        .stage_steps = schedule_.stage_steps,
        .weights_are_resident = schedule_.weights_are_resident,
        .run = schedule_.run,
        .shares_pixels = schedule_.shares_pixels,
        .is_flat = schedule_.is_flat,
        .strips = schedule_.strips,
        .output_tiles = SmallDivisor(schedule_.item_outputs),
        .tiles_across = SmallDivisor(schedule_.tiles_across),
        .tiles_down = SmallDivisor(schedule_.tiles_down),
        .images = schedule_.images,
        .first_item = static_cast<int>(dispatch.range.begin) * schedule_.blocks,
        .end_item = std::min(static_cast<int>(dispatch.range.end) * schedule_.blocks, schedule_.items()),
        .reversed_from = stream.is_reversed ? schedule_.items() / schedule_.item_outputs - 1 : 0,
        .results = schedule_.results,
        .boxes = schedule_.boxes,
        .weight_stages = schedule_.weights,
        .norm = LayerNormRstd(conv_),
        .first_flush = conv_.accumulator_scale
                           ? std::min(shape_.steps - last_source_steps() + kFlushSteps, shape_.steps)
                           : shape_.steps,
        .fp32_store = {dispatch, conv_},
        .split_result = {dispatch, conv_},
        .store = {dispatch, conv_},
        .tile_vectors = shape_.tile_vectors,
        .lane_shift = shape_.is_narrow(conv_) ? 2 : 3};
    std::ranges::transform(conv_.sources, arguments.sources, [&](const ConvolutionSource& source) {
      return tensor_map(dispatch, source.view, conv_, schedule_);
    });
    std::ranges::copy(shape_.segments, arguments.segments);
    std::ranges::copy(step_offsets(shape_, schedule_, arguments.segments), arguments.step_offsets);
    return arguments;
  }

  Schedule schedule_;
  int shared_limit_;
};

}  // namespace

std::optional<GemmPlan> plan_gemm(const Convolution& conv, const Gpu& gpu) {
  return gpu.has_wgmma ? cheapest_plan<GemmPlan>(conv, DataType::Float16, gpu, possible_schedules)
                       : std::nullopt;
}

std::unique_ptr<CudaKernel> make_gemm_convolution(const GemmPlan& plan, const Gpu& gpu,
                                                  const CompileContext& context) {
  return std::make_unique<GemmConvolution>(plan, gpu, context);
}

}  // namespace impasto::cuda::hopper
