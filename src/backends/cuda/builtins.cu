#include "backends/builtins/builtins.h"
#include "backends/cuda/builtins.h"
#include "backends/cuda/parallel_for.cuh"

namespace impasto::cuda {

void launch_builtin(const BuiltinLaunch& launch, cudaStream_t stream) {
  if (launch.work_items == 0) return;
  std::visit([&](const auto& kernel) { launch_parallel_for(kernel, launch.work_items, stream); },
             launch.kernel);
}

}  // namespace impasto::cuda
