#include "scenes/grid.h"

#include <numeric>

#include "measures.h"

namespace impasto::scenes {
namespace {

ON_EACH_DEVICE(Grids);

TEST_P(Grids, RunningSumsOfAnyLength) {
  Worker worker(queue());
  Rng rng(1);
  for (const int items : {0, 1, 31, 32, 33, 1023, 1024, 40000}) {
    std::vector<int> counts(items + 1);
    for (int& count : counts) count = static_cast<int>(rng.uniform_index(9));
    Tally tally(worker, items);
    for (int round = 0; round < 2; ++round) {
      worker.write(tally.numbers(), counts);
      tally.sum();
    }
    std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), 0);
    EXPECT_EQ(worker.read(tally.numbers()), counts) << items;
  }
}

TEST(Grid, FindsWhatBruteForceFindsEvenOutsideItsBounds) {
  Worker worker{Queue(Device("cpu", 3))};
  Rng rng(2);
  for (const float side : {1e-6F, 0.1F, 0.4F, 50.0F}) {
    std::vector<Vec3> points(700);
    for (Vec3& point : points) point = rng.uniform_index(10) == 0 ? nowhere() : 1.5F * roll_vector(rng);
    Grid grid(worker, {Vec3(-1), Vec3(1)}, side, std::ssize(points));
    grid.sort(worker.upload(points));
    worker.queue().fence().wait();
    for (int trial = 0; trial < 50; ++trial) {
      const Vec3 centre = 2.0F * roll_vector(rng);
      const float radius = roll(rng, 0, 0.8F);
      std::vector<int> found;
      grid.cells().visit_near(centre, radius, [&](int slot, const Vec3&, float) {
        found.push_back(grid.cells().members[slot].number);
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
