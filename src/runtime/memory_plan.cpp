// Static memory planning: greedy best-fit offset assignment, which is tried in several orders of the blocks.
#include "runtime/memory_plan.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <map>

#include "base/arithmetic.h"

namespace impasto {
namespace {

constexpr int kAttempts = 8;  // The placements that are tried for each initial order.

std::size_t peak_live_bytes(const std::vector<Lifetime>& blocks) {
  std::map<int, std::ptrdiff_t> changes;
  for (const Lifetime& block : blocks) {
    changes[block.first_step] += static_cast<std::ptrdiff_t>(block.bytes);
    changes[block.last_step + 1] -= static_cast<std::ptrdiff_t>(block.bytes);
  }
  std::ptrdiff_t live = 0;
  std::ptrdiff_t peak = 0;
  for (const auto& [step, change] : changes) peak = std::max(peak, live += change);
  return peak;
}

struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// Inserts `range` into sorted, disjoint ranges, and merges those that touch. Returns false if they already
/// covered all of it.
bool insert_range(std::vector<ByteRange>& ranges, ByteRange range) {
  const auto first = std::ranges::lower_bound(ranges, range.begin, {}, &ByteRange::end);
  const auto last = std::ranges::upper_bound(first, ranges.end(), range.end, {}, &ByteRange::begin);
  if (first == last) {
    ranges.insert(first, range);
    return true;
  }
  if (first->begin <= range.begin && range.end <= first->end) return false;
  *first = {std::min(first->begin, range.begin), std::max(last[-1].end, range.end)};
  ranges.erase(first + 1, last);
  return true;
}

/// The byte ranges of the arena that are occupied in each step, as a segment tree over the steps. The cost of
/// a query depends on the number of gaps, not on the number of blocks.
class Occupancy {
 public:
  explicit Occupancy(int step_count) : leaves_(std::bit_ceil<unsigned>(step_count)), nodes_(2 * leaves_) {}

  void take(const Lifetime& block, ByteRange range) {
    for (const int step : {block.first_step, block.last_step}) {
      std::size_t node = leaves_ + step;
      while (node > 0 && insert_range(nodes_[node].in_any_step, range)) node /= 2;
    }
    for_each_cover(block, [&](std::size_t node) {
      insert_range(nodes_[node].in_any_step, range);
      insert_range(nodes_[node].in_all_steps, range);
    });
  }

  /// Returns the ranges that are occupied in any step of the block's lifetime, sorted by start. They may
  /// overlap.
  const std::vector<ByteRange>& taken_during(const Lifetime& block) {
    found_.clear();
    const auto add = [&](const std::vector<ByteRange>& more) {
      found_.insert(found_.end(), more.begin(), more.end());
    };
    for_each_cover(block, [&](std::size_t node) { add(nodes_[node].in_any_step); });
    for (std::size_t left = leaves_ + block.first_step, right = leaves_ + block.last_step; left > 1;) {
      add(nodes_[left /= 2].in_all_steps);
      if (right /= 2; right != left) add(nodes_[right].in_all_steps);
    }
    std::ranges::sort(found_, {}, &ByteRange::begin);
    return found_;
  }

 private:
  /// A node of the segment tree. Node `n` covers the steps of the nodes `2 n` and `2 n + 1`.
  struct Node {
    std::vector<ByteRange> in_any_step;
    std::vector<ByteRange> in_all_steps;
  };

  /// Visits the minimal set of nodes that covers the block's lifetime.
  template <class Visit>
  void for_each_cover(const Lifetime& block, const Visit& visit) const {
    for (std::size_t begin = leaves_ + block.first_step, end = leaves_ + block.last_step + 1; begin < end;
         begin /= 2, end /= 2) {
      if (begin % 2 == 1) visit(begin++);
      if (end % 2 == 1) visit(--end);
    }
  }

  std::size_t leaves_;
  std::vector<Node> nodes_;
  std::vector<ByteRange> found_;
};

/// Places the blocks in `order`, each in the smallest gap that fits among those placed so far (best fit).
MemoryPlan place(const std::vector<Lifetime>& blocks, const std::vector<std::size_t>& order) {
  MemoryPlan plan{.offsets = std::vector<std::size_t>(blocks.size())};
  int step_count = 0;
  for (const std::size_t index : order) step_count = std::max(step_count, blocks[index].last_step + 1);
  Occupancy occupancy(step_count);
  for (const std::size_t index : order) {
    const Lifetime& block = blocks[index];
    std::size_t end = 0;
    std::size_t best_gap = std::numeric_limits<std::size_t>::max();
    std::size_t& offset = plan.offsets[index];
    for (const ByteRange& taken : occupancy.taken_during(block)) {
      if (taken.begin >= end + block.bytes && taken.begin - end < best_gap) {
        best_gap = taken.begin - end;
        offset = end;
      }
      end = std::max(end, taken.end);
    }
    if (best_gap == std::numeric_limits<std::size_t>::max()) offset = end;
    plan.arena_bytes = std::max(plan.arena_bytes, offset + block.bytes);
    occupancy.take(block, {offset, offset + block.bytes});
  }
  return plan;
}

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> blocks, std::size_t alignment) {
  std::vector<Lifetime> aligned(blocks.begin(), blocks.end());
  for (Lifetime& block : aligned) block.bytes = round_up(block.bytes, alignment);
  const std::size_t live_bytes = peak_live_bytes(aligned);

  // Optimal placement is NP-hard. No single greedy order suits all networks, but one of these comes close.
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
  std::vector<std::size_t> needed;
  for (std::size_t index = 0; index < aligned.size(); ++index) {
    if (aligned[index].bytes > 0) needed.push_back(index);
  }
  for (const Priority priority : priorities) {
    if (best.arena_bytes <= good_enough) break;
    std::vector<std::size_t> order = needed;
    std::ranges::stable_sort(order, std::greater{},
                             [&](std::size_t index) { return priority(aligned[index]); });
    for (int attempt = 0; attempt < kAttempts && best.arena_bytes > good_enough; ++attempt) {
      const MemoryPlan plan = place(aligned, order);
      if (plan.arena_bytes < best.arena_bytes) best = plan;
      // The blocks that ended above the target size go first in the next attempt.
      std::ranges::stable_partition(
          order, [&](std::size_t index) { return plan.offsets[index] + aligned[index].bytes > good_enough; });
    }
  }
  best.live_bytes = live_bytes;
  return best;
}

}  // namespace impasto
