// Configures and opens the video encoder: timing, quality, field order and colour tags.
#pragma once

#include "media/video/ffmpeg/source.h"

namespace impasto::video::ffmpeg {

struct Encoder {
  CodecContext codec;
  /// The format and size that the model must write. Frames are converted if this is not the codec's pixel
  /// format.
  Texture frame;
  BufferRef device_frames;  ///< The pool of a hardware encoder that takes frames in the device's memory.
};

/// Opens and tags the best encoder that accepts frames like `requested`. `input` may be null.
Encoder open_encoder(const AVOutputFormat& container, const Texture& requested, const StreamInfo& stream,
                     const ContainerSource* input, const Context& context);

/// Opens another encoder with the settings of one that has been drained. Their frames can share a stream.
CodecContext reopen_encoder(const AVCodecContext& drained, const Colorimetry& colours,
                            const VideoOptions& options);

/// Returns the encoder's name and global header, which all frames of a stream must have in common.
std::string stream_signature(const AVCodecContext& encoder);

}  // namespace impasto::video::ffmpeg
