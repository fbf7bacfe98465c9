// Times the live effects: time_effects DEVICE STYLE.onnx GENERATOR.onnx [--profile]
//
// `python3 -m bench.networks` writes the models. Frames are opaque RGBA in device memory.
#include <fmt/format.h>
#include <impasto/effects.h>
#include <impasto/operators.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>

#ifdef IMPASTO_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

namespace {

using namespace impasto;

constexpr Size kFullHd{1920, 1080};

double quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  return values[static_cast<std::size_t>(fraction * static_cast<double>(values.size() - 1))];
}

/// Times work on a queue: with CUDA events on a GPU, and with the wall clock otherwise.
class Bench {
 public:
  explicit Bench(const Device& device) : queue(device), is_gpu(device.name().starts_with("cuda")) {
#ifdef IMPASTO_HAS_CUDA
    if (!is_gpu) return;
    cudaStreamCreate(&stream_);
    cudaEventCreate(&start_);
    cudaEventCreate(&end_);
    queue = Queue(device, stream_);
#endif
  }

  double milliseconds(const std::function<void()>& work) const {
#ifdef IMPASTO_HAS_CUDA
    if (is_gpu) {
      cudaEventRecord(start_, stream_);
      work();
      cudaEventRecord(end_, stream_);
      cudaEventSynchronize(end_);
      float elapsed = 0;
      cudaEventElapsedTime(&elapsed, start_, end_);
      return elapsed;
    }
#endif
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }

  /// Returns the median milliseconds per run over several rounds. On a GPU each round has many runs, so that
  /// the GPU never waits for the host.
  double repeated(const std::function<void()>& work) const {
    const int runs = is_gpu ? 50 : 1;
    std::vector<double> rounds(7);
    for (double& round : rounds) {
      round = milliseconds([&] {
                for (int run = 0; run < runs; ++run) work();
                if (!is_gpu) queue.fence().wait();
              }) /
              runs;
    }
    return quantile(rounds, 0.5);
  }

  /// Returns a texture of random pixels in device memory.
  Texture texture(Size size, const PixelFormat& format = {.layout = Layout::Rgba, .opaque = true}) {
    Texture texture{format, size, {}, Memory::Device};
    std::size_t plane = 0;
    for (const Shape& shape : format.planes(size)) {
      Tensor pixels(DataType::UInt8, shape);
      std::ranges::generate(pixels.values<std::uint8_t>(),
                            [&] { return random_() % (format.type == DataType::UInt8 ? 256 : 4); });
      texture.planes[plane++].data = planes_.emplace_back(queue.upload(pixels.converted(format.type))).data();
    }
    return texture;
  }

  /// Returns a 1080p texture of floats in device memory, whose values are `value(x, y, channel)`.
  Texture texture(Layout layout,
                  const std::function<float(std::int64_t, std::int64_t, std::int64_t)>& value) {
    const PixelFormat format{layout, DataType::Float32};
    Tensor pixels(format.type, format.planes(kFullHd)[0]);
    const std::int64_t channels = pixels.shape()[2];
    for (std::int64_t i = 0; i < pixels.count(); ++i)
      pixels.values<float>()[i] =
          value(i / channels % kFullHd.width, i / channels / kFullHd.width, i % channels);
    return {format, kFullHd, {Plane{planes_.emplace_back(queue.upload(pixels)).data()}}, Memory::Device};
  }

  Queue queue;
  bool is_gpu;

 private:
  std::vector<DeviceTensor> planes_;
  std::mt19937 random_;
#ifdef IMPASTO_HAS_CUDA
  cudaStream_t stream_ = nullptr;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t end_ = nullptr;
#endif
};

void print_steps(FrameSession& session, const Texture& frame, const Texture& result) {
  session.run(frame, result);
  session.time_steps();
  const std::vector<double> times = session.time_steps();
  const std::vector<StepInfo>& steps = session.prepare(frame, result).network.steps;
  for (std::size_t i = 0; i < steps.size(); ++i)
    fmt::print("  {:7.3f} ms  {} [{}]\n", times[i], steps[i].what, steps[i].kernel);
}

void time_slices(Bench& bench, const Model& style, Size size, double budget, int frames) {
  FrameSession session(style, bench.queue);
  const Texture frame = bench.texture(size);
  const Texture result = bench.texture(size);
  session.run(frame, result);
  std::vector<double> whole;
  std::vector<double> sliced;
  std::vector<double> slices;
  for (int index = 0; index < frames; ++index) {
    whole.push_back(bench.milliseconds(
        [&] { bench.is_gpu ? void(session.enqueue(frame, result)) : session.run(frame, result); }));
    double sum = bench.milliseconds([&] { session.start(frame, result); });
    for (bool is_done = false; !is_done; sum += slices.back())
      slices.push_back(bench.milliseconds([&] { is_done = session.advance(budget); }));
    sliced.push_back(sum + bench.milliseconds([&] { session.finish(); }));
  }
  fmt::print(
      "slices of {} ms at {}x{}: median {:.3f}, 99% under {:.3f}, longest {:.3f} ms; {:.3f} ms in all "
      "against {:.3f}, {:+.1f}%\n",
      budget, size.width, size.height, quantile(slices, 0.5), quantile(slices, 0.99), quantile(slices, 1),
      quantile(sliced, 0.5), quantile(whole, 0.5), 100 * (quantile(sliced, 0.5) / quantile(whole, 0.5) - 1));
}

/// Returns an identity model, which stands in for a generator at almost no cost.
Model identity_model() {
  ModelBuilder builder;
  builder.output(
      "y",
      builder.add("Conv", {builder.input("x", DataType::Float32, {1, 3, 256, 256}),
                           builder.constant(Tensor::floats({3, 3, 1, 1}, {1, 0, 0, 0, 1, 0, 0, 0, 1}))}));
  return builder.build();
}

void time_post_process(Bench& bench, const Model& model, const char* what, bool profiles) {
  Effect effect(model, bench.queue, {.edges = true, .settings = {.edge_opacity = 0.5}},
                {.range = ValueRange{-1, 1}});
  const Texture frame = bench.texture(kFullHd);
  const Texture result = bench.texture(kFullHd);
  fmt::print("{} at 1080p: {:.3f} ms\n", what, bench.repeated([&] { effect.launch(frame, result); }));
  if (profiles) print_steps(effect, frame, result);
}

void time_mix(Bench& bench, const Model& generator) {
  NamedTensors halved;
  for (const TensorInfo& info : generator.weights()) {
    if (info.type != DataType::Float32) continue;
    for (float& weight : (halved[info.name] = generator.weight(info.name)).values<float>()) weight /= 2;
  }
  Effect effect(generator, bench.queue, {.blend = generator.with_weights(halved)});
  const Texture frame = bench.texture({256, 256});
  const Texture result = bench.texture({256, 256});
  fmt::print("a frame of a blend: {:.3f} ms\n", bench.repeated([&] { effect.launch(frame, result); }));
  double mix = 0.25;
  fmt::print("a new mix of {} weights: {:.3f} ms\n", generator.info().parameter_count,
             bench.repeated([&] { effect.set({.mix = mix = 1 - mix}); }));
}

/// Returns the value of a scene at a pixel: `inside` on a grid of discs, which cover a fifth of the frame.
float disc_or(float inside, float outside, std::int64_t x, std::int64_t y) {
  constexpr std::int64_t kPitch = 240;
  return std::hypot(x % kPitch - kPitch / 2, y % kPitch - kPitch / 2) < kPitch / 4.0 ? inside : outside;
}

/// Times a frame in which 36 discs move to the right over a background that pans down.
void time_interpolation(Bench& bench) {
  constexpr int kGap = 4;
  const auto guides_of = [&](std::int64_t frame) {
    const auto at = [=](float inside, float outside, std::int64_t x, std::int64_t y) {
      return disc_or(inside, outside, x + kFullHd.width - 2 * frame, y);
    };
    return Guides{.motion = bench.texture(Layout::Rg,
                                          [&](auto x, auto y, auto channel) {
                                            return channel == 0 ? at(2, 0, x, y) : at(0, 0.7F, x, y);
                                          }),
                  .depth = bench.texture(Layout::Grey,
                                         [&](auto x, auto y, auto /*channel*/) { return at(1, 2, x, y); })};
  };
  const auto picture_of = [&](std::int64_t frame) {
    return bench.texture(Layout::Grey, [=](std::int64_t x, std::int64_t y, auto /*channel*/) {
      const auto waves = [](std::int64_t u, std::int64_t v) {
        return 0.5F + 0.2F * (std::sin(static_cast<float>(u) / 31) + std::sin(static_cast<float>(v) / 23));
      };
      return disc_or(waves(y, x - 2 * frame), waves(x, y - frame), x + kFullHd.width - 2 * frame, y);
    });
  };
  Interpolator interpolator(bench.queue);
  const std::array guides{guides_of(0), guides_of(kGap)};
  const Texture rgba = bench.texture(kFullHd);
  fmt::print("taking guides and a result at 1080p: {:.3f} ms\n", bench.repeated([&] {
    interpolator.mark(guides[0], kGap);
    interpolator.add(rgba);
  }));
  interpolator.mark(guides[1], kGap);
  interpolator.add(rgba);
  fmt::print("a frame in between, from guides: {:.3f} ms\n",
             bench.repeated([&] { interpolator.draw(0.5, rgba); }));

  const Texture yuv = bench.texture(kFullHd, {.layout = Layout::Yuv, .limited = true});
  fmt::print("estimating motion and taking a result, in YUV: {:.3f} ms\n", bench.repeated([&] {
    interpolator.mark(yuv);
    interpolator.add(yuv);
  }));
  for (const std::int64_t frame : {0, kGap}) {
    interpolator.mark(picture_of(frame));
    interpolator.add(yuv);
  }
  fmt::print("a frame in between, from estimated motion, in YUV: {:.3f} ms\n",
             bench.repeated([&] { interpolator.draw(0.5, yuv); }));
}

void time_yuv(Bench& bench, const Model& style) {
  FrameSession session(style, bench.queue);
  const PixelFormat format{.layout = Layout::Yuv, .limited = true};
  const Texture frame = bench.texture(kFullHd, format);
  const Texture result = bench.texture(kFullHd, format);
  fmt::print("style on YUV at 1080p: {:.3f} ms\n", bench.repeated([&] { session.launch(frame, result); }));
  print_steps(session, frame, result);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::runtime_error("usage: time_effects DEVICE STYLE.onnx GENERATOR.onnx [--profile]");
  const bool profiles = argc > 4;
  const Device device(argv[1]);
  const Model style = Model::load(argv[2]);
  const Model generator = Model::load(argv[3]);
  Bench bench(device);
  fmt::print("{}\n", device.description());
  if (bench.is_gpu) {
    time_slices(bench, style, kFullHd, 0.5, 100);
    time_slices(bench, style, {3840, 2160}, 0.5, 30);
  } else {
    time_slices(bench, style, {640, 360}, 4, 100);
    time_slices(bench, style, kFullHd, 4, 11);
  }
  time_post_process(bench, identity_model(), "edges and composite", profiles);
  time_post_process(bench, generator, "those with the generator", false);
  time_mix(bench, generator);
  time_interpolation(bench);
  if (profiles) time_yuv(bench, style);
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
