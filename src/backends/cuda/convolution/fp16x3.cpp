#include "backends/cuda/convolution/fp16x3.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "backends/cuda/convolution/fp16x3_split.h"
#include "backends/cuda/convolution/inner_dispatch.h"
#include "base/arithmetic.h"

namespace impasto::cuda {
namespace {

/// Returns where each source starts in a split pixel, in half8 units, followed by the end of the last one.
std::vector<int> source_offsets(const Convolution& conv) {
  std::vector<int> firsts{0};
  for (const ConvolutionSource& source : conv.sources)
    firsts.push_back(firsts.back() + static_cast<int>(divide_up(source.view.shape[Channel], kVectorWidth)));
  return firsts;
}

int padded_channels(const Convolution& conv) { return kVectorWidth * source_offsets(conv).back(); }

/// Returns the shape of the split pixels. A cache has room for the sources of later layers too.
Shape split_shape(const Convolution& conv) {
  return {conv.output.shape[Batch], conv.sources[0].rows(), conv.sources[0].columns(),
          2 * (conv.source_cache ? conv.source_cache->memory.shape.back() : padded_channels(conv))};
}

/// Returns the exponent of the power of two that scales the weights. The kernel holds the result, so that
/// other plans find it in the cache.
std::shared_ptr<const int> weight_shift(const ConvWeights& filter, WeightCache& cache) {
  constexpr int kMaxShift = 60;
  return cache.get(filter, "fp16x3 shift", [&] {
    std::vector<float> weights(filter.extents().per_output());
    float max_abs = 0;
    for (int output = 0; output < filter.extents().outputs; ++output) {
      filter.read(output, weights);
      for (const float weight : weights)
        max_abs = std::max(max_abs, std::isfinite(weight) ? std::abs(weight) : 0);
    }
    return max_abs > 0 ? std::min(kScaledExponent - std::ilogb(max_abs), kMaxShift) : 0;
  });
}

/// Returns weights whose taps multiply [low inputs, high inputs, high inputs]. The small products come first,
/// since tensor cores round each partial sum towards zero.
ConvWeights split_weights(const Convolution& conv, int shift) {
  const std::vector<int> firsts = source_offsets(conv);
  const int channels = firsts.back() * kVectorWidth;
  std::vector<int> places;
  std::string key = "fp16x3";
  for (std::size_t source = 0; source < conv.sources.size(); ++source) {
    const std::int64_t count = conv.sources[source].view.shape[Channel];
    places.resize(places.size() + count);
    std::iota(places.end() - count, places.end(), firsts[source] * kVectorWidth);
    key += ' ' + std::to_string(count);
  }
  return conv.filter.with_mapped_taps(
      3 * channels, key,
      [places, channels, scale = std::ldexp(1.0F, shift)](std::span<const float> tap,
                                                          std::span<float> parts) {
        std::ranges::fill(parts, 0.0F);
        for (std::size_t input = 0; input < tap.size(); ++input) {
          const float weight = tap[input] * scale;
          const auto high = static_cast<float>(Half(weight));
          parts[channels - round_up(places[input] + 1, kVectorWidth) + places[input] % kVectorWidth] =
              high / kLowPartGain;
          parts[places[input] + channels] = weight - high;
          parts[places[input] + 2 * channels] = high;
        }
      });
}

/// The split pixels are the storage `parts`, and the accumulators' scale factor is the next one.
Convolution split_convolution(const Convolution& conv, StorageId parts, int shift) {
  const Shape shape = split_shape(conv);
  const View pixels{parts, DataType::Float16, 0, shape, dense_strides(shape)};
  const int channels = padded_channels(conv);
  Convolution split = conv;
  split.sources = {{{sliced(pixels, Channel, shape[Channel] / 2 - channels, 2 * channels)}},
                   {{sliced(pixels, Channel, shape[Channel] / 2, channels)}}};
  split.source_cache.reset();
  split.filter = split_weights(conv, shift);
  split.accumulator_scale = View{parts + 1, DataType::Float32};
  return split;
}

/// The layout of a `SourceCache`. Its split pixels are followed by two rows of floats.
class Cache {
 public:
  static constexpr int kExtraRows = 2;

  Cache(const Dispatch& dispatch, const View& memory)
      : first_(dispatch.address<float>(memory)), rows_(memory.shape[0]), channels_(memory.shape[1]) {}

  SplitPixels pixels() const { return {reinterpret_cast<std::byte*>(first_), static_cast<int>(channels_)}; }
  /// Returns the amax of the first `sources` sources together.
  float* maximum_of_first(std::int64_t sources) const { return extra_row(0) + sources - 1; }
  /// Returns the amax of the source that starts at `channel`, if the layer that computed it has split it.
  float* maximum_at(std::int64_t channel) const { return extra_row(1) + channel; }

 private:
  float* extra_row(int row) const { return first_ + (rows_ - kExtraRows + row) * channels_; }

  float* first_;
  std::int64_t rows_;
  std::int64_t channels_;
};

/// The scratch memory holds the split inputs unless a cache does, the accumulators' scale factor, the blocks'
/// maxima, and then the inner kernel's scratch memory.
class Fp16x3Convolution final : public CudaKernel {
 public:
  Fp16x3Convolution(const Convolution& conv, Gpu gpu, const CompileContext& context,
                    const MakeConvolution& make_kernel)
      : conv_(conv),
        gpu_(std::move(gpu)),
        first_extra_(static_cast<StorageId>(context.program.storages.size())),
        shift_(weight_shift(conv.filter, context.weights)),
        kernel_(make_kernel(split_convolution(conv, first_extra_, *shift_))) {}

  std::string name() const override { return "fp16x3, " + kernel_->name(); }
  std::size_t scratch_bytes() const override { return inner_offset() + kernel_->scratch_bytes(); }
  std::int64_t work_items() const override { return kernel_->work_items(); }
  bool is_reversible() const override { return conv_.source_cache && conv_.source_cache->has_last_source; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    if (dispatch.range.begin == 0) launch_fp16x3_split(split_arguments(dispatch), gpu_, stream);
    InnerDispatch inner(dispatch, first_extra_, {0, factor_offset()}, inner_offset());
    inner.move_storage(first_extra_, parts(dispatch));
    // After a pass that splits, the GEMM runs in reverse, so that it starts with the pixels in the L2 cache.
    const bool is_whole = dispatch.range.end - dispatch.range.begin == work_items();
    kernel_->launch(inner.get(), {stream.handle, stream.overlaps_launches,
                                  is_reversible() ? stream.is_reversed : is_whole});
  }

 private:
  Location parts(const Dispatch& dispatch) const {
    return conv_.source_cache ? dispatch.storages[conv_.source_cache->memory.storage] : dispatch.scratch;
  }
  std::size_t split_bytes() const { return element_count(split_shape(conv_)) * sizeof(Half); }
  std::size_t factor_offset() const {
    return conv_.source_cache ? 0 : round_up(split_bytes(), kStorageAlignment);
  }
  std::size_t inner_offset() const {
    return factor_offset() + round_up((1 + kMaxSplitBlocks) * sizeof(float), kStorageAlignment);
  }

  Fp16x3SplitArguments split_arguments(const Dispatch& dispatch) const {
    const std::vector<int> firsts = source_offsets(conv_);
    const Shape shape = split_shape(conv_);
    auto* factor = reinterpret_cast<float*>(dispatch.scratch.address() + factor_offset());
    const int ready = conv_.source_cache ? conv_.source_cache->ready_sources : 0;
    const auto pixels = static_cast<int>(element_count(shape) / shape[Channel]);
    const auto range_from = [&](int source) {
      return SplitRange{firsts[source], SmallDivisor(firsts.back() - firsts[source]),
                        pixels * (firsts.back() - firsts[source])};
    };
    Fp16x3SplitArguments split{.load = {dispatch, conv_},
                               .all = range_from(0),
                               .fresh = range_from(ready),
                               .columns = SmallDivisor(shape[Column]),
                               .rows = SmallDivisor(shape[Row]),
                               .pixels = {parts(dispatch).address(), static_cast<int>(shape[Channel] / 2)},
                               .maxima = factor + 1,
                               .result_maximum = SplitResult(dispatch, conv_).maximum,
                               .weight_factor = std::ldexp(1.0F, -*shift_),
                               .accumulator_scale = factor};
    if (conv_.source_cache) {
      const Cache cache(dispatch, conv_.source_cache->memory);
      if (ready > 0) split.ready_maximum = cache.maximum_of_first(ready);
      split.maximum = cache.maximum_of_first(std::ssize(conv_.sources));
      if (conv_.source_cache->has_last_source)
        split.fresh_maximum = cache.maximum_at(std::int64_t{firsts[ready]} * kVectorWidth);
    }
    std::ranges::copy(firsts, split.source_offsets);
    return split;
  }

  Convolution conv_;
  Gpu gpu_;
  StorageId first_extra_;
  std::shared_ptr<const int> shift_;
  std::unique_ptr<CudaKernel> kernel_;
};

}  // namespace

SplitResult::SplitResult(const Dispatch& dispatch, const Convolution& conv) {
  if (!conv.result_cache) return;
  const Cache cache(dispatch, conv.result_cache->memory);
  pixels = cache.pixels();
  first_channel = static_cast<int>(conv.result_cache->first_channel);
  maximum = cache.maximum_at(first_channel);
}

std::optional<Convolution> fp16x3_geometry(const Convolution& conv) {
  constexpr double kMinFlops = 1 << 21;
  constexpr int kMinK = 24;
  constexpr int kMinOutputs = 16;  // Plain kernels take as long for fewer.
  const double flops = flop_count(conv) * std::max(1.0, 1.0 * kMinOutputs / conv.output_channels());
  const bool pays = flops >= kMinFlops && conv.filter.extents().per_output() >= kMinK;
  const bool splits_result =
      conv.output.type == DataType::Float32 && conv.output_channels() % kVectorWidth == 0;
  if (!pays || (conv.result_cache && !splits_result) || conv.groups > 1 || conv.computed ||
      !fits_arguments(conv) || element_count(split_shape(conv)) > std::numeric_limits<int>::max())
    return std::nullopt;
  return split_convolution(conv, 0, 0);
}

Shape fp16x3_cache_shape(const Convolution& conv) {
  static_assert(kMaxSources <= kVectorWidth, "a row must hold a maximum for each source");
  return {conv.output.shape[Batch] * conv.sources[0].rows() * conv.sources[0].columns() + Cache::kExtraRows,
          padded_channels(conv)};
}

std::unique_ptr<CudaKernel> make_fp16x3_convolution(const Convolution& conv, const Gpu& gpu,
                                                    const CompileContext& context,
                                                    const MakeConvolution& make_kernel) {
  return std::make_unique<Fp16x3Convolution>(conv, gpu, context, make_kernel);
}

}  // namespace impasto::cuda
