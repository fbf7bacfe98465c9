#pragma once

#include <cstddef>

namespace impasto {

/// The bytes that the system could still give, swap included, and no more than a container's limit.
/// The largest number if it does not tell.
std::size_t available_memory();

}  // namespace impasto
