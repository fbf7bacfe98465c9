#pragma once

#include <cstddef>

namespace impasto {

/// Returns the number of cores that this process may use: those in its affinity mask, capped by the CPU
/// quota of its cgroup or job object, and by the number of threads that fit in its address space limit.
int available_cores();

/// Returns the size of one core's L2 cache, or 0 if it is unknown.
std::size_t l2_cache_bytes();

/// Requests permission to use Intel AMX's tile registers, which must precede their first use. Returns whether
/// it was granted.
bool request_amx();

}  // namespace impasto
