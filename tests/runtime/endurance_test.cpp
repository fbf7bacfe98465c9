// Tests long runs for leaks, and the recovery from running out of GPU memory.
#include <malloc.h>

#include "impasto/frames.h"
#include "runtime/helpers.h"

namespace impasto {
namespace {

std::size_t heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

TEST(Endurance, AHundredThousandFramesAtChangingSizesTakeNoMoreMemory) {
  constexpr int kFrames = 100'000;
  constexpr int kFramesOfASize = 50;
  ModelBuilder builder;
  const std::string x = builder.input("x", DataType::Float32, {1, 3, kAny, kAny});
  builder.output("y", builder.add("Conv", {x, builder.constant(filled({3, 3, 1, 1}, 0.25F), "weights")}));
  const Device device("auto", 1);
  FrameSession session(builder.build(), device);
  const auto run = [&](int first, int end) {
    for (int frame = first; frame < end; ++frame) {
      const int size = frame / kFramesOfASize;  // No image size occurs twice.
      session.run(Tensor(DataType::UInt8, {1 + size % 41, 1 + size % 53, 3}));
    }
  };
  run(0, kFrames / 10);
  const std::size_t heap = heap_bytes();
  if (heap == 0) GTEST_SKIP() << "a sanitizer has replaced malloc";
  run(kFrames / 10, kFrames);
  EXPECT_LT(heap_bytes(), heap + (std::size_t{256} << 10));
}

TEST(Endurance, AGpuThatRunsOutOfMemoryGivesAnErrorAndGoesOn) {
  const Device device;
  if (!device.is_gpu() || is_software(device)) GTEST_SKIP() << "there is no GPU";
  Session session(multiplier({2, 3}), device, kExact);
  std::vector<DeviceTensor> ballast;
  for (std::int64_t bytes = std::int64_t{1} << 34; bytes >= 1 << 20; bytes /= 4) {
    EXPECT_THAT(refusal_of([&] {
                  while (true) ballast.emplace_back(device, DataType::UInt8, Shape{bytes});
                }),
                testing::HasSubstr("memory"));
  }
  EXPECT_THAT(refusal_of([&] { session.run(square(2048, 1)); }), testing::HasSubstr("memory"));
  ballast.clear();
  EXPECT_TRUE(is_filled(session.run(square(2048, 1))[0], {1, 4, 2048, 2048}, 6));
}

}  // namespace
}  // namespace impasto
