// Shares the device that runs the model with FFmpeg's hardware codecs, so that frames stay in its memory.
#pragma once

#include "media/video/ffmpeg/api.h"
#include "media/video/stream.h"

namespace impasto::video::ffmpeg {

/// Returns FFmpeg's handle for `device`, or null if `codec` cannot use that device's memory. The codec's work
/// goes to a stream of its own, which lives as long as the handle.
BufferRef share_device(const Device& device, const AVCodec& codec);
void* native_stream_of(const AVBufferRef& device);

/// Returns the pixel format of all frames in the memory of a device that `share_device` gave.
AVPixelFormat opaque_format(const AVBufferRef& device);

/// Returns how the pixels of a frame or an encoder are stored, given its `format` and `hw_frames_ctx`.
AVPixelFormat stored_format(int format, const AVBufferRef* hardware_frames);

/// Makes an encoder that is not yet open take its frames in the memory of `device`, if it can.
void take_device_frames(AVCodecContext& encoder, const Device& device);

/// Allocates a frame like `like` from an encoder's `hw_frames_ctx`. Its `memory` is the `AVFrame`.
Frame allocate_device_frame(AVBufferRef& hardware_frames, const Texture& like);

}  // namespace impasto::video::ffmpeg
