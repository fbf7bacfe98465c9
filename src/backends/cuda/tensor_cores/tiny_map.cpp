#include "backends/cuda/tensor_cores/tiny_map.h"

#include "backends/cuda/tensor_cores/staging.h"

namespace impasto::cuda {
namespace {

/// Returns a pixel's offset in shared memory. Zero padding is read from the banks that a pixel in its place
/// would have.
std::uint16_t offset_with_border(const TinyInput& input, int row, int column, Border border) {
  const int inner_row = resolve_border(row, input.rows, border);
  const int inner_column = resolve_border(column, input.columns, border);
  if (inner_row >= 0 && inner_column >= 0) return input.offset(inner_row, inner_column);
  return modulo(input.offset(row % kBankPeriod, column % kBankPeriod), kBankPeriod);
}

/// Returns one `TapSlice`, with no planes yet, for each tap of the phase that reads a pixel of the image.
std::vector<TapSlice> taps_of(const Convolution& conv, const WeightMatrix& matrix, const TinyInput& input,
                              int phase) {
  const bool is_joint = matrix.blocks.size() == 1;
  const WeightMatrix::Block& block = matrix.blocks[is_joint ? 0 : phase];
  const int first_column = phase * (is_joint ? conv.output_channels() : matrix.block_width);
  const auto across = static_cast<int>(phase_columns(conv));

  std::vector<TapSlice> taps;
  for (int tap = 0; tap < matrix.rows.taps * matrix.columns.taps; ++tap) {
    const int top = block.row_origin + tap / matrix.columns.taps * matrix.rows.dilation;
    const int left = block.column_origin + tap % matrix.columns.taps * matrix.columns.dilation;
    TapSlice slice{tap * matrix.width() + first_column};
    for (int pixel = 0; pixel < phase_rows(conv) * across; ++pixel) {
      const int row = top + pixel / across * matrix.rows.stride;
      const int column = left + pixel % across * matrix.columns.stride;
      slice.pixels[pixel] = offset_with_border(input, row, column, conv.border);
    }
    if (std::ranges::max(slice.pixels) >= input.zeros()) taps.push_back(slice);
  }
  return taps;
}

/// Assigns the taps to warps. Spare warps divide the planes of each tap. Returns false if there are more taps
/// than warps.
bool assign_taps(const Convolution& conv, const WeightMatrix& matrix, TinyMapArguments& arguments) {
  const int steps = arguments.input.planes / kTinyStepPlanes;
  arguments.phase_warps = kTinyWarps / conv.phases();
  for (int phase = 0; phase < conv.phases(); ++phase) {
    const std::vector<TapSlice> taps = taps_of(conv, matrix, arguments.input, phase);
    if (taps.empty() || std::ssize(taps) > arguments.phase_warps) return false;
    const int warp_steps = divide_up(steps, arguments.phase_warps / static_cast<int>(taps.size()));
    int warp = phase * arguments.phase_warps;
    for (TapSlice slice : taps) {
      for (int first = 0; first < steps; first += warp_steps) {
        slice.first_plane = static_cast<short>(first * kTinyStepPlanes);
        slice.steps = static_cast<short>(std::min(warp_steps, steps - first));
        arguments.slices[warp++] = slice;
      }
    }
  }
  return true;
}

class TinyMapConvolution final : public CudaKernel {
 public:
  TinyMapConvolution(Convolution conv, const TinyMapArguments& layout, DeviceWeights weights, const Gpu& gpu)
      : conv_(std::move(conv)),
        layout_(layout),
        shared_limit_(gpu.shared_bytes),
        weights_(std::move(weights)),
        bias_(upload(conv_.bias)) {}

  std::string name() const override { return "mma tiny map"; }

  std::vector<PackedWeightSpan> packed_weights() override {
    return {weights_.packed_span(), bias_.packed_span(DataType::Float32)};
  }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const LoadArguments load(dispatch, conv_);
    TinyMapArguments arguments = layout_;
    std::ranges::transform(load.sources, arguments.sources,
                           [&](const SourceRef& source) { return in_place(source, load.columns); });
    arguments.weights = weights_.data();
    arguments.bias = bias_.as<float>();
    arguments.store = {dispatch, conv_};
    if (conv_.norm) arguments.norm = {dispatch, *conv_.norm};
    launch_tiny_map(arguments, static_cast<int>(conv_.output.shape[Batch]), shared_limit_,
                    weights_.refresh(dispatch, stream));
  }

 private:
  Convolution conv_;
  TinyMapArguments layout_;  ///< The kernel's arguments without the addresses.
  int shared_limit_;
  DeviceWeights weights_;
  DeviceMemory bias_;
};

}  // namespace

bool is_tiny_map(const Convolution& conv) {
  constexpr int kMaxImages = 4;  // Each image reads the weights again.
  constexpr int kMaxInputPixels = 64;
  const auto has_whole_vectors = [](const ConvolutionSource& source) {
    return is_read_in_place(source) && source.view.shape[Channel] % kHalf8Width == 0;
  };
  const ConvolutionSource& input = conv.sources[0];
  return conv.groups == 1 && (!conv.norm || conv.norm->group_size == 1) && !conv.max_pool &&
         !conv.accumulator_scale && conv.output.shape[Batch] <= kMaxImages &&
         phase_rows(conv) * phase_columns(conv) <= kTinyPixels && conv.phases() <= kTinyPhases &&
         input.rows() * input.columns() <= kMaxInputPixels && conv.output_channels() % kPlaceWidth == 0 &&
         std::ranges::all_of(conv.sources, has_whole_vectors);
}

std::unique_ptr<CudaKernel> make_tiny_map_convolution(const Convolution& conv, const WeightMatrix& matrix,
                                                      const Gpu& gpu, const CompileContext& context) {
  if (!is_tiny_map(conv)) return nullptr;
  const auto columns = static_cast<int>(conv.sources[0].columns());
  TinyMapArguments layout{
      .input = {static_cast<int>(conv.sources[0].rows()), columns, 0, conv.columns.stride > 1},
      .column_reciprocal = divide_up(1 << 16, columns),
      .weight_order = matrix.order(),
      .plane_weight_bytes = matrix.rows.taps * matrix.columns.taps * matrix.width() * kHalf8Bytes,
      .phase_columns = static_cast<int>(phase_columns(conv)),
      .phase_pixels = static_cast<int>(phase_rows(conv) * phase_columns(conv)),
      .inverse_pixels = 1 / static_cast<double>(conv.result_rows() * conv.result_columns())};
  for (std::size_t source = 0; source < matrix.source_rows.size(); ++source) {
    layout.input.planes += matrix.source_rows[source].planes;
    layout.end_planes[source] = static_cast<short>(layout.input.planes);
  }
  const bool fits = layout.input.planes % kTinyStepPlanes == 0 && layout.input.zeros() <= kTinyThreads &&
                    layout.shared_bytes() <= gpu.shared_bytes;
  if (!fits || !assign_taps(conv, matrix, layout)) return nullptr;
  const int max_steps = std::ranges::max(layout.slices, {}, &TapSlice::steps).steps;
  layout.stash_bytes = std::max(max_steps - kTinyHeldSteps, 0) * kTinyStepBytes;
  if (layout.shared_bytes() > gpu.shared_bytes) layout.stash_bytes = 0;
  return std::make_unique<TinyMapConvolution>(conv, layout, matrix.on_device(conv, gpu, context.weights),
                                              gpu);
}

}  // namespace impasto::cuda
