#include "inference_thread.h"

#include <fmt/ranges.h>

#include "impasto/error.h"

namespace impasto::viewer {
namespace {

constexpr double kRefreshSeconds = 1 / 60.0;

struct StopRequested {};

NamedOptions changed_options(const Settings& before, const Settings& now) {
  NamedOptions changes;
  for (const OptionInfo& option : option_table()) {
    std::vector<double> numbers = now.options.numbers(option.name, now.model);
    if (numbers != before.options.numbers(option.name, before.model))
      changes.emplace_back(option.name, std::move(numbers));
  }
  return changes;
}

}  // namespace

InferenceThread::InferenceThread(Settings settings, const Device& device, PicturePool& pictures)
    : pictures_(pictures),
      queue_(device),
      settings_(std::move(settings)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void InferenceThread::submit(Tensor frame) {
  if (next_frame_.put(std::move(frame))) count_dropped();
  wake();
}

void InferenceThread::submit(Settings settings) {
  next_settings_.put(std::move(settings));
  wake();
}

void InferenceThread::wake() {
  const std::scoped_lock lock(mutex_);
  has_input_ = true;
  changed_.notify_one();
}

void InferenceThread::run(const std::stop_token& stop) {
  bool is_free_running = false;  // Whether inference repeats without new input, as with feedback.
  // Whether the last result is yet to be shown, since interpolation lags one result behind.
  bool has_pending_result = false;
  while (!stop.stop_requested()) {
    bool has_input = false;
    {
      std::unique_lock lock(mutex_);
      const double timeout = is_free_running      ? kRefreshSeconds
                             : has_pending_result ? 8 * kRefreshSeconds
                                                  : 3600;
      changed_.wait_for(lock, stop, std::chrono::duration<double>(timeout), [&] { return has_input_; });
      has_input = std::exchange(has_input_, false);
    }
    if (!has_input && !is_free_running) {
      if (std::exchange(has_pending_result, false)) latest_.put({last_->frame, last_->result});
      continue;
    }
    is_free_running = has_pending_result = false;
    try {
      if (std::optional<Tensor> frame = next_frame_.take()) frame_ = std::move(frame);
      if (std::optional<Settings> settings = next_settings_.take()) apply_settings(std::move(*settings));
      if (!frame_) continue;
      infer(stop);
      is_free_running = settings_.options.effects.feedback;
      has_pending_result = settings_.in_between;
    } catch (const StopRequested&) {
      return;
    } catch (const std::exception& error) {
      failure_.put(error.what());
      effect_.reset();
    }
    progress_ = 1;
  }
}

void InferenceThread::apply_settings(Settings settings) {
  const bool keeps_plan = effect_ && settings.plan_version == settings_.plan_version;
  if (keeps_plan && settings.style != settings_.style)
    effect_->set_style(settings.styles[settings.style].parameters);
  if (keeps_plan) effect_->change(changed_options(settings_, settings));
  if (!settings.in_between) interpolator_.reset();
  settings_ = std::move(settings);
  if (!keeps_plan) effect_.reset();
}

/// An input that the model refuses is reported once, and does not stop the others.
void InferenceThread::feed_inputs() {
  for (const auto& [key, numbers] : settings_.inputs) {
    if (std::exchange(fed_inputs_[key], numbers) == numbers) continue;
    try {
      effect_->change({{key.first, fmt::format("{}={}", key.second, fmt::join(numbers, ","))}});
    } catch (const Error& error) {
      refusal_.put(error.what());
    }
  }
  std::erase_if(fed_inputs_, [&](const auto& entry) { return !settings_.inputs.contains(entry.first); });
}

void InferenceThread::infer(const std::stop_token& stop) {
  if (!effect_) {
    Options options = settings_.options;
    options.effects.styles = !settings_.styles.empty();
    options.frames.steady = true;
    effect_.emplace(settings_.model, queue_, options);
    if (options.effects.styles) effect_->set_style(settings_.styles[settings_.style].parameters);
    fed_inputs_.clear();
  }
  feed_inputs();
  if (settings_.options.effects.feedback) effect_->change({{"seconds", std::vector{seconds_since(start_)}}});
  const Texture frame = Texture::of(*frame_);
  Result latest{*frame_, pictures_.take(effect_->result_for(frame))};
  const Texture result = latest.result.view;
  effect_->prepare(frame, result);
  const Clock::time_point start = Clock::now();
  run_in_slices(frame, result, stop);
  latest.milliseconds = 1000 * seconds_since(start);
  latest.notes = effect_->notes();

  const std::optional<Result> before = std::exchange(last_, latest);
  if (settings_.in_between) {
    const bool continues = interpolator_ && before->result.view.size == result.size &&
                           before->result.view.format == result.format;
    if (!continues) interpolator_.emplace(queue_);
    interpolator_->mark(frame).wait();
    interpolator_->add(result).wait();
    if (continues) {
      latest.frame = before->frame;
      latest.result = before->result;
    }
    frame_before_last_ = latest.frame;
  }
  latest_.put(std::move(latest));
}

void InferenceThread::run_in_slices(const Texture& frame, const Texture& result,
                                    const std::stop_token& stop) {
  effect_->start(frame, result).wait();
  double drawing_seconds = 0;
  Clock::time_point drawn = Clock::now();
  while (!effect_->advance(settings_.budget.value_or(1000 * kRefreshSeconds))) {
    queue_.fence().wait();
    if (stop.stop_requested()) throw StopRequested();
    progress_ = effect_->progress();
    // Interpolation gets at most half of the time, and the model the rest.
    if (!interpolator_ || seconds_since(drawn) < std::max(drawing_seconds, kRefreshSeconds / 2)) continue;
    const Clock::time_point start = Clock::now();
    draw_interpolated(progress_);
    drawing_seconds = seconds_since(start);
    drawn = Clock::now();
  }
  try {
    effect_->finish().wait();
  } catch (const Error&) {
    // A synchronous run falls back to fp32 after an fp16 overflow. Any other error recurs.
    effect_->reset();
    effect_->run(frame, result);
  }
}

void InferenceThread::draw_interpolated(double position) {
  const Picture between = pictures_.take(last_->result.view);
  interpolator_->draw(position, between.view).wait();
  latest_.put({position < 0.5 ? frame_before_last_ : last_->frame, between});
}

}  // namespace impasto::viewer
