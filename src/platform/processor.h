#pragma once

#include <cstddef>

namespace impasto {

/// The number of cores that this process may use: those of its affinity mask, within its CPU quota, and no
/// more than a limit on its address space has room for threads.
int available_cores();

/// The size of one core's L2 cache, or 0 if the system does not tell.
std::size_t l2_cache_bytes();

/// Asks the system to save Intel AMX's tile registers for this process, which must precede their first use.
/// Gives whether it will.
bool request_amx();

}  // namespace impasto
