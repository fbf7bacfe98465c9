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

void Worker::serve(const std::stop_token& stop) {
  Picture frame;
  Picture result;
  std::string problem;
  std::unique_lock lock(mutex_);
  while (wakeup_.wait(lock, stop, [&] { return new_settings_ || has_frame_; }) && !stop.stop_requested()) {
    const std::optional<Settings> settings = std::exchange(new_settings_, std::nullopt);
    const bool has_frame = std::exchange(has_frame_, false);
    if (has_frame) std::swap(frame, frame_);
    if (!settings && !filter_) continue;
    lock.unlock();
    std::string failure;
    try {
      if (settings) apply(*settings);
      if (has_frame) run(frame, result);
    } catch (const std::exception& error) {
      failure = error.what();
      result.pixels.clear();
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
    const auto& [model, device, blend, line] = settings.setup;
    const auto options = hosts::make(impasto_options_release, impasto_options_create);
    if (!blend.empty()) check(impasto_options_set_text(options.get(), "blend", blend.c_str()));
    check(impasto_options_parse(options.get(), line.c_str()));
    filter_ = hosts::open_filter(model, device, *options, [&](const char* note) { log_once(note); });
  }
  for (const auto& [name, value] : settings.numbers) {
    if (applied_.numbers.contains(name) && applied_.numbers[name] == value) continue;
    check(impasto_filter_set(filter_.get(), name.c_str(), &value, 1));
    applied_.numbers[name] = value;
  }
}

void Worker::run(Picture& frame, Picture& result) {
  // Without feedback, the filter refuses the time, and nothing changes.
  impasto_filter_set(filter_.get(), "seconds", &frame.seconds, 1);
  const ImpastoFrame from{static_cast<int>(frame.width),
                          static_cast<int>(frame.height),
                          IMPASTO_RGBA,
                          IMPASTO_UINT8,
                          {frame.pixels.data()}};
  ImpastoFrame to{};
  check(impasto_filter_result_for(filter_.get(), &from, &to));
  result.width = to.width;
  result.height = to.height;
  result.pixels.resize(std::size_t{4} * result.width * result.height);
  to.layout = IMPASTO_RGBA;
  to.planes[0] = result.pixels.data();
  check(impasto_filter_run(filter_.get(), &from, &to, nullptr));
  for (const std::string& note : hosts::notes_of(*filter_)) log_once(note);
}

void Worker::log_once(const std::string& note) {
  if (logged_.insert(note).second) blog(LOG_INFO, "impasto: %s", note.c_str());
}

}  // namespace impasto::obs
