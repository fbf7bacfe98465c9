#include "graph/random.h"

#include <numbers>

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

struct Arguments {
  bool is_normal;
  std::uint64_t seed;
  float scale;
  float shift;
  float ceiling;
  const std::uint64_t* run;
  float* output;
  std::int64_t count;
};

__device__ void make_normal(float& u, float& v) {
  // The processor's own logarithm has an absolute error, which would swamp a small result.
  const float square = u < 1.0F / 32 ? u * (2 + u * (1 + u * (2.0F / 3 + u / 2))) : -2 * __logf(1 - u);
  const float radius = square * rsqrtf(fmaxf(square, 1e-30F));
  const float angle = 2 * std::numbers::pi_v<float> * (v - 0.5F);
  u = radius * __cosf(angle);
  v = radius * __sinf(angle);
}

__global__ void __launch_bounds__(kBlockSize) fill_random(const __grid_constant__ Arguments random) {
  constexpr int kCount = philox::kWords;
  const std::int64_t index = begin_item();
  const philox::Words words = philox::words(random.seed, *random.run, index);
  float x[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) x[i] = philox::uniform(words[i]);
  if (random.is_normal) {
    make_normal(x[0], x[1]);
    make_normal(x[2], x[3]);
  }
#pragma unroll
  for (float& number : x) number = fminf(__fmul_rn(number, random.scale) + random.shift, random.ceiling);

  float* to = random.output + index * kCount;
  const std::int64_t left = random.count - index * kCount;
  if (left >= kCount) return store_vector<kCount>(to, x);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (i < left) to[i] = x[i];
  }
}

class RandomKernel final : public CudaKernel {
 public:
  explicit RandomKernel(const Random& random) : random_(random) {}

  std::string name() const override { return "philox"; }

  void launch(const Dispatch& dispatch, const Stream& stream) const override {
    const Arguments random{random_.is_normal,
                           random_.seed,
                           random_.scale,
                           random_.shift,
                           random_.ceiling,
                           dispatch.address<std::uint64_t>(random_.run),
                           dispatch.address<float>(random_.output),
                           random_.output.count()};
    launch_kernel(fill_random, one_thread_each(divide_up(random.count, philox::kWords)), stream, random);
  }

 private:
  Random random_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Random& random) { return std::make_unique<RandomKernel>(random); }

}  // namespace impasto::cuda
