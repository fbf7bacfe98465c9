// Builds the microkernel table of each instruction set, and selects one at run time.
#include "base/fail.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/microkernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {

Microkernels gather_microkernels() {
  Microkernels microkernels;
  microkernels.name = HWY_TARGET == HWY_AVX3 ? "AVX-512"
                      : HWY_ARCH_ARM         ? "NEON"
                                             : hwy::TargetName(HWY_TARGET);
  microkernels.lanes = kLanes;
  add_amx_microkernels(microkernels);
  add_interpreter_microkernels(microkernels);
  add_dot_product_microkernels(microkernels);
  add_movement_microkernels(microkernels);
  add_gemm_microkernels(microkernels);
  add_random_microkernels(microkernels);
  add_reduction_microkernels(microkernels);
  add_grid_sample_microkernels(microkernels);
  add_sliding_window_microkernels(microkernels);
  add_softmax_microkernels(microkernels);
  add_winograd_microkernels(microkernels);
  add_raw_copy_microkernels(microkernels);
  return microkernels;
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impasto::cpu {

Microkernels select_microkernels(std::string_view instruction_set) {
  struct Candidate {
    std::string_view name;
    bool runs;
    Microkernels (*gather)();  ///< The pointer is null if this build lacks the instruction set.
  };
  const std::int64_t supported = hwy::SupportedTargets();
  const Candidate best_first[] = {
      {"avx512", (supported & HWY_AVX3) != 0, HWY_CHOOSE_AVX3(gather_microkernels)},
      {"avx2", (supported & HWY_AVX2) != 0, HWY_CHOOSE_AVX2(gather_microkernels)},
      {"baseline", true, &HWY_STATIC_DISPATCH(gather_microkernels)},
  };
  for (const auto& [name, runs, gather] : best_first) {
    if (runs && gather != nullptr && (instruction_set.empty() || instruction_set == name)) return gather();
    if (instruction_set == name) fail("this processor or build has no {}; unset IMPASTO_CPU_ISA", name);
  }
  fail("IMPASTO_CPU_ISA is \"{}\"; choose avx512, avx2 or baseline", instruction_set);
}

}  // namespace impasto::cpu
#endif
