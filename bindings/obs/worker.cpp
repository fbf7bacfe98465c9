#include "worker.h"

#include <algorithm>
#include <utility>

namespace impasto::obs {

using hosts::check;

Worker::Worker(std::function<void(const std::string&)> report)
    : report_(std::move(report)), thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void Worker::configure(Settings settings) {
  const std::scoped_lock lock(mutex_);
  new_settings_ = std::move(settings);
  wakeup_.notify_one();
}

void Worker::submit(Picture& frame) {
  const std::scoped_lock lock(mutex_);
  std::swap(frame, frame_);
  has_frame_ = true;
  wakeup_.notify_one();
}

bool Worker::take_result(Picture& result) {
  const std::scoped_lock lock(mutex_);
  if (has_result_) std::swap(result, result_);
  return std::exchange(has_result_, false);
}

void Worker::stop_sharing(const std::string& reason) {
  if (shares_.exchange(false)) blog(LOG_INFO, "impasto: frames pass through host memory: %s", reason.c_str());
}

void Worker::serve(const std::stop_token& stop) {
  Picture frame;
  Picture result;
  std::string problem;
  std::unique_lock lock(mutex_);
  while (wakeup_.wait(lock, stop, [&] { return new_settings_ || has_frame_; }) && !stop.stop_requested()) {
    const std::optional<Settings> settings = std::exchange(new_settings_, std::nullopt);
    bool has_frame = std::exchange(has_frame_, false);
    if (has_frame) std::swap(frame, frame_);
    if (!settings && !filter_) continue;
    lock.unlock();
    std::string failure;
    try {
      if (settings) apply(*settings);
      has_frame = has_frame && run(frame, result);
    } catch (const std::exception& error) {
      failure = error.what();
      result.resize(0, 0);
    }
    if (std::exchange(problem, failure) != failure) report_(failure);
    lock.lock();
    if (!has_frame && failure.empty()) continue;
    std::swap(result, result_);
    has_result_ = true;
  }
}

void Worker::apply(const Settings& settings) {
  // Only a new filter knows the default of an option that has been reset.
  const bool keeps_all = std::ranges::all_of(
      applied_.numbers, [&](const auto& entry) { return settings.numbers.contains(entry.first); });
  if (!filter_ || !keeps_all || settings.setup != applied_.setup) {
    filter_.reset();
    logged_.clear();
    applied_ = {settings.setup};
    const auto& [model_name, device_name, blend, line] = settings.setup;
    const auto options = hosts::make(impasto_options_release, impasto_options_create);
    if (!blend.empty()) check(impasto_options_set_text(options.get(), "blend", blend.c_str()));
    check(impasto_options_parse(options.get(), line.c_str()));
    const auto model = hosts::load_model(model_name);
    device_ = hosts::open_device(device_name, [&](const char* note) { log_once(note); });
    filter_ = hosts::open_filter(*model, *device_, *options);
    shares_ = true;
  }
  for (const auto& [name, value] : settings.numbers) {
    if (applied_.numbers.contains(name) && applied_.numbers[name] == value) continue;
    check(impasto_filter_set(filter_.get(), name.c_str(), &value, 1));
    applied_.numbers[name] = value;
  }
}

bool Worker::run(Picture& frame, Picture& result) {
  const bool is_readable = !frame.buffer || frame.device == device_;
  if (is_readable) {
    // Without feedback, the filter refuses the time, and nothing changes.
    impasto_filter_set(filter_.get(), "seconds", &frame.seconds, 1);
    const ImpastoFrame from = frame.frame();
    ImpastoFrame to{};
    check(impasto_filter_result_for(filter_.get(), &from, &to));
    result.resize(to.width, to.height);
    share(result);
    result.pixels.resize(result.buffer ? 0 : result.row_bytes() * result.height);
    to = result.frame();
    check(impasto_filter_run(filter_.get(), &from, &to, nullptr));
    if (frame.buffer && result.buffer) log_once("frames stay on the GPU");
    for (const std::string& note : hosts::notes_of(*filter_)) log_once(note);
  }
  share(frame);
  return is_readable;
}

void Worker::share(Picture& picture) {
  if (!shares_ || picture.device != device_) picture.buffer.reset();
  picture.device = device_;
  if (!shares_ || picture.buffer) return;
  const GraphicsScope scope;
  if (gs_get_device_type() != GS_DEVICE_OPENGL) return stop_sharing("OBS does not render with OpenGL");
  try {
    const ImpastoFrame like = picture.frame();
    picture.buffer = hosts::make(Picture::release, impasto_gl_buffer_create, device_.get(), &like);
    picture.try_map();
  } catch (const std::exception& error) {
    picture.buffer.reset();
    stop_sharing(error.what());
  }
}

void Worker::log_once(const std::string& note) {
  if (logged_.insert(note).second) blog(LOG_INFO, "impasto: %s", note.c_str());
}

}  // namespace impasto::obs
