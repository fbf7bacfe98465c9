// Usage: time_scenes DEVICE THREADS [VOLUME.npy SURFACE.ply]
// Times the scenes' steps at two sizes, and their frames. Given a volume, it times marching cubes instead.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <numbers>

#include "impasto/npy.h"
#include "impasto/scenes.h"

namespace {

using namespace impasto;

/// Returns the time of each run in milliseconds, sorted.
std::vector<double> times_of(const Queue& queue, int runs, const std::function<void()>& work) {
  std::vector<double> times(runs);
  queue.fence().wait();
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    work();
    queue.fence().wait();
    time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  return times;
}

double median_of(const std::vector<double>& times) { return times[times.size() / 2]; }

/// Times the whole growth in rounds of ten steps and returns the slowest median, since the cost peaks midway.
double slowest_growth_step(const Queue& queue, std::int64_t attractors) {
  Dendrite dendrite(queue, {.bounds = DendriteOptions::Bounds::Cube, .attractors = attractors, .speed = 240});
  double slowest = 0;
  for (int round = 0; round < 100 && !dendrite.growth().is_full; ++round)
    slowest = std::max(slowest, median_of(times_of(queue, 10, [&] { dendrite.step(); })));
  return slowest;
}

double boids_step(const Queue& queue, std::int64_t agents) {
  constexpr double kNeighbours = 100;
  CrowdOptions options{
      .agents = agents, .mode = CrowdOptions::Mode::Boids, .heights = Tensor(DataType::UInt8, {1, 1, 1})};
  options.side = options.radii[2] * std::sqrt(std::numbers::pi * static_cast<double>(agents) / kNeighbours);
  Crowd crowd(queue, options);
  crowd.step(3);
  return median_of(times_of(queue, 11, [&] { crowd.step(); }));
}

void time_steps(const Queue& queue) {
  fmt::print("| Step | 100,000 | 1,000,000 | Ratio |\n| --- | ---: | ---: | ---: |\n");
  for (const auto& [name, time] : {std::pair("Growth", &slowest_growth_step), {"Boids", &boids_step}}) {
    const double few = time(queue, 100'000);
    const double many = time(queue, 1'000'000);
    fmt::print("| {} | {:.3g} | {:.3g} | {:.1f} |\n", name, few, many, many / few);
  }
}

void time_frames(const Queue& queue) {
  constexpr Size kSize{1280, 720};
  fmt::print("\n| Scene | Step | Frame at 720p |\n| --- | ---: | ---: |\n");
  std::pair<const char*, Scene> scenes[] = {{"dendrite", Dendrite(queue)},
                                            {"crowd", Crowd(queue)},
                                            {"voxels", Voxels(queue)},
                                            {"points", Points(queue)},
                                            {"trails", Trails(queue)}};
  for (auto& [name, each] : scenes) {
    Scene& scene = each;
    const double step = median_of(times_of(queue, 300, [&] { scene.step(); }));
    const double frame = median_of(times_of(queue, 7, [&] { scene.render(scene.orbit(0, kSize), kSize); }));
    fmt::print("| {} | {:.3f} | {:.3g} |\n", name, step, frame);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 5)
    throw std::invalid_argument("usage: time_scenes DEVICE THREADS [VOLUME.npy SURFACE.ply]");
  const Queue queue{Device(argv[1], std::stoi(argv[2]))};
  if (argc == 3) {
    time_steps(queue);
    time_frames(queue);
    return 0;
  }
  const DeviceTensor volume = queue.upload(read_npy(argv[3]));
  Mesh mesh;
  fmt::print("{}\n", median_of(times_of(queue, 5, [&] { mesh = marching_cubes(queue, volume, 0); })));
  write_mesh(argv[4], mesh);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
