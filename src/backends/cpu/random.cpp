#include "backends/cpu/cpu_kernel.h"

namespace impasto::cpu {
namespace {

class RandomKernel final : public CpuKernel {
 public:
  RandomKernel(Random random, const Setup& setup) : CpuKernel(setup, "philox"), random_(std::move(random)) {}

  std::int64_t work_items() const override { return divide_up(random_.output.count(), kTaskElements); }

  void run(const Dispatch& dispatch) const override {
    const Index count = random_.output.count();
    const std::uint64_t run_number = *dispatch.address<std::uint64_t>(random_.run);
    for_each(dispatch, [&](Index item, float* /*workspace*/) {
      const Index first = item * kTaskElements;
      simd().fill_random(random_, run_number, first, std::min(kTaskElements, count - first),
                         dispatch.address<float>(random_.output) + first, outgrows_caches(random_.output));
    });
  }

 private:
  Random random_;
};

}  // namespace

std::unique_ptr<Kernel> compile(const Random& random, const Setup& setup) {
  return std::make_unique<RandomKernel>(random, setup);
}

}  // namespace impasto::cpu
