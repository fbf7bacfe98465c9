#include "backends/cuda/hopper/gemm_convolution.h"

#include "backends/cuda/driver.h"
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
      box_of(schedule.box_depth * kStepChannels, schedule.box_columns * conv.columns.stride,
             schedule.box_rows * conv.rows.stride);
  const std::array steps = box_of(1, conv.columns.stride, conv.rows.stride);
  const CUtensorMapSwizzle swizzle = schedule.box_depth == 4   ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : schedule.box_depth == 2 ? CU_TENSOR_MAP_SWIZZLE_64B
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

/// Where sources are scaled, the scratch memory holds the weights times those factors.
class GemmConvolution final : public CudaKernel {
 public:
  GemmConvolution(const GemmPlan& plan, const Gpu& gpu, const CompileContext& context)
      : conv_(plan.conv),
        schedule_(plan.schedule),
        shape_(conv_),
        shared_limit_(gpu.shared_bytes),
        packed_(shape_.on_device(conv_, gpu, context)) {}

  std::string name() const override {
    return "tma " + to_string(schedule_) + (shape_.has_float_results ? ", fp32 epilogue" : "");
  }
  std::size_t scratch_bytes() const override { return is_scaled() ? shape_.weight_bytes() : 0; }
  std::int64_t work_items() const override { return divide_up(schedule_.items(), schedule_.blocks); }

  std::vector<PackedNumbers> packed_numbers() override {
    return {{packed_->data(), shape_.weight_bytes(), PackedNumbers::Format::Float16},
            {bias(), sizeof(float) * shape_.padded_tiles() * kTileOutputs}};
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    if (is_scaled() && dispatch.range.begin == 0) scale_weights(dispatch, stream);
    launch_gemm(arguments_for(dispatch), schedule_.epilogue, schedule_.blocks, schedule_.shared_bytes(),
                shared_limit_, stream);
  }

 private:
  std::byte* bias() const { return packed_->data() + shape_.weight_bytes(); }
  bool is_scaled() const { return std::ranges::any_of(conv_.sources, &ConvolutionSource::is_transformed); }

  /// In split halves, the sums are tiny until the last source.
  int last_source_steps() const {
    return static_cast<int>(divide_up(conv_.sources.back().view.shape[Channel], kStepChannels)) *
           conv_.rows.taps * conv_.columns.taps;
  }

  void scale_weights(const Dispatch& dispatch, const Stream& stream) const {
    ScaleArguments scaling{.weights = packed_->data(),
                           .scaled = dispatch.scratch.address(),
                           .steps = shape_.steps,
                           .output_tiles = shape_.padded_tiles(),
                           .overflow = OverflowFlag(dispatch)};
    for (std::size_t index = 0; index < conv_.sources.size(); ++index) {
      const ConvolutionSource& source = conv_.sources[index];
      scaling.scales[index] = source.scale ? dispatch.address<float>(*source.scale) : nullptr;
      scaling.channels[index] = static_cast<int>(source.view.shape[Channel]);
    }
    std::ranges::copy(shape_.segments, scaling.segments);
    launch_weight_scaling(scaling, stream);
  }

  Arguments arguments_for(const Dispatch& dispatch) const {
    const int pixel_bytes = schedule_.box_pixel_bytes();
    const int row_bytes = schedule_.box_columns * pixel_bytes;
    const PixelNorm norm = conv_.layer_norm.value_or(PixelNorm{});
    Arguments arguments{
        .segment_count = static_cast<int>(shape_.segments.size()),
        .row_stride = conv_.rows.stride,
        .column_stride = conv_.columns.stride,
        .box_depth = schedule_.box_depth,
        .box_bytes = schedule_.box_bytes(),
        .tile_boxes = schedule_.tile_boxes,
        .strip_bytes = schedule_.is_flat ? kStripPixels * pixel_bytes : row_bytes,
        .weights = is_scaled() ? dispatch.scratch.address() : packed_->data(),
        .bias = reinterpret_cast<const float*>(bias()),
        .steps = shape_.steps,
        .stage_steps = schedule_.stage_steps,
        .weights_are_resident = schedule_.weights_are_resident,
        .weights_are_computed = is_scaled(),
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
        .results = schedule_.results,
        .boxes = schedule_.boxes,
        .weight_stages = schedule_.weights,
        .has_norm = conv_.layer_norm.has_value(),
        .norm_centers = norm.centers,
        .norm_epsilon = norm.epsilon,
        .channel_share = 1 / static_cast<float>(conv_.input_channels()),
        .first_flush = conv_.sum_factor
                           ? std::min(shape_.steps - last_source_steps() + kFlushSteps, shape_.steps)
                           : shape_.steps,
        .float_store = {dispatch, conv_},
        .store = {dispatch, conv_},
        .tile_vectors = shape_.tile_vectors,
        .lane_shift = shape_.is_narrow(conv_) ? 2 : 3,
        .phase_vectors = SmallDivisor(shape_.phase_vectors),
        .column_phases = SmallDivisor(conv_.columns.phases()),
        .row_phases = conv_.rows.phases()};
    const auto narrow = [](int origin) { return static_cast<short>(origin); };
    std::ranges::transform(conv_.sources, arguments.sources, [&](const ConvolutionSource& source) {
      return tensor_map(dispatch, source.view, conv_, schedule_);
    });
    std::ranges::copy(shape_.segments, arguments.segments);
    std::ranges::copy(step_offsets(shape_, schedule_, arguments.segments), arguments.step_offsets);
    std::ranges::transform(conv_.rows.origins, arguments.row_origins, narrow);
    std::ranges::transform(conv_.columns.origins, arguments.column_origins, narrow);
    return arguments;
  }

  Convolution conv_;
  Schedule schedule_;
  GemmShape shape_;
  int shared_limit_;
  std::shared_ptr<const DeviceMemory> packed_;
};

}  // namespace

std::optional<GemmPlan> plan_gemm(const Convolution& conv, const Gpu& gpu) {
  std::optional<GemmPlan> best;
  if (!gpu.has_wgmma || !fits_gemm(conv)) return best;
  for (Convolution& form : gemm_forms(conv)) {
    const std::vector<Schedule> schedules = possible_schedules(form, GemmShape(form), gpu);
    const auto fastest = std::ranges::min_element(schedules, {}, &Schedule::cycles);
    if (fastest != schedules.end() && (!best || fastest->cycles < best->schedule.cycles))
      best = {std::move(form), *fastest};
  }
  return best;
}

std::unique_ptr<CudaKernel> make_gemm_convolution(const GemmPlan& plan, const Gpu& gpu,
                                                  const CompileContext& context) {
  return std::make_unique<GemmConvolution>(plan, gpu, context);
}

}  // namespace impasto::cuda::hopper
