#include "runtime/memory_plan.h"

#include "property.h"

namespace impasto {
namespace {

RC_GTEST_PROP(MemoryPlan, LiveBlocksDoNotOverlap, ()) {
  constexpr std::size_t kAlignment = 16;
  constexpr int kLastStep = 9;
  std::vector<Lifetime> blocks(between(0, 12));
  for (Lifetime& block : blocks) {
    block.bytes = between(0, 100);
    block.first_step = between(0, kLastStep);
    block.last_step = between(block.first_step, kLastStep);
  }
  const MemoryPlan plan = plan_memory(blocks, kAlignment);

  std::size_t peak_live = 0;
  for (int step = 0; step <= kLastStep; ++step) {
    std::vector<bool> taken(plan.arena_bytes / kAlignment);
    std::size_t live = 0;
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      if (step < blocks[i].first_step || step > blocks[i].last_step) continue;
      RC_ASSERT(plan.offsets[i] % kAlignment == 0U);
      for (std::size_t at = 0; at < blocks[i].bytes; at += kAlignment, live += kAlignment) {
        const std::size_t cell = (plan.offsets[i] + at) / kAlignment;
        RC_ASSERT(!taken.at(cell));
        taken[cell] = true;
      }
    }
    peak_live = std::max(peak_live, live);
  }
  RC_ASSERT(plan.live_bytes == peak_live);
}

/// Each block is written by one step and read by the next.
RC_GTEST_PROP(MemoryPlan, AChainOfLayersWastesLittle, ()) {
  std::vector<Lifetime> blocks(between(1, 30));
  for (int step = 0; step < std::ssize(blocks); ++step)
    blocks[step] = {std::size_t(between(1, 4)) << between(0, 4), step, step + 1};
  const MemoryPlan plan = plan_memory(blocks, 1);
  RC_ASSERT(5 * plan.arena_bytes <= 6 * plan.live_bytes);
}

TEST(MemoryPlan, OffsetsPass32Bits) {
  constexpr std::size_t kLayer = std::size_t{4} * 64 * 5800 * 5800;
  const Lifetime blocks[] = {{kLayer, 0, 1}, {kLayer, 1, 2}, {kLayer, 2, 3}};
  const MemoryPlan plan = plan_memory(blocks, 256);
  EXPECT_EQ(plan.arena_bytes, 2 * kLayer);
  EXPECT_EQ(plan.offsets[0] + plan.offsets[1], kLayer);
}

}  // namespace
}  // namespace impasto
