#include "capture.h"

#include <fmt/format.h>

#include <algorithm>

#include "impasto/media.h"

namespace impasto::viewer {
namespace {

/// Returns the first name "impasto-NNN" in the current folder that is unused with all of these endings.
std::string unused_stem(std::initializer_list<const char*> endings) {
  for (int number = 1;; ++number) {
    std::string stem = fmt::format("impasto-{:03}", number);
    if (std::ranges::none_of(endings,
                             [&](const char* ending) { return std::filesystem::exists(stem + ending); }))
      return stem;
  }
}

std::string save_snapshot(const Tensor& result, const std::optional<Tensor>& drawing) {
  const std::string stem = unused_stem({".png", "-drawing.png"});
  write_picture(stem + ".png", {result});
  if (drawing) write_picture(stem + "-drawing.png", {*drawing});
  return fmt::format("wrote {}.png{}", stem, drawing ? ", and the drawing beside it" : "");
}

}  // namespace

void Capture::take_snapshot(const Image& result, std::optional<Tensor> drawing) {
  if (result.is_empty() || snapshot_.valid()) return;
  snapshot_ = std::async(std::launch::async, save_snapshot, result.pixels(), std::move(drawing));
}

std::optional<std::string> Capture::toggle_recording(const Image& result) {
  if (recorder_) recorder_->stop();
  if (recorder_ || result.is_empty()) return std::nullopt;
  const std::string name = unused_stem({".mp4"}) + ".mp4";
  recorder_.emplace(device_, name, result.pixels());
  return "recording " + name;
}

void Capture::show(const Image& result) {
  if (recorder_ && !recorder_->is_stopped()) recorder_->show(result.pixels());
}

const char* Capture::status() const {
  if (!recorder_) return nullptr;
  return recorder_->is_stopped() ? "finishing the video" : "recording";
}

std::vector<std::future<std::string>> Capture::take_outcomes(bool ends) {
  std::vector<std::future<std::string>> outcomes;
  if (ends ? snapshot_.valid() : is_ready(snapshot_)) outcomes.push_back(std::move(snapshot_));
  if (recorder_ && (ends || is_ready(recorder_->outcome()))) {
    recorder_->stop();
    recorder_->outcome().wait();
    outcomes.push_back(std::move(recorder_->outcome()));
    recorder_.reset();
  }
  return outcomes;
}

}  // namespace impasto::viewer
