#include "backends/cuda/tensor_cores/tiny_map.h"

#include "backends/cuda/tensor_cores/staging.h"

namespace impasto::cuda {
namespace {

bool is_tiny(const Convolution& conv, const WeightMatrix& matrix) {
  constexpr int kMostImages = 4;  // Each reads the weights again.
  constexpr int kMostInputPixels = 64;
  const ConvolutionSource& input = conv.sources[0];
  return conv.groups == 1 && !conv.max_pool && conv.output.shape[Batch] <= kMostImages &&
         phase_rows(conv) * phase_columns(conv) <= kTinyPixels && conv.phases() <= kTinyWarps &&
         input.rows() * input.columns() <= kMostInputPixels && conv.output_channels() % kPlaceWidth == 0 &&
         matrix.height / (matrix.rows.taps * matrix.columns.taps) <= kTinyThreads &&
         std::ranges::all_of(conv.sources, is_read_in_place);
}

/// One share for each tap of the phase that sees a pixel, with no planes yet.
std::vector<TapShare> taps_of(const Convolution& conv, const WeightMatrix& matrix, int phase) {
  const bool is_joint = matrix.blocks.size() == 1;
  const WeightMatrix::Block& block = matrix.blocks[is_joint ? 0 : phase];
  const int first_column = phase * (is_joint ? conv.output_channels() : matrix.block_width);
  const auto rows = static_cast<int>(conv.sources[0].rows());
  const auto columns = static_cast<int>(conv.sources[0].columns());
  const auto across = static_cast<int>(phase_columns(conv));
  const auto position = [&](const WeightMatrix::Axis& axis, int origin, int output, int tap, int extent) {
    return resolve_border(origin + output * axis.stride + tap * axis.dilation, extent, conv.border);
  };

  std::vector<TapShare> taps;
  for (int tap = 0; tap < matrix.rows.taps * matrix.columns.taps; ++tap) {
    TapShare share{tap * matrix.width() + first_column};
    std::ranges::fill(share.pixels, rows * columns);
    for (int pixel = 0; pixel < phase_rows(conv) * across; ++pixel) {
      const int row =
          position(matrix.rows, block.row_origin, pixel / across, tap / matrix.columns.taps, rows);
      const int column =
          position(matrix.columns, block.column_origin, pixel % across, tap % matrix.columns.taps, columns);
      if (row >= 0 && column >= 0) share.pixels[pixel] = static_cast<std::uint8_t>(row * columns + column);
    }
    if (std::ranges::min(share.pixels) < rows * columns) taps.push_back(share);
  }
  return taps;
}

/// Warps that are left over divide the planes of each tap. False if there are more taps than warps.
bool deal_out_taps(const Convolution& conv, const WeightMatrix& matrix, TinyMapArguments& arguments) {
  arguments.phase_warps = kTinyWarps / conv.phases();
  for (int phase = 0; phase < conv.phases(); ++phase) {
    const std::vector<TapShare> taps = taps_of(conv, matrix, phase);
    if (taps.empty() || std::ssize(taps) > arguments.phase_warps) return false;
    const int pieces = arguments.phase_warps / static_cast<int>(taps.size());
    const int piece_planes = round_up(divide_up(arguments.planes, pieces), kTinyStepPlanes);
    int warp = phase * arguments.phase_warps;
    for (TapShare share : taps) {
      for (int first = 0; first < arguments.planes; first += piece_planes) {
        share.first_plane = static_cast<short>(first);
        share.end_plane = static_cast<short>(std::min(first + piece_planes, arguments.planes));
        arguments.shares[warp++] = share;
      }
    }
  }
  return true;
}

/// Two quads load at once, for neighbouring results. This puts their pixels into different banks.
int padded_pixel_bytes(int planes, int column_stride) {
  constexpr int kBankBytes = 128;
  return round_up(planes * kOctetBytes, kBankBytes) + (column_stride == 2 ? kBankBytes / 4 : kBankBytes / 2);
}

class TinyMapConvolution final : public CudaKernel {
 public:
  TinyMapConvolution(Convolution conv, const TinyMapArguments& layout,
                     std::shared_ptr<const DeviceMemory> weights, const Gpu& gpu)
      : conv_(std::move(conv)),
        layout_(layout),
        shared_limit_(gpu.shared_bytes),
        weights_(std::move(weights)),
        bias_(upload(conv_.bias)) {}

  std::string name() const override { return "mma tiny map"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const LoadArguments load(dispatch, conv_);
    TinyMapArguments arguments = layout_;
    std::ranges::transform(load.sources, arguments.sources,
                           [&](const SourceRef& source) { return in_place(source, load.columns); });
    arguments.weights = weights_->data();
    arguments.bias = bias_.as<float>();
    arguments.store = {dispatch, conv_};
    if (conv_.norm) arguments.norm = {dispatch, *conv_.norm};
    launch_tiny_map(arguments, static_cast<int>(conv_.output.shape[Batch]), shared_limit_, stream);
  }

 private:
  Convolution conv_;
  TinyMapArguments layout_;  ///< All but the addresses.
  int shared_limit_;
  std::shared_ptr<const DeviceMemory> weights_;
  DeviceMemory bias_;
};

}  // namespace

std::unique_ptr<Kernel> make_tiny_map_convolution(const Convolution& conv, const WeightMatrix& matrix,
                                                  const Gpu& gpu, const CompileContext& context) {
  if (!is_tiny(conv, matrix)) return nullptr;
  const ConvolutionSource& input = conv.sources[0];
  TinyMapArguments layout{
      .input_pixels = static_cast<int>(input.rows() * input.columns()),
      .column_reciprocal = divide_up(1 << 16, static_cast<int>(input.columns())),
      .plane_weight_bytes = matrix.rows.taps * matrix.columns.taps * matrix.width() * kOctetBytes,
      .phase_columns = static_cast<int>(phase_columns(conv))};
  for (std::size_t source = 0; source < matrix.parts.size(); ++source) {
    layout.planes += matrix.parts[source].planes;
    layout.end_planes[source] = static_cast<short>(layout.planes);
  }
  layout.pixel_bytes = padded_pixel_bytes(layout.planes, conv.columns.stride);
  if (layout.shared_bytes() > gpu.shared_bytes || !deal_out_taps(conv, matrix, layout)) return nullptr;
  return std::make_unique<TinyMapConvolution>(conv, layout, matrix.on_device(conv, gpu, context.weights),
                                              gpu);
}

}  // namespace impasto::cuda
