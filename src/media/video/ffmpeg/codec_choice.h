// Chooses the video encoder and its pixel format.
#pragma once

#include "media/video/ffmpeg/source.h"

namespace impasto::video::ffmpeg {

struct CodecChoice {
  const AVCodec* codec = nullptr;
  AVPixelFormat format = AV_PIX_FMT_NONE;
};

/// Returns the encoders to try for frames in the `preferred` pixel format, best first. There is at least one.
/// `input` may be null.
std::vector<CodecChoice> choose_codecs(const AVOutputFormat& container, AVPixelFormat preferred,
                                       const ContainerSource* input, const VideoOptions& options);

}  // namespace impasto::video::ffmpeg
