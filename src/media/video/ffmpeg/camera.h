#pragma once

#include <string>

#include "media/video/ffmpeg/api.h"
#include "platform/hardware.h"

namespace impasto::video::ffmpeg {

/// What `avformat_open_input` takes. A null format is found from the content.
struct InputAddress {
  std::string url;
  const AVInputFormat* format = nullptr;
};

/// Finds a camera through libavdevice, which is loaded on first use.
InputAddress address_of(const CaptureDevice& camera);

}  // namespace impasto::video::ffmpeg
