#include "backends/cuda/tensor_cores/tiny_map.h"

#include "backends/cuda/tensor_cores/staging.h"

namespace impasto::cuda {
namespace {

/// The zeros of a border are read from the banks that a pixel in that place would have.
std::uint16_t offset_with_border(const TinyInput& input, int row, int column, Border border) {
  const int inner_row = resolve_border(row, input.rows, border);
  const int inner_column = resolve_border(column, input.columns, border);
  if (inner_row >= 0 && inner_column >= 0) return input.offset(inner_row, inner_column);
  return modulo(input.offset(row % kBankOctets, column % kBankOctets), kBankOctets);
}

/// One share for each tap of the phase that sees a pixel, with no planes yet.
std::vector<TapShare> taps_of(const Convolution& conv, const WeightMatrix& matrix, const TinyInput& input,
                              int phase) {
  const bool is_joint = matrix.blocks.size() == 1;
  const WeightMatrix::Block& block = matrix.blocks[is_joint ? 0 : phase];
  const int first_column = phase * (is_joint ? conv.output_channels() : matrix.block_width);
  const auto across = static_cast<int>(phase_columns(conv));

  std::vector<TapShare> taps;
  for (int tap = 0; tap < matrix.rows.taps * matrix.columns.taps; ++tap) {
    const int top = block.row_origin + tap / matrix.columns.taps * matrix.rows.dilation;
    const int left = block.column_origin + tap % matrix.columns.taps * matrix.columns.dilation;
    TapShare share{tap * matrix.width() + first_column};
    for (int pixel = 0; pixel < phase_rows(conv) * across; ++pixel) {
      const int row = top + pixel / across * matrix.rows.stride;
      const int column = left + pixel % across * matrix.columns.stride;
      share.pixels[pixel] = offset_with_border(input, row, column, conv.border);
    }
    if (std::ranges::max(share.pixels) >= input.zeros()) taps.push_back(share);
  }
  return taps;
}

/// Warps that are left over divide the planes of each tap. False if there are more taps than warps.
bool deal_out_taps(const Convolution& conv, const WeightMatrix& matrix, TinyMapArguments& arguments) {
  const int steps = arguments.input.planes / kTinyStepPlanes;
  arguments.phase_warps = kTinyWarps / conv.phases();
  for (int phase = 0; phase < conv.phases(); ++phase) {
    const std::vector<TapShare> taps = taps_of(conv, matrix, arguments.input, phase);
    if (taps.empty() || std::ssize(taps) > arguments.phase_warps) return false;
    const int warp_steps = divide_up(steps, arguments.phase_warps / static_cast<int>(taps.size()));
    int warp = phase * arguments.phase_warps;
    for (TapShare share : taps) {
      for (int first = 0; first < steps; first += warp_steps) {
        share.first_plane = static_cast<short>(first * kTinyStepPlanes);
        share.steps = static_cast<short>(std::min(warp_steps, steps - first));
        arguments.shares[warp++] = share;
      }
    }
  }
  return true;
}

class TinyMapConvolution final : public CudaKernel {
 public:
  TinyMapConvolution(Convolution conv, const TinyMapArguments& layout, DeviceFilter weights, const Gpu& gpu)
      : conv_(std::move(conv)),
        layout_(layout),
        shared_limit_(gpu.shared_bytes),
        weights_(std::move(weights)),
        bias_(upload(conv_.bias)) {}

  std::string name() const override { return "mma tiny map"; }

  std::vector<PackedWeightSpan> packed_weights() override {
    return {weights_.numbers(), bias_.numbers(DataType::Float32)};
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
  TinyMapArguments layout_;  ///< All but the addresses.
  int shared_limit_;
  DeviceFilter weights_;
  DeviceMemory bias_;
};

}  // namespace

bool is_tiny_map(const Convolution& conv) {
  constexpr int kMaxImages = 4;  // Each reads the weights again.
  constexpr int kMaxInputPixels = 64;
  const auto has_whole_octets = [](const ConvolutionSource& source) {
    return is_read_in_place(source) && source.view.shape[Channel] % kOctet == 0;
  };
  const ConvolutionSource& input = conv.sources[0];
  return conv.groups == 1 && !conv.max_pool && !conv.sum_factor && conv.output.shape[Batch] <= kMaxImages &&
         phase_rows(conv) * phase_columns(conv) <= kTinyPixels && conv.phases() <= kTinyPhases &&
         input.rows() * input.columns() <= kMaxInputPixels && conv.output_channels() % kPlaceWidth == 0 &&
         std::ranges::all_of(conv.sources, has_whole_octets);
}

std::unique_ptr<CudaKernel> make_tiny_map_convolution(const Convolution& conv, const WeightMatrix& matrix,
                                                      const Gpu& gpu, const CompileContext& context) {
  if (!is_tiny_map(conv)) return nullptr;
  const auto columns = static_cast<int>(conv.sources[0].columns());
  TinyMapArguments layout{
      .input = {static_cast<int>(conv.sources[0].rows()), columns, 0, conv.columns.stride > 1},
      .column_reciprocal = divide_up(1 << 16, columns),
      .weight_order = matrix.order(),
      .plane_weight_bytes = matrix.rows.taps * matrix.columns.taps * matrix.width() * kOctetBytes,
      .phase_columns = static_cast<int>(phase_columns(conv)),
      .phase_pixels = static_cast<int>(phase_rows(conv) * phase_columns(conv)),
      .pixel_share = 1 / static_cast<double>(conv.result_rows() * conv.result_columns())};
  for (std::size_t source = 0; source < matrix.parts.size(); ++source) {
    layout.input.planes += matrix.parts[source].planes;
    layout.end_planes[source] = static_cast<short>(layout.input.planes);
  }
  const bool fits = layout.input.planes % kTinyStepPlanes == 0 && layout.input.zeros() <= kTinyThreads &&
                    layout.shared_bytes() <= gpu.shared_bytes;
  if (!fits || !deal_out_taps(conv, matrix, layout)) return nullptr;
  const int most_steps = std::ranges::max(layout.shares, {}, &TapShare::steps).steps;
  layout.stash_bytes = std::max(most_steps - kTinyHeldSteps, 0) * kTinyStepBytes;
  if (layout.shared_bytes() > gpu.shared_bytes) layout.stash_bytes = 0;
  return std::make_unique<TinyMapConvolution>(conv, layout, matrix.on_device(conv, gpu, context.weights),
                                              gpu);
}

}  // namespace impasto::cuda
