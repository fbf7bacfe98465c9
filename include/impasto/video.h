// Runs a model on a video. This is in the library `impasto_media`.
#pragma once

#include <filesystem>
#include <functional>
#include <map>

#include "impasto/frames.h"

namespace impasto {

struct VideoOptions {
  /// One of FFmpeg's encoders or codecs, such as "libx264" or "ffv1". Empty chooses one that loses nothing of
  /// the pixel format.
  std::string codec;
  std::optional<int> quality;                        ///< From 0 to 100.
  std::map<std::string, std::string> codec_options;  ///< The encoder's own, such as "preset".

  /// The part to take, in seconds from the input's start.
  double start = 0;
  std::optional<double> end;
  /// By default the input's own or, if it states none, BT.601 up to 1024x576 and BT.709 above.
  std::optional<Matrix> matrix;
};

struct VideoProgress {
  std::int64_t frames = 0;         ///< Written so far.
  std::optional<double> fraction;  ///< Of all, if the input tells its length.
  Size input_size;
  Size result_size;
  Precision precision = Precision::Auto;
  std::vector<Note> notes;  ///< Later calls have the earlier ones first.
};

/// Is called with each frame, and several times a second between them. Returning false ends the video there.
using VideoObserver = std::function<bool(const VideoProgress&)>;

/// Decodes, runs the model and encodes, all at once. The name "-" is standard input or output, in Y4M. Other
/// formats need FFmpeg. A file appears once it is complete and playable, and not at all after a failure.
VideoProgress run_on_video(const Model& model, const Device& device, const std::filesystem::path& input,
                           const std::filesystem::path& output, const VideoOptions& video = {},
                           const FrameOptions& frames = {}, const SessionOptions& session = {},
                           const VideoObserver& observe = {});

}  // namespace impasto
