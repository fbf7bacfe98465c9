#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace impasto {

/// The size and the live range of a block of memory. Both steps are inclusive.
struct Lifetime {
  std::size_t bytes = 0;
  int first_step = 0;
  int last_step = 0;
};

struct MemoryPlan {
  std::vector<std::size_t> offsets;  ///< The aligned offset of each block in the arena.
  std::size_t arena_bytes = 0;
  std::size_t live_bytes = 0;  ///< The peak of the bytes that are live in any one step.
};

/// Assigns offsets in one arena, so that blocks with overlapping lifetimes do not share memory.
MemoryPlan plan_memory(std::span<const Lifetime> blocks, std::size_t alignment);

}  // namespace impasto
