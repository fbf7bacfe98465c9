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

/// Returns the number of pixels that stand out from their four neighbours as none of `pattern` does.
int count_specks(const Canvas& canvas, Size size) {
  int specks = 0;
  for (int y = 1; y + 1 < size.height; ++y) {
    for (int x = 1; x + 1 < size.width; ++x) {
      const double laplacian = 4 * canvas.at(x, y)[1] - canvas.at(x - 1, y)[1] - canvas.at(x + 1, y)[1] -
                               canvas.at(x, y - 1)[1] - canvas.at(x, y + 1)[1];
      specks += int{std::abs(laplacian) > 40};
    }
  }
  return specks;
}

TEST(Interpolator, EstimatedMotionDoesNotSpeckleWhereNothingMatches) {
  constexpr Size kLarge{610, 300};
  Interpolator interpolator{Queue(Device())};
  Canvas picture({}, kLarge);
  for (const int frame : {0, 1}) {
    for (int y = 0; y < kLarge.height; ++y) {
      for (int x = 0; x < kLarge.width; ++x) {
        // The left pans, and fades into a right that is replaced.
        const double value = std::lerp(pattern((x - 6 * frame) / 3.0, y / 3.0),
                                       frame == 0 ? pattern(x / 3.0, y / 3.0) : pattern(y / 2.0, x / 4.0),
                                       std::clamp((x - 250) / 60.0, 0.0, 1.0));
        picture.set(x, y, {value, value, value});
      }
    }
    interpolator.mark(picture).wait();
    interpolator.add(picture).wait();
  }
  interpolator.draw(0.5, picture).wait();
  EXPECT_LT(count_specks(picture, kLarge), 20);
  for (int x = 40; x < 200; x += 7) EXPECT_NEAR(picture.at(x, 150)[1], pattern((x - 3) / 3.0, 50), 3) << x;
}

/// Returns a picture of `pattern` moved right by `shift` pixels, which differs from channel to channel.
Canvas shifted_pattern(const PixelFormat& format, Size size, double shift) {
  Canvas canvas(format, size);
  const double white = format.type == DataType::Float32 ? 1 : format.type == DataType::UInt8 ? 255 : 1023;
  for (int plane = 0; const Shape& shape : format.planes(size)) {
    const double step = shape[1] < size.width ? static_cast<double>(format.chroma.width) : 1;
    for (int y = 0; y < shape[0]; ++y) {
      for (int x = 0; x < shape[1]; ++x) {
        std::vector<double> samples;
        while (std::ssize(samples) < shape[2])
          samples.push_back(pattern((x * step - shift) / 2, y + 9.0 * (plane + std::ssize(samples))) * white /
                            255);
        canvas.set(x, y, samples, plane);
      }
    }
    ++plane;
  }
  return canvas;
}

TEST(Interpolator, MovesEveryPlaneOfEveryFormat) {
  constexpr Size kOdd{75, 33};
  const PixelFormat formats[] = {
      {Layout::Grey},
      {Layout::Bgra},
      {Layout::Rgba, DataType::Float32},
      {Layout::Rgb, DataType::UInt16, 10},
      {Layout::Yuva},
      {.layout = Layout::Yuv, .type = DataType::UInt16, .bits = 10, .chroma = {4, 1}},
      PixelFormat::nv12()};
  Canvas motion({Layout::Rg, DataType::Float32}, kOdd);
  motion.fill({7, 0});
  for (const PixelFormat& format : formats) {
    Interpolator interpolator{Queue(Device())};
    for (const double shift : {0, 7}) {
      interpolator.mark({.motion = motion}, 1).wait();
      interpolator.add(shifted_pattern(format, kOdd, shift)).wait();
    }
    const Canvas drawn(format, kOdd);
    interpolator.draw(0.3, drawn).wait();
    const Canvas expected = shifted_pattern(format, kOdd, 2.1);
    const double tolerance = format.type == DataType::Float32 ? 0.005
                             : format.type == DataType::UInt8 ? 2
                                                              : 8;
    for (int plane = 0; const Shape& shape : format.planes(kOdd)) {
      int wrong = 0;
      for (int y = 0; y < shape[0]; ++y) {
        for (int x = 1; x + 1 < shape[1]; ++x)
          wrong += int{!testing::Value(drawn.at(x, y, plane), near(expected.at(x, y, plane), tolerance))};
      }
      EXPECT_EQ(wrong, 0) << "layout " << static_cast<int>(format.layout) << ", plane " << plane;
      ++plane;
    }
  }
}

TEST(Interpolator, DrawsIntoAnotherFormatAndFillsAnOpaqueAlpha) {
  const PixelFormat opaque{.layout = Layout::Rgba, .opaque = true};
  Interpolator interpolator{Queue(Device())};
  Canvas picture(opaque, kSize);
  for (const double level : {40, 200}) {
    interpolator.mark(picture.fill({level, 0, 100, 7})).wait();
    interpolator.add(picture).wait();
  }
  interpolator.draw(0.25, picture).wait();
  EXPECT_THAT(picture.at(50, 30), near({80, 0, 100, 255}));
  const Canvas other({Layout::Bgra}, {10, 10});
  interpolator.draw(0.25, other).wait();
  EXPECT_THAT(other.at(5, 5), near({100, 0, 80, 255}));
}

TEST(Interpolator, ResultsMayChangeTheirSize) {
  Interpolator interpolator{Queue(Device())};
  Canvas motion({Layout::Rg, DataType::Float32}, kSize);
  motion.fill({0, 0});
  for (const int factor : {2, 1}) {
    Canvas picture({}, {kSize.width * factor, kSize.height * factor});
    for (int y = 0; y < kSize.height * factor; ++y) {
      for (int x = 0; x < kSize.width * factor; ++x) {
        const double value = pattern((x + 0.5) / factor - 0.5, (y + 0.5) / factor - 0.5);
        picture.set(x, y, {value, value, value});
      }
    }
    interpolator.mark({.motion = motion}, 1).wait();
    interpolator.add(picture).wait();
  }
  const Canvas drawn({}, kSize);
  interpolator.draw(0.25, drawn).wait();
  EXPECT_EQ(count_wrong(drawn, Scene(0, 0, 0).picture, 2), 0);
}

}  // namespace
}  // namespace impasto
