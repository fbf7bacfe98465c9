// One-hot encoding. A block reads the indices for a tile of the output once, and marks the hot elements in a
// bitmap. From that it writes whole vectors.
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/words.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

constexpr int kTileBytes = 32 << 10;

/// One value for each of the output's three axes.
template <class T>
struct Triple {
  T outer;
  T classes;
  T inner;
};

struct Arguments {
  StridedRef indices;
  std::int64_t wrap;
  const void* off;
  const void* on;
  void* output;
  Triple<std::int64_t> whole;
  Triple<int> tile;
  Divisor class_tiles;
  Divisor inner_tiles;
};

/// A bitmap of a tile's elements, in row-major order.
template <class Word>
class Bitmap {
 public:
  __device__ void clear() {
    for (int i = threadIdx.x; i < kWords; i += kBlockSize) bits_[i] = 0;
  }

  __device__ void set(unsigned element) { atomicOr(&bits_[element / 32], 1U << element % 32); }

  /// Returns the bits of `first` and of the 31 elements after it.
  __device__ unsigned from(unsigned first) const {
    return __funnelshift_r(bits_[first / 32], bits_[first / 32 + 1], first);
  }

 private:
  static constexpr int kWords = kTileBytes / sizeof(Word) / 32 + 1;
  unsigned bits_[kWords];
};

/// Writes consecutive elements of a tile. The caller is number `thread` of the `threads` that share the work.
template <class Word>
struct RunWriter {
  __device__ void write(Word* to, int first, int count, int thread, int threads) const {
    constexpr int kWidth = kMaxWordBytes / sizeof(Word);
    const int head = min(words_until_aligned<Vector<Word, kWidth>>(to), count);
    const int in_vectors = (count - head) / kWidth * kWidth;
    for (int at = head + thread * kWidth; at < head + in_vectors; at += threads * kWidth)
      store_whole(to + at, words<kWidth>(first + at));
    const int single = thread < head ? thread : thread + in_vectors;
    if (single < count) store_whole(to + single, words<1>(first + single));
  }

  template <int Count>
  __device__ Vector<Word, Count> words(int first) const {
    const unsigned bits = bitmap.from(first);
    Vector<Word, Count> result;
#pragma unroll
    for (int i = 0; i < Count; ++i) result.at[i] = (bits >> i & 1) != 0 ? on : off;
    return result;
  }

  const Bitmap<Word>& bitmap;
  Word off;
  Word on;
};

template <class Word>
__global__ void __launch_bounds__(kBlockSize) mark_classes(const __grid_constant__ Arguments hot) {
  launch_dependents();
  const Triple<std::int64_t>& whole = hot.whole;
  std::int64_t index = blockIdx.x;
  Triple<std::int64_t> first;
  first.inner = hot.inner_tiles.divmod(index) * hot.tile.inner;
  first.classes = hot.class_tiles.divmod(index) * hot.tile.classes;
  first.outer = index * hot.tile.outer;
  const auto cut = [](int extent, std::int64_t left) {
    return static_cast<int>(std::min<std::int64_t>(extent, left));
  };
  const Triple<int> tile{cut(hot.tile.outer, whole.outer - first.outer),
                         cut(hot.tile.classes, whole.classes - first.classes),
                         cut(hot.tile.inner, whole.inner - first.inner)};
  Word* corner = static_cast<Word*>(hot.output) +
                 (first.outer * whole.classes + first.classes) * whole.inner + first.inner;
  __shared__ Bitmap<Word> bitmap;
  bitmap.clear();
  __syncthreads();
  await_inputs();

  const RunWriter<Word> writer{bitmap, *static_cast<const Word*>(hot.off), *static_cast<const Word*>(hot.on)};
  const StridedRef& indices = hot.indices;
  for (int position = threadIdx.x; position < tile.outer * tile.inner; position += kBlockSize) {
    const int outer = position / tile.inner;
    const int inner = position % tile.inner;
    const std::int64_t offset =
        (first.outer + outer) * indices.strides[0] + (first.inner + inner) * indices.strides[2];
    const std::int64_t named = OneHot::class_of(load_index(indices.data, indices.type, offset), hot.wrap);
    if (named >= first.classes && named < first.classes + tile.classes)
      bitmap.set((outer * tile.classes + static_cast<int>(named - first.classes)) * tile.inner + inner);
  }
  __syncthreads();

  if (tile.inner == whole.inner)
    return writer.write(corner, 0, tile.outer * tile.classes * tile.inner, threadIdx.x, kBlockSize);
  for (int row = threadIdx.x / kWarpSize; row < tile.classes; row += kBlockSize / kWarpSize)
    writer.write(corner + row * whole.inner, row * tile.inner, tile.inner, threadIdx.x % kWarpSize,
                 kWarpSize);
}

/// Chooses the tile size. A tile spans several outer positions only if it holds all elements of each.
Triple<int> tile_of(const View& output) {
  constexpr std::int64_t kMinRunBytes = 1 << 10;
  const auto size = static_cast<std::int64_t>(size_of(output.type));
  const std::int64_t elements = kTileBytes / size;
  const Shape& whole = output.shape;
  const std::int64_t run = std::max(kTileBytes / whole[1] / kMinRunBytes, std::int64_t{1}) * kMinRunBytes;
  const std::int64_t inner = std::min(whole[2], run / size);
  const std::int64_t classes = std::min(whole[1], elements / inner);
  const std::int64_t outer = inner == whole[2] && classes == whole[1] ? elements / (classes * inner) : 1;
  return {static_cast<int>(outer), static_cast<int>(classes), static_cast<int>(inner)};
}

class OneHotKernel final : public CudaKernel {
 public:
  explicit OneHotKernel(const OneHot& hot) : hot_(hot), tile_(tile_of(hot.output)) {}

  std::string name() const override { return "one-hot"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const Shape& whole = hot_.output.shape;
    const Arguments hot{{dispatch, hot_.indices},
                        hot_.wrap,
                        dispatch.address(hot_.values),
                        dispatch.address(sliced(hot_.values, 0, 1, 1)),
                        dispatch.address(hot_.output),
                        {whole[0], whole[1], whole[2]},
                        tile_,
                        Divisor(divide_up(whole[1], tile_.classes)),
                        Divisor(divide_up(whole[2], tile_.inner))};
    const dim3 grid(divide_up(whole[0], tile_.outer) * hot.class_tiles.value * hot.inner_tiles.value);
    with_bits(size_of(hot_.output.type),
              [&](auto zero) { launch_kernel(mark_classes<decltype(zero)>, {grid}, stream, hot); });
  }

 private:
  OneHot hot_;
  Triple<int> tile_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const OneHot& hot) { return std::make_unique<OneHotKernel>(hot); }

}  // namespace impasto::cuda
