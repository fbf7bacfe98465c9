#include "playback_thread.h"

#include <algorithm>
#include <cmath>

#include "impasto/error.h"
#include "impasto/media.h"
#include "platform/hardware.h"

namespace impasto::viewer {

PlaybackThread::PlaybackThread(const Source& source, InferenceThread& inference)
    : inference_(inference), thread_([this, source](const std::stop_token& stop) {
        try {
          std::visit([&](const auto& chosen) { show(chosen, stop); }, source);
        } catch (const std::exception& error) {
          failure_.put(error.what());
        }
      }) {}

void PlaybackThread::show(const std::filesystem::path& source, const std::stop_token& stop) {
  if (has_picture_ending(source)) {
    inference_.submit(read_picture(source).pixels);
    has_started_ = true;
    return;
  }
  while (play(source, stop) > 1 && std::filesystem::is_regular_file(source) && !stop.stop_requested()) {
  }
}

void PlaybackThread::show(LiveScene live, const std::stop_token& stop) {
  constexpr double kStep = 1.0 / Scene::kStepsPerSecond;
  // The maximum number of simulation steps per frame. A scene that needs more runs slower than real time.
  constexpr double kMaxSteps = 8;
  ScenePlayer player(std::move(live));
  for (int steps = 1; !stop.stop_requested();) {
    const Clock::time_point start = Clock::now();
    const bool restarts = restarts_.exchange(false);
    const std::optional<SceneControls> controls = controls_.take();
    if (controls) player.set(*controls);
    if (restarts) player.restart();
    if (!is_paused_) player.step(steps);
    if (!is_paused_ || controls || restarts) {
      inference_.submit(player.render());
      has_started_ = true;
    }
    steps = static_cast<int>(std::clamp(std::ceil(seconds_since(start) / kStep), 1.0, kMaxSteps));
    sleep(steps * kStep - seconds_since(start), stop);
  }
}

std::int64_t PlaybackThread::play(const std::filesystem::path& source, const std::stop_token& stop) {
  // A frame that is more than this many seconds late is dropped before its pixels are converted.
  constexpr double kMaxLateness = 0.05;
  // After this many seconds without a frame, the next is shown however late it is.
  constexpr double kMaxGap = 0.25;
  const bool is_live = camera_at(source).has_value();
  VideoReader reader(source);
  Clock::time_point start;
  Clock::time_point last_submitted;
  std::int64_t count = 0;
  for (; const std::optional<double> due = reader.next(stop); ++count) {
    const auto reset_clock = [&] {
      start = Clock::now() - std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(*due));
    };
    if (count == 0 || is_live) reset_clock();
    for (; is_paused_ && !stop.stop_requested(); reset_clock()) sleep(kMaxLateness, stop);
    if (seconds_since(start) - *due > kMaxLateness && seconds_since(last_submitted) < kMaxGap) {
      inference_.count_dropped();
      continue;
    }
    const Tensor frame = reader.pixels();
    sleep(*due - seconds_since(start), stop);
    if (stop.stop_requested()) break;
    inference_.submit(frame);
    last_submitted = Clock::now();
    has_started_ = true;
  }
  if (count == 0 && !stop.stop_requested()) throw Error(source.string() + " has no frames");
  return count;
}

void PlaybackThread::sleep(double seconds, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  sleep_condition_.wait_for(lock, stop, std::chrono::duration<double>(seconds), [] { return false; });
}

}  // namespace impasto::viewer
