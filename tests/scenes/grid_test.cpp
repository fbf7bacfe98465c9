#include "scenes/uniform_grid.h"

#include <numeric>

#include "measures.h"

namespace impasto::scenes {
namespace {

ON_EACH_DEVICE(Grids);

TEST_P(Grids, PrefixSumsOfAnyLength) {
  DeviceContext context(queue());
  Rng rng(1);
  for (const int items : {0, 1, 31, 32, 33, 1023, 1024, 40000}) {
    std::vector<int> counts(items + 1);
    for (int& count : counts) count = static_cast<int>(rng.uniform_index(9));
    PrefixSum prefix_sum(context, items);
    for (int round = 0; round < 2; ++round) {
      context.write(prefix_sum.values(), counts);
      prefix_sum.scan();
    }
    std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), 0);
    EXPECT_EQ(context.read(prefix_sum.values()), counts) << items;
  }
}

TEST(UniformGrid, FindsWhatBruteForceFindsEvenOutsideItsBounds) {
  DeviceContext context{Queue(Device("cpu", 3))};
  Rng rng(2);
  for (const float side : {1e-6F, 0.1F, 0.4F, 50.0F}) {
    std::vector<Vec3> points(700);
    for (Vec3& point : points)
      point = rng.uniform_index(10) == 0 ? invalid_position() : 1.5F * random_vector(rng);
    UniformGrid grid(context, {Vec3(-1), Vec3(1)}, side, std::ssize(points));
    grid.sort(context.upload(points));
    context.queue().fence().wait();
    for (int trial = 0; trial < 50; ++trial) {
      const Vec3 centre = 2.0F * random_vector(rng);
      const float radius = random_float(rng, 0, 0.8F);
      std::vector<int> found;
      grid.cells().visit_near(centre, radius, [&](int slot, const Vec3&, float) {
        found.push_back(grid.cells().entries[slot].id);
      });
      std::vector<int> expected;
      for (int i = 0; i < std::ssize(points); ++i) {
        if (glm::distance(points[i], centre) < radius) expected.push_back(i);
      }
      std::ranges::sort(found);
      EXPECT_EQ(found, expected);
    }
  }
}

}  // namespace
}  // namespace impasto::scenes
