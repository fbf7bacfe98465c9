#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace impasto {

/// A block of memory that is needed from one step to another, both included.
struct Lifetime {
  std::size_t bytes = 0;
  int first_step = 0;
  int last_step = 0;
};

struct MemoryPlan {
  std::vector<std::size_t> offsets;  ///< One for each block; multiples of the alignment.
  std::size_t arena_bytes = 0;
  std::size_t live_bytes = 0;  ///< The most that is needed in any one step.
};

/// Places blocks in one arena, so that no two that are needed in the same step overlap.
MemoryPlan plan_memory(std::span<const Lifetime> blocks, std::size_t alignment);

}  // namespace impasto
