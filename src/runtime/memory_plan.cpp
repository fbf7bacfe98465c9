#include "runtime/memory_plan.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <numeric>

#include "base/arithmetic.h"

namespace impasto {
namespace {

constexpr int kAttempts = 8;  // From each starting order.

std::size_t most_live_bytes(const std::vector<Lifetime>& blocks) {
  std::map<int, std::ptrdiff_t> changes;
  for (const Lifetime& block : blocks) {
    changes[block.first_step] += static_cast<std::ptrdiff_t>(block.bytes);
    changes[block.last_step + 1] -= static_cast<std::ptrdiff_t>(block.bytes);
  }
  std::ptrdiff_t live = 0;
  std::ptrdiff_t most = 0;
  for (const auto& [step, change] : changes) most = std::max(most, live += change);
  return most;
}

/// Gives each block in turn the smallest gap that holds it among the blocks placed so far.
MemoryPlan place(const std::vector<Lifetime>& blocks, const std::vector<std::size_t>& order) {
  MemoryPlan plan{.offsets = std::vector<std::size_t>(blocks.size())};
  std::vector<std::size_t> placed;  // By offset.
  for (const std::size_t index : order) {
    const Lifetime& block = blocks[index];
    if (block.bytes == 0) continue;
    std::size_t end = 0;
    std::size_t best_gap = std::numeric_limits<std::size_t>::max();
    std::size_t& offset = plan.offsets[index];
    for (const std::size_t other : placed) {
      if (blocks[other].last_step < block.first_step || block.last_step < blocks[other].first_step) continue;
      const std::size_t start = plan.offsets[other];
      if (start >= end + block.bytes && start - end < best_gap) {
        best_gap = start - end;
        offset = end;
      }
      end = std::max(end, start + blocks[other].bytes);
    }
    if (best_gap == std::numeric_limits<std::size_t>::max()) offset = end;
    plan.arena_bytes = std::max(plan.arena_bytes, offset + block.bytes);
    placed.insert(
        std::ranges::upper_bound(placed, offset, {}, [&](std::size_t i) { return plan.offsets[i]; }), index);
  }
  return plan;
}

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> blocks, std::size_t alignment) {
  std::vector<Lifetime> aligned(blocks.begin(), blocks.end());
  for (Lifetime& block : aligned) block.bytes = round_up(block.bytes, alignment);
  const std::size_t live_bytes = most_live_bytes(aligned);

  // The best placement is NP-hard to find. No one greedy order suits all networks, but one of these comes
  // close.
  using Priority = double (*)(const Lifetime&);
  const std::initializer_list<Priority> priorities = {
      [](const Lifetime& block) { return static_cast<double>(block.bytes); },
      [](const Lifetime& block) {
        return static_cast<double>(block.bytes) * (block.last_step - block.first_step + 1);
      },
      [](const Lifetime& block) { return -static_cast<double>(block.first_step); },
      [](const Lifetime& block) { return static_cast<double>(block.last_step); },
  };
  MemoryPlan best{.arena_bytes = std::numeric_limits<std::size_t>::max()};
  const std::size_t good_enough = live_bytes + live_bytes / 20;
  for (const Priority priority : priorities) {
    std::vector<std::size_t> order(aligned.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{},
                             [&](std::size_t index) { return priority(aligned[index]); });
    for (int attempt = 0; attempt < kAttempts && best.arena_bytes > good_enough; ++attempt) {
      const MemoryPlan plan = place(aligned, order);
      if (plan.arena_bytes < best.arena_bytes) best = plan;
      // A block that found no room below the others goes first next time.
      std::ranges::stable_partition(
          order, [&](std::size_t index) { return plan.offsets[index] + aligned[index].bytes > good_enough; });
    }
  }
  best.live_bytes = live_bytes;
  return best;
}

}  // namespace impasto
