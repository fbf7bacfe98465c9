#pragma once

#include "backends/cuda/device/launch.cuh"
#include "backends/cuda/device/views.h"

namespace impasto::cuda {

/// Replaces `grant_shared_memory` for a kernel whose loads are parts of cache lines. Each such load holds a
/// line of the L1 cache while it is in flight, so the kernel takes only `resident_bytes` of an SM as shared
/// memory. An SM must drain to change that split, which pays only for many `elements`. Returns the stream to
/// launch on.
template <class Arguments>
Stream leave_l1_cache(void (*kernel)(Arguments), int resident_bytes, int limit, std::int64_t elements,
                      const Stream& stream) {
  grant_shared_memory(kernel, limit, std::min(divide_up(100 * resident_bytes, limit), 100));
  return for_cached_loads(stream, elements / kVectorWidth);
}

}  // namespace impasto::cuda
