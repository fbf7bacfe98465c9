// The planner picks one schedule for a layer, and another for a larger picture. All of them must be right.
#include "backends/conformance.h"
#include "backends/cuda/hopper/gemm_convolution.h"
#include "backends/typical_layers.h"

namespace impasto {
namespace {

using namespace cuda;
using namespace cuda::hopper;

TEST_P(Conformance, EachHopperSchedule) {
  constexpr std::size_t kSchedulesOfEach = 10;
  if (GetParam().name != "cuda_fp16") GTEST_SKIP() << "the kernel is for fp16 on CUDA";
  Gpu gpu = find_gpu(0);
  if (!gpu.has_wgmma) GTEST_SKIP() << "the kernel needs Hopper's own instructions";
  gpu.multiprocessors = 3;  // So each block takes many tiles, and its rings go round.
  unsigned seed = 0;
  for (const auto& [name, recipe] : typical_layers()) {
    SCOPED_TRACE(name);
    Case data = start(++seed);
    const Convolution conv = build(data, recipe);
    if (!fits_arguments(conv) || !fits_gemm(conv)) continue;
    for (const Convolution& form : gemm_forms(conv)) {
      std::vector<Schedule> schedules = possible_schedules(form, GemmShape(form), gpu);
      data.shuffle(schedules);
      schedules.resize(std::min(schedules.size(), kSchedulesOfEach));
      for (const Schedule& schedule : schedules) {
        WeightCache weights;
        check(data, conv,
              *make_gemm_convolution({form, schedule}, gpu, {data.program(), Precision::Fp16, weights}),
              Agreement::Products);
      }
    }
  }
}

}  // namespace
}  // namespace impasto
