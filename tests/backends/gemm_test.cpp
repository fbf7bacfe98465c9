// Checks a random sample of the Hopper and Ampere GEMMs' schedules against the reference. The planner picks
// different ones for other picture sizes and GPUs, so all of them must be correct.
#include "backends/conformance.h"
#include "backends/cuda/ampere/gemm_convolution.h"
#include "backends/cuda/hopper/gemm_convolution.h"
#include "backends/typical_layers.h"

namespace impasto {
namespace {

using namespace cuda;

class GemmSchedules : public Conformance {
 protected:
  void SetUp() override {
    Conformance::SetUp();
    if (IsSkipped() || HasFailure()) return;
    gpu_ = find_gpu(0);
    // With few SMs, each persistent block takes many tiles, and its ring buffers wrap around.
    gpu_.multiprocessors = 3;
  }

  void check_some(auto possible_schedules, auto make_kernel) {
    constexpr std::size_t kSchedulesPerForm = 10;
    unsigned seed = 0;
    for (const auto& [name, recipe] : typical_layers()) {
      SCOPED_TRACE(name);
      Case data = start(++seed);
      const Convolution conv = build(data, recipe);
      const DataType type = GetParam().precision == Precision::Fp16 ? DataType::Float16 : DataType::Float32;
      if (!fits_arguments(conv) || !fits_gemm(conv, type)) continue;
      for (const Convolution& form : gemm_forms(conv)) {
        auto schedules = possible_schedules(form, GemmShape(form), gpu_);
        data.shuffle(schedules);
        schedules.resize(std::min(schedules.size(), kSchedulesPerForm));
        for (const auto& schedule : schedules) {
          WeightCache weights;
          check(data, conv,
                *make_kernel({form, schedule}, gpu_, {data.program(), GetParam().precision, weights}),
                Agreement::Gemm);
        }
      }
    }
  }

  Gpu gpu_;
};

TEST_P(GemmSchedules, Hopper) {
  if (GetParam().precision != Precision::Fp16) GTEST_SKIP() << "the kernel reads fp16 sources";
  if (!gpu_.has_wgmma) GTEST_SKIP() << "the kernel needs wgmma and the TMA";
  check_some(hopper::possible_schedules, hopper::make_gemm_convolution);
}

TEST_P(GemmSchedules, Ampere) {
  gpu_.accumulates_in_two_stages = false;
  check_some(ampere::possible_schedules, ampere::make_gemm_convolution);
}

TEST_P(GemmSchedules, AmpereWithTwoStageAccumulation) {
  if (GetParam().precision != Precision::Fp16) GTEST_SKIP() << "two-stage accumulation is for fp16 only";
  gpu_.accumulates_in_two_stages = true;
  check_some(ampere::possible_schedules, ampere::make_gemm_convolution);
}

Subject subject_named(std::string_view name) {
  const std::vector<Subject> all = subjects();
  return *std::ranges::find(all, name, &Subject::name);
}

INSTANTIATE_TEST_SUITE_P(, GemmSchedules,
                         testing::Values(subject_named("cuda_fp16"), subject_named("cuda_fp32")),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace impasto
