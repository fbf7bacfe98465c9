#include "media/video/frame_window.h"

#include <utility>

namespace impasto::video {
namespace {

class RewoundSource final : public FilterSource {
 public:
  RewoundSource(std::unique_ptr<Source> source, Frame first, std::optional<double> resume_time,
                std::size_t neighbours)
      : FilterSource(std::move(source)),
        ready_{std::move(first)},
        resume_time_(resume_time),
        neighbours_(neighbours) {}

  std::optional<Frame> read(const std::stop_token& stop) override {
    if (resume_time_) skip_to(*std::exchange(resume_time_, std::nullopt), stop);
    if (ready_.empty()) return has_ended_ ? std::nullopt : source().read(stop);
    Frame frame = std::move(ready_.front());
    ready_.pop_front();
    return frame;
  }

 private:
  void skip_to(double seconds, const std::stop_token& stop) {
    source().skip_towards(seconds, stop);
    while (static_cast<double>(ready_.back().pts) * info().time_base.value() < seconds) {
      std::optional<Frame> frame = source().read(stop);
      if (has_ended_ = !frame; has_ended_) break;
      ready_.push_back(std::move(*frame));
      if (ready_.size() > neighbours_ + 1) ready_.pop_front();
    }
  }

  std::deque<Frame> ready_;
  std::optional<double> resume_time_;
  std::size_t neighbours_;
  bool has_ended_ = false;
};

}  // namespace

FrameWindow FrameWindowReader::next(const std::stop_token& stop) {
  while (!has_ended_ && std::ssize(frames_) < count_) {
    std::optional<Frame> frame = source_.read(stop);
    has_ended_ = !frame;
    if (frame) frames_.insert(frames_.end(), std::exchange(has_started_, true) ? 1 : count_ / 2 + 1, *frame);
  }
  if (std::ssize(frames_) <= count_ / 2) return {};
  FrameWindow window(frames_.begin(), frames_.end());
  window.resize(count_, frames_.back());
  frames_.pop_front();
  return window;
}

std::unique_ptr<Source> rewound(std::unique_ptr<Source> source, Frame first,
                                std::optional<double> resume_time, std::size_t neighbours) {
  return std::make_unique<RewoundSource>(std::move(source), std::move(first), resume_time, neighbours);
}

}  // namespace impasto::video
