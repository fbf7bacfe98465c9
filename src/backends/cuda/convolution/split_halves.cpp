#include "backends/cuda/convolution/split_halves.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "backends/cuda/convolution/inner_dispatch.h"
#include "backends/cuda/convolution/split_sources.h"
#include "base/arithmetic.h"

namespace impasto::cuda {
namespace {

/// Where each source starts in a pixel of halves, in octets, and then their end.
std::vector<int> first_octets(const Convolution& conv) {
  std::vector<int> firsts{0};
  for (const ConvolutionSource& source : conv.sources)
    firsts.push_back(firsts.back() + static_cast<int>(divide_up(source.view.shape[Channel], kVectorWidth)));
  return firsts;
}

Shape shape_of_halves(const Convolution& conv) {
  return {conv.output.shape[Batch], conv.sources[0].rows(), conv.sources[0].columns(),
          std::int64_t{2} * kVectorWidth * first_octets(conv).back()};
}

/// The power of two by which the weights are multiplied. The kernel holds it, so that other plans find it.
std::shared_ptr<const int> weight_shift(const ConvWeights& filter, WeightCache& cache) {
  constexpr int kMaxShift = 60;
  return cache.get(filter, "shift of split halves", [&] {
    std::vector<float> weights(filter.extents().per_output());
    float largest = 0;
    for (int output = 0; output < filter.extents().outputs; ++output) {
      filter.read(output, weights);
      for (const float weight : weights)
        largest = std::max(largest, std::isfinite(weight) ? std::abs(weight) : 0);
    }
    return largest > 0 ? std::min(kScaledExponent - std::ilogb(largest), kMaxShift) : 0;
  });
}

/// The weights of a tap are those for [low inputs, high inputs, high inputs]. The small products come first,
/// since the tensor cores round each partial sum towards zero.
ConvWeights split_filter(const Convolution& conv, int shift) {
  const std::vector<int> firsts = first_octets(conv);
  const int channels = firsts.back() * kVectorWidth;
  std::vector<int> places;
  std::string key = "split halves";
  for (std::size_t source = 0; source < conv.sources.size(); ++source) {
    const std::int64_t count = conv.sources[source].view.shape[Channel];
    places.resize(places.size() + count);
    std::iota(places.end() - count, places.end(), firsts[source] * kVectorWidth);
    key += ' ' + std::to_string(count);
  }
  return conv.filter.with_mapped_taps(3 * channels, key,
                                      [places, channels, scale = std::ldexp(1.0F, shift)](
                                          std::span<const float> tap, std::span<float> parts) {
                                        std::ranges::fill(parts, 0.0F);
                                        for (std::size_t input = 0; input < tap.size(); ++input) {
                                          const float weight = tap[input] * scale;
                                          const auto high = static_cast<float>(Half(weight));
                                          parts[places[input]] = high / kLowHalfGain;
                                          parts[places[input] + channels] = weight - high;
                                          parts[places[input] + 2 * channels] = high;
                                        }
                                      });
}

/// The scratch memory holds the halves, the sums' factor, the maxima, and then what the inner kernel needs.
class SplitHalves final : public CudaKernel {
 public:
  SplitHalves(const Convolution& conv, Gpu gpu, const CompileContext& context,
              const MakeConvolution& make_kernel)
      : conv_(conv),
        gpu_(std::move(gpu)),
        first_extra_(static_cast<StorageId>(context.program.storages.size())),
        shift_(weight_shift(conv.filter, context.weights)) {
    const Shape shape = shape_of_halves(conv);
    const View halves{first_extra_, DataType::Float16, 0, shape, dense_strides(shape)};
    Convolution split = conv;
    split.sources = {{{halves}}, {{sliced(halves, Channel, shape[Channel] / 2, shape[Channel] / 2)}}};
    split.filter = split_filter(conv, *shift_);
    split.sum_factor = View{first_extra_ + 1, DataType::Float32};
    kernel_ = make_kernel(split);
  }

  bool has_kernel() const { return kernel_ != nullptr; }

  std::string name() const override { return "split halves, " + kernel_->name(); }
  std::size_t scratch_bytes() const override { return inner_offset() + kernel_->scratch_bytes(); }
  std::int64_t work_items() const override { return kernel_->work_items(); }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    if (dispatch.range.begin == 0) launch_split(split_arguments(dispatch), gpu_, stream);
    const InnerDispatch inner(dispatch, first_extra_, {0, factor_offset()}, inner_offset());
    // The products start where the split has just ended, which is still in the second-level cache.
    const bool is_whole = dispatch.range.end - dispatch.range.begin == work_items();
    kernel_->launch(inner.get(), {stream.handle, stream.overlaps_launches, is_whole});
  }

 private:
  std::size_t factor_offset() const {
    return round_up(element_count(shape_of_halves(conv_)) * sizeof(Half), kStorageAlignment);
  }
  std::size_t inner_offset() const {
    return factor_offset() + round_up((1 + kMaxSplitBlocks) * sizeof(float), kStorageAlignment);
  }

  SplitArguments split_arguments(const Dispatch& dispatch) const {
    const std::vector<int> firsts = first_octets(conv_);
    const Shape shape = shape_of_halves(conv_);
    auto* factor = reinterpret_cast<float*>(dispatch.scratch.address() + factor_offset());
    SplitArguments split{.load = {dispatch, conv_},
                         .octets = SmallDivisor(firsts.back()),
                         .columns = SmallDivisor(shape[Column]),
                         .rows = SmallDivisor(shape[Row]),
                         .count = static_cast<int>(element_count(shape) / 2 / kVectorWidth),
                         .halves = dispatch.scratch.address(),
                         .maxima = factor + 1,
                         .weight_factor = std::ldexp(1.0F, -*shift_),
                         .sum_factor = factor};
    std::ranges::copy(firsts, split.first_octets);
    return split;
  }

  Convolution conv_;
  Gpu gpu_;
  StorageId first_extra_;
  std::shared_ptr<const int> shift_;
  std::unique_ptr<CudaKernel> kernel_;
};

}  // namespace

std::unique_ptr<CudaKernel> make_split_halves(const Convolution& conv, const Gpu& gpu,
                                              const CompileContext& context,
                                              const MakeConvolution& make_kernel) {
  constexpr double kMinFlops = 1 << 21;
  constexpr int kMinTerms = 24;
  constexpr int kMinOutputs = 16;  // Plain kernels take as long for fewer.
  const double flops = flop_count(conv) * std::max(1.0, 1.0 * kMinOutputs / conv.output_channels());
  const bool pays = flops >= kMinFlops && conv.filter.extents().per_output() >= kMinTerms;
  if (!pays || conv.groups > 1 || conv.computed || context.mixes_weights || !fits_arguments(conv) ||
      element_count(shape_of_halves(conv)) > std::numeric_limits<int>::max())
    return nullptr;
  auto kernel = std::make_unique<SplitHalves>(conv, gpu, context, make_kernel);
  return kernel->has_kernel() ? std::move(kernel) : nullptr;
}

}  // namespace impasto::cuda
