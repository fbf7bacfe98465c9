// Video clips as training data.
#pragma once

#include <functional>

#include "train/data/pictures.h"

namespace impasto::train {

/// Resizes or checks a picture of 8-bit RGB for a recipe. The path names its file in an error.
using Prepare = std::function<Tensor(const Tensor&, const std::filesystem::path&)>;

struct ClipFrame {
  std::int64_t number = 0;  ///< The frame's place in its clip.
  Tensor pixels;
};

bool is_clip(const std::filesystem::path& data);
/// Returns the clips that `data` stands for: itself if it is a video, or the videos of a folder.
Paths clips_in(const std::filesystem::path& data);

/// Decodes and prepares the frames of clips, in order. If they exceed a gigabyte, it keeps evenly spaced runs
/// of `run` consecutive frames.
std::vector<ClipFrame> sample_clips(const Paths& clips, const Prepare& prepare, std::int64_t run);

}  // namespace impasto::train
