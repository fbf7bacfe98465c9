#pragma once

#include "backends/cuda/device/launch.cuh"

namespace impasto::cuda {

/// Replaces `grant_shared_memory` for a kernel whose loads are parts of cache lines. Each such load holds a
/// line of the L1 cache while it is in flight, so the kernel takes only `resident_bytes` of an SM as shared
/// memory. An SM must drain to change that split, which pays only for many `elements`. Returns the stream to
/// launch on.
template <class Arguments>
Stream leave_l1_cache(void (*kernel)(Arguments), int resident_bytes, int limit, std::int64_t elements,
                      const Stream& stream) {
  constexpr std::int64_t kManyElements = 1 << 22;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit),
        "granting shared memory");
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                             std::min(divide_up(100 * resident_bytes, limit), 100)),
        "granting shared memory");
  return {stream.handle, stream.overlaps_launches && elements < kManyElements, stream.is_reversed};
}

}  // namespace impasto::cuda
