// Copies between planar and interleaved images of a few channels. A thread moves one vector of each plane,
// and reorders the elements in its registers.
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kMinChannels = 2;
constexpr int kMaxChannels = 4;

/// Returns the number of pixels that one thread moves.
constexpr int run_length(std::size_t widest_element) {
  return kMaxWordBytes / static_cast<int>(widest_element);
}

/// The input or the output of the copy. The strides of `elements` are those between the threads' positions.
struct Side {
  StridedRef elements;
  std::int64_t vector_stride;
};

struct Arguments {
  IndexSpace runs;
  Side input;
  Side output;
  OverflowFlag overflow;
};

template <class From, class To, int Channels, bool ToPlanes>
__global__ void __launch_bounds__(kBlockSize) interleave(const __grid_constant__ Arguments copy) {
  constexpr int kPixels = run_length(std::max(sizeof(From), sizeof(To)));
  const std::int64_t run = begin_item();
  if (run >= copy.runs.count) return;
  const auto start = [&](const Side& side) { return offset_of(copy.runs, run, side.elements.strides); };
  const From* from = reinterpret_cast<const From*>(copy.input.elements.data) + start(copy.input);
  To* to = reinterpret_cast<To*>(copy.output.elements.data) + start(copy.output);

  Vector<From, kPixels> loaded[Channels];
#pragma unroll
  for (int i = 0; i < Channels; ++i) loaded[i] = load_whole<kPixels>(from + i * copy.input.vector_stride);
#pragma unroll
  for (int i = 0; i < Channels; ++i) {
    Vector<To, kPixels> stored;
#pragma unroll
    for (int j = 0; j < kPixels; ++j) {
      const int place = i * kPixels + j;
      const int source = ToPlanes ? j * Channels + i : place % Channels * kPixels + place / Channels;
      stored.at[j] = moved<To>(loaded[source / kPixels].at[source % kPixels], copy.overflow);
    }
    store_whole(to + i * copy.output.vector_stride, stored);
  }
}

/// Copies between views whose last axes are [channel, pixel].
class InterleaveKernel final : public CudaKernel {
 public:
  InterleaveKernel(View from, View to, int run) : from_(std::move(from)), to_(std::move(to)), run_(run) {}

  std::string name() const override { return "interleave"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const Arguments copy{IndexSpace(starts_of_runs(to_).shape), side(dispatch, from_), side(dispatch, to_),
                         OverflowFlag(dispatch)};
    with_words(from_.type, to_.type, size_of(to_.type), [&]<class From, class To>(From, To) {
      if constexpr (sizeof(To) <= sizeof(float))
        with_constant<kMinChannels, 3, kMaxChannels>(to_.shape[channel_axis()], [&](auto channels) {
          constexpr int kChannels = decltype(channels)::value;
          launch_kernel(
              is_planar(to_) ? interleave<From, To, kChannels, true> : interleave<From, To, kChannels, false>,
              one_thread_each(copy.runs.count), stream, copy);
        });
    });
  }

 private:
  static bool is_planar(const View& view) { return view.strides.back() == 1; }
  int channel_axis() const { return to_.rank() - 2; }

  View starts_of_runs(const View& view) const {
    return sliced(sliced(view, channel_axis(), 0, 1), view.rank() - 1, 0, view.shape.back() / run_, run_);
  }

  Side side(const Dispatch& dispatch, const View& view) const {
    return {{dispatch, starts_of_runs(view)}, is_planar(view) ? view.strides[channel_axis()] : run_};
  }

  View from_;
  View to_;
  int run_;
};

View with_last_axes_swapped(View view) {
  std::iter_swap(view.shape.end() - 2, view.shape.end() - 1);
  std::iter_swap(view.strides.end() - 2, view.strides.end() - 1);
  return view;
}

/// Returns whether a view of [..., channel, pixel] is densely interleaved, in aligned runs of pixels.
bool has_runs_of_pixels(View view, int run) {
  const int channel = view.rank() - 2;
  if (view.strides[channel] != 1 || view.strides.back() != view.shape[channel]) return false;
  view.strides.back() = 1;
  return has_runs(sliced(view, channel, 0, 1), run);
}

}  // namespace

std::unique_ptr<CudaKernel> make_interleave(const View& from, const View& to) {
  const std::size_t widest = std::max(size_of(from.type), size_of(to.type));
  const int run = run_length(widest);
  const auto fit = [&](const View& planes, const View& pixels) {
    const std::int64_t channels = planes.shape[planes.rank() - 2];
    return widest <= sizeof(float) && channels >= kMinChannels && channels <= kMaxChannels &&
           has_runs(planes, run) && has_runs_of_pixels(pixels, run);
  };
  if (fit(to, from)) return std::make_unique<InterleaveKernel>(from, to, run);
  const View planes = with_last_axes_swapped(from);
  const View pixels = with_last_axes_swapped(to);
  return fit(planes, pixels) ? std::make_unique<InterleaveKernel>(planes, pixels, run) : nullptr;
}

}  // namespace impasto::cuda
