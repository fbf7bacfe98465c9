#include "networks.h"

namespace impasto {
namespace {

constexpr Size kSize{96, 64};

/// Returns a smooth, aperiodic pattern that is defined on the whole plane.
double pattern(double x, double y) {
  return 128 + 50 * std::sin(x / 5 + std::sin(y / 7)) + 50 * std::cos(y / 4 + x / 23);
}

/// A frame with its motion vectors and depth. A red square moves right, in front of a pattern that moves
/// down.
struct Scene {
  Scene(int frame, int square_speed, int pattern_speed) {
    for (int y = 0; y < kSize.height; ++y) {
      for (int x = 0; x < kSize.width; ++x) {
        const int left = 20 + frame * square_speed;
        const bool is_square = square_speed > 0 && x >= left && x < left + 20 && y >= 20 && y < 44;
        const double value = pattern(x, y - frame * pattern_speed);
        picture.set(x, y, is_square ? std::vector<double>{255, 0, 0} : std::vector{value, value, value});
        motion.set(x, y,
                   is_square ? std::vector<double>{1.0 * square_speed, 0}
                             : std::vector<double>{0, 1.0 * pattern_speed});
        depth.set(x, y, {is_square ? 1 : std::numeric_limits<double>::infinity()});
      }
    }
  }

  Guides guides() const { return {.motion = motion, .depth = depth.texture, .halo = 0}; }

  Canvas picture{{}, kSize};
  Canvas motion{{Layout::Rg, DataType::Float16}, kSize};
  Canvas depth{{Layout::Grey, DataType::Float32}, kSize};
};

int count_wrong(const Canvas& drawn, const Canvas& expected, double tolerance, int border = 0) {
  int wrong = 0;
  for (int y = border; y < kSize.height - border; ++y) {
    for (int x = border; x < kSize.width - border; ++x)
      wrong += int{!testing::Value(drawn.at(x, y), near(expected.at(x, y), tolerance))};
  }
  return wrong;
}

TEST(Interpolator, MovesEachSurfaceAndResolvesOcclusionByDepth) {
  Interpolator interpolator{Queue(Device())};
  const Canvas drawn({}, kSize);
  for (const int frame : {0, 4, 8}) {
    const Scene scene(frame, 2, 1);
    interpolator.mark(scene.guides(), 4).wait();
    interpolator.add(scene.picture).wait();
  }
  for (int frame = 4; frame <= 8; ++frame) {
    interpolator.draw((frame - 4) / 4.0, drawn).wait();
    // A few pixels at the corners of the square are occluded in both results.
    EXPECT_LE(count_wrong(drawn, Scene(frame, 2, 1).picture, 1), frame % 4 == 0 ? 0 : 30) << frame;
  }
}

TEST(Interpolator, AHaloMovesWithTheNearerSurface) {
  Interpolator interpolator{Queue(Device())};
  for (const int frame : {0, 2}) {
    Scene scene(frame, 4, 0);
    scene.picture.set(19 + 4 * frame, 30, {0, 0, 255});
    Guides guides = scene.guides();
    guides.halo = 2;
    interpolator.mark(guides, 2).wait();
    interpolator.add(scene.picture).wait();
  }
  const Canvas drawn({}, kSize);
  interpolator.draw(0.5, drawn).wait();
  EXPECT_THAT(drawn.at(23, 30), near({0, 0, 255}));
}

TEST(Interpolator, CrossfadesWhereMotionIsInvalid) {
  Interpolator interpolator{Queue(Device())};
  Canvas motion({Layout::Rg, DataType::Float32}, {4, 4});
  motion.fill({1, std::numeric_limits<double>::quiet_NaN()}).set(0, 0, {1e9, 0});
  Canvas picture({}, {8, 8});
  EXPECT_EQ(refusal_of([&] { interpolator.add(picture); }), "mark a frame before adding its result");
  EXPECT_EQ(refusal_of([&] { interpolator.mark({.motion = picture}, 1); }),
            "motion needs two channels of half or float");
  for (const double value : {40, 200}) {
    interpolator.mark({.motion = motion}, 1).wait();
    interpolator.add(picture.fill({value, value, value})).wait();
  }
  interpolator.draw(0.25, picture).wait();
  EXPECT_EQ(picture.at(0, 0)[0], 80);
  EXPECT_EQ(picture.at(7, 7)[0], 80);
}

TEST(Interpolator, EstimatesMotionWithoutGuides) {
  Interpolator interpolator{Queue(Device())};
  for (const int frame : {0, 2}) {
    const Scene scene(frame, 0, 3);
    interpolator.mark(scene.picture).wait();
    interpolator.add(scene.picture).wait();
  }
  const Canvas drawn({}, kSize);
  interpolator.draw(0.5, drawn).wait();
  EXPECT_LE(count_wrong(drawn, Scene(1, 0, 3).picture, 3, 10), 30);
}

}  // namespace
}  // namespace impasto
