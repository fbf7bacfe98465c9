#pragma once

#include <deque>

#include "media/video/ffmpeg/api.h"
#include "media/video/stream.h"

namespace impasto::video::ffmpeg {

/// Decodes a video stream on the GPU that runs the model, if that gives the same frames as software does.
///
/// At the first thing that the GPU cannot do, a software decoder takes over. It is sent the packets since the
/// last keyframe again, so that no frame is lost or repeated.
class Decoder {
 public:
  Decoder(const AVStream& stream, const Context& context);

  // These three work as FFmpeg's functions of the same names do. A null packet ends the stream.
  int send_packet(Packet packet);
  int receive_frame(AVFrame& frame);
  void flush_buffers();

  /// Returns the format that a software decoder gives for a frame that was just received.
  AVPixelFormat software_format(const AVFrame& frame) const;
  /// Copies a frame from the GPU's decoder, whose surfaces are few, to the pool's device memory. `view`
  /// describes it.
  Frame copy_surface(const Texture& view) const;

 private:
  void open_on_gpu(const AVCodec& codec);
  void fall_back();
  void forget_packets_before(std::int64_t pts);
  int receive_in_software(AVFrame& frame);

  const AVStream& stream_;
  Context context_;
  CodecContext codec_;
  std::optional<Queue> gpu_queue_;  ///< It is set while the GPU decodes, and uses the stream of `codec_`.
  /// The packets from which a software decoder reaches the next frame.
  std::deque<Packet> history_;
  std::size_t history_bytes_ = 0;
  /// The time of the GPU's last frame, until the software decoder has passed it.
  std::optional<std::int64_t> last_gpu_pts_;
};

}  // namespace impasto::video::ffmpeg
