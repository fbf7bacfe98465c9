// Gathers the routines of each instruction set, and finds the set to run.
#include "base/fail.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/routines.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace impasto::cpu::HWY_NAMESPACE {

Routines gather_routines() {
  Routines routines;
  routines.name = HWY_TARGET == HWY_AVX3 ? "AVX-512" : HWY_ARCH_ARM ? "NEON" : hwy::TargetName(HWY_TARGET);
  routines.lanes = kLanes;
  add_amx_routines(routines);
  add_chain_routines(routines);
  add_dot_routines(routines);
  add_movement_routines(routines);
  add_product_routines(routines);
  add_random_routines(routines);
  add_reduction_routines(routines);
  add_warp_routines(routines);
  add_window_routines(routines);
  add_winograd_routines(routines);
  add_word_routines(routines);
  return routines;
}

}  // namespace impasto::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace impasto::cpu {

Routines find_routines(std::string_view instruction_set) {
  struct Candidate {
    std::string_view name;
    bool runs;
    Routines (*gather)();  ///< Null if this build lacks it.
  };
  const std::int64_t supported = hwy::SupportedTargets();
  const Candidate best_first[] = {
      {"avx512", (supported & HWY_AVX3) != 0, HWY_CHOOSE_AVX3(gather_routines)},
      {"avx2", (supported & HWY_AVX2) != 0, HWY_CHOOSE_AVX2(gather_routines)},
      {"baseline", true, &HWY_STATIC_DISPATCH(gather_routines)},
  };
  for (const auto& [name, runs, gather] : best_first) {
    if (runs && gather != nullptr && (instruction_set.empty() || instruction_set == name)) return gather();
    if (instruction_set == name) fail("this processor or build has no {}; unset IMPASTO_CPU_ISA", name);
  }
  fail("IMPASTO_CPU_ISA is \"{}\"; choose avx512, avx2 or baseline", instruction_set);
}

}  // namespace impasto::cpu
#endif
