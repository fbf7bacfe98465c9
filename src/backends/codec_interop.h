#pragma once

#include <memory>
#include <string>

namespace impasto {

/// A back end also derives from this if FFmpeg's hardware codecs can read and write its device's memory.
class CodecInterop {
 public:
  virtual ~CodecInterop() = default;
  /// The API by FFmpeg's name, which is that of its device type and of the pixel format of its frames.
  virtual std::string codec_api() const = 0;
  /// The API's handle for the open device.
  virtual void* native_context() const = 0;
  /// Makes a native stream whose short work goes ahead of a network's kernels.
  virtual std::shared_ptr<void> make_priority_stream() const = 0;
};

}  // namespace impasto
