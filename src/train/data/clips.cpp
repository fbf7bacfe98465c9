#include "train/data/clips.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "impasto/video.h"

namespace impasto::train {
namespace {

std::vector<ClipFrame> sample_clip(const std::filesystem::path& clip, const Prepare& prepare,
                                   std::int64_t run, std::size_t budget) {
  std::vector<ClipFrame> frames;
  VideoReader reader(clip);
  // The length is not known in advance, so the stride doubles whenever the budget is spent.
  for (std::int64_t number = 0, stride = run; reader.next(); ++number) {
    if (number % stride >= run) continue;
    frames.push_back({number, prepare(reader.pixels(), clip)});
    if (std::ssize(frames) <= run || frames.size() * frames.back().pixels.bytes().size() <= budget) continue;
    stride *= 2;
    std::erase_if(frames, [&](const ClipFrame& frame) { return frame.number % stride >= run; });
  }
  if (std::ssize(frames) < run) fail("{} has {} frames, which is too few", utf8(clip), frames.size());
  return frames;
}

}  // namespace

bool is_clip(const std::filesystem::path& data) {
  std::error_code missing;
  return has_video_ending(data) && !std::filesystem::is_directory(data, missing);
}

Paths clips_in(const std::filesystem::path& data) {
  if (is_clip(data)) return {data};
  Paths files = files_in(data);
  std::erase_if(files, [](const std::filesystem::path& file) { return !has_video_ending(file); });
  return files;
}

std::vector<ClipFrame> sample_clips(const Paths& clips, const Prepare& prepare, std::int64_t run) {
  // The budget does not follow the free memory, since a resumed run must find the same frames.
  constexpr std::size_t kBudget = 1 << 30;
  std::vector<ClipFrame> frames;
  for (const std::filesystem::path& clip : clips)
    std::ranges::move(sample_clip(clip, prepare, run, kBudget / clips.size()), std::back_inserter(frames));
  return frames;
}

}  // namespace impasto::train
