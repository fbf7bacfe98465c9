// Usage: render_loop GENERATOR OUTPUT.png
//
// Runs a pix2pix generator in a host application's render loop, within a time budget.
//
// The model gets a few milliseconds of each frame. Meanwhile its last two results are warped along the host's
// motion vectors, so the picture moves at the host's frame rate.
#include <impasto/effects.h>
#include <impasto/media.h>

#include <cmath>
#include <cstdio>
#include <stdexcept>

namespace {

using impasto::DataType;
using impasto::Tensor;
using impasto::Texture;

constexpr int kSide = 256;
constexpr int kFrames = 120;
constexpr double kBudgetMilliseconds = 2;

/// Stands in for a renderer: a striped ball that rolls past a wall.
struct Renderer {
  void render(int frame) {
    for (int pixel = 0; pixel < kSide * kSide; ++pixel) {
      const int x = pixel % kSide - frame;
      const int y = pixel / kSide - kSide / 2;
      const bool is_ball = std::hypot(x, y) < 70;
      const bool is_dark = is_ball ? std::sin((x + y) / 9.0) > 0 : y > 70;
      colour.values<std::uint8_t>()[pixel] = is_dark ? 60 : is_ball ? 250 : 160;
      motion.values<float>()[2 * std::size_t(pixel)] = is_ball ? 1 : 0;
      depth.values<float>()[pixel] = is_ball ? 1 : 5;
    }
  }

  impasto::Guides guides() {
    const auto floats = [](impasto::Layout layout, Tensor& tensor) {
      return Texture{{layout, DataType::Float32}, {kSide, kSide}, {impasto::Plane{tensor.bytes().data()}}};
    };
    return {.motion = floats(impasto::Layout::Rg, motion), .depth = floats(impasto::Layout::Grey, depth)};
  }

  Tensor colour{DataType::UInt8, {kSide, kSide, 1}};
  Tensor motion{DataType::Float32, {kSide, kSide, 2}};
  Tensor depth{DataType::Float32, {kSide, kSide, 1}};
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: render_loop GENERATOR OUTPUT.png");
  const impasto::Queue queue{impasto::Device()};
  impasto::Effect effect(impasto::Model::load(argv[1]), queue, {.edges = true});
  impasto::Interpolator interpolator(queue);
  Renderer renderer;
  const Tensor painted(DataType::UInt8, {kSide, kSide, 3});
  const Tensor screen(DataType::UInt8, {kSide, kSide, 3});

  int started = 0;
  int results = 0;
  bool is_idle = true;
  for (int frame = 0; frame < kFrames; ++frame) {
    renderer.render(frame);
    if (is_idle) {
      effect.start(Texture::of(renderer.colour), Texture::of(painted));
      interpolator.mark(renderer.guides(), frame - started).wait();
      started = frame;
    }
    is_idle = effect.advance(kBudgetMilliseconds) || frame + 1 == kFrames;
    if (is_idle) {
      effect.finish().wait();
      interpolator.add(Texture::of(painted));
      ++results;
    }
    if (results > 0) interpolator.draw(is_idle ? 0 : effect.progress(), Texture::of(screen)).wait();
  }
  impasto::write_picture(argv[2], {screen});
  std::printf("%d frames from %d results\n", kFrames, results);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
