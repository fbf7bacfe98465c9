#pragma once

#include <string>

namespace impasto {

/// A back end also derives from this if FFmpeg's hardware codecs can read and write its device's memory.
class CodecInterop {
 public:
  virtual ~CodecInterop() = default;
  /// The API by FFmpeg's name, which is that of its device type and of the pixel format of its frames.
  virtual std::string codec_api() const = 0;
  /// The API's handle for the open device. It is the first member of FFmpeg's structure for that API.
  virtual void* native_context() const = 0;
};

}  // namespace impasto
