// Uniform and normal random numbers from the counter-based Philox generator.
#include "graph/random.h"

#include <numbers>

#include "backends/cuda/device/elements.cuh"
#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/kernels.h"

namespace impasto::cuda {
namespace {

/// The draws of each thread. With only one, blocks would end faster than a GPU starts them.
constexpr int kDraws = 8;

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

/// Turns two uniform numbers into two normal ones with the Box-Muller transform.
__device__ void make_normal(float& u, float& v) {
  float logarithm;  // This is to base 2. The library's functions would add checks for subnormal numbers.
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(logarithm) : "f"(1 - u));
  // The approximate logarithm has an absolute error that would swamp a small result, so a series replaces it
  // there.
  const float series = u * (2 + u * (1 + u * (2.0F / 3 + u / 2)));
  const float square = u < 1.0F / 32 ? series : -2 * std::numbers::ln2_v<float> * logarithm;
  float radius;
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(radius) : "f"(square));
  const float angle = 2 * std::numbers::pi_v<float> * v - std::numbers::pi_v<float>;
  u = radius * __cosf(angle);
  v = radius * __sinf(angle);
}

__device__ void store_draw(const Arguments& random, std::uint64_t run, std::int64_t index) {
  constexpr int kCount = philox::kWords;
  const philox::Words words = philox::words(random.seed, run, index);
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

__global__ void __launch_bounds__(kBlockSize) fill_random(const __grid_constant__ Arguments random) {
  const std::int64_t first = (begin_item() - threadIdx.x) * kDraws + threadIdx.x;
  const std::uint64_t run = *random.run;
#pragma unroll 2
  for (int draw = 0; draw < kDraws; ++draw) store_draw(random, run, first + draw * kBlockSize);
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
    launch_kernel(fill_random, one_thread_each(divide_up(random.count, kDraws * philox::kWords)), stream,
                  random);
  }

 private:
  Random random_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Random& random) { return std::make_unique<RandomKernel>(random); }

}  // namespace impasto::cuda
