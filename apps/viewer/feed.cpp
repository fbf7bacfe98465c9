#include "feed.h"

#include <algorithm>
#include <cmath>

#include "impasto/error.h"
#include "impasto/media.h"

namespace impasto::viewer {

Feed::Feed(const Source& source, InferenceThread& inference)
    : inference_(inference), thread_([this, source](const std::stop_token& stop) {
        try {
          std::visit([&](const auto& chosen) { show(chosen, stop); }, source);
        } catch (const std::exception& error) {
          failure_.put(error.what());
        }
      }) {}

void Feed::show(const std::filesystem::path& source, const std::stop_token& stop) {
  if (has_picture_ending(source)) {
    inference_.give(read_picture(source).pixels);
    has_started_ = true;
    return;
  }
  while (play(source, stop) > 1 && std::filesystem::is_regular_file(source) && !stop.stop_requested()) {
  }
}

void Feed::show(LiveScene live, const std::stop_token& stop) {
  constexpr double kStep = 1.0 / Scene::kStepsPerSecond;
  constexpr double kMaxSteps = 8;  // For one frame. A scene that is too heavy for that runs slowly.
  constexpr double kTurnSeconds = 32;
  double seconds = 0;
  for (int steps = 1; !stop.stop_requested();) {
    const Clock::time_point start = Clock::now();
    if (!is_paused_) {
      live.scene.step(steps);
      seconds += steps * kStep;
      const Camera camera = live.scene.orbit(seconds / kTurnSeconds, live.size);
      inference_.give(live.scene.queue().read(live.scene.render(camera, live.size).colour));
      has_started_ = true;
    }
    steps = static_cast<int>(std::clamp(std::ceil(seconds_since(start) / kStep), 1.0, kMaxSteps));
    sleep(steps * kStep - seconds_since(start), stop);
  }
}

std::int64_t Feed::play(const std::filesystem::path& source, const std::stop_token& stop) {
  constexpr double kLate = 0.05;  // Seconds behind its time, from which a frame is not worth converting.
  constexpr double kLongestGap = 0.25;  // After this long, a frame is shown however late it is.
  const bool keeps_own_time = std::filesystem::is_character_file(source);
  VideoReader reader(source);
  Clock::time_point start;
  Clock::time_point last_given;
  std::int64_t count = 0;
  for (; const std::optional<double> due = reader.next(stop); ++count) {
    const auto start_over = [&] {
      start = Clock::now() - std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(*due));
    };
    if (count == 0 || keeps_own_time) start_over();
    for (; is_paused_ && !stop.stop_requested(); start_over()) sleep(kLate, stop);
    if (seconds_since(start) - *due > kLate && seconds_since(last_given) < kLongestGap) {
      inference_.count_dropped();
      continue;
    }
    const Tensor frame = reader.pixels();
    sleep(*due - seconds_since(start), stop);
    if (stop.stop_requested()) break;
    inference_.give(frame);
    last_given = Clock::now();
    has_started_ = true;
  }
  if (count == 0 && !stop.stop_requested()) throw Error(source.string() + " has no frames");
  return count;
}

void Feed::sleep(double seconds, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  alarm_.wait_for(lock, stop, std::chrono::duration<double>(seconds), [] { return false; });
}

}  // namespace impasto::viewer
