#include "media/video/ffmpeg/decoder.h"

#include "media/video/ffmpeg/hardware.h"
#include "runtime/internals.h"

namespace impasto::video::ffmpeg {
namespace {

constexpr std::size_t kMaxHistoryBytes = std::size_t{512} << 20;

/// Returns the decoder that `stream` requires, or null to let FFmpeg choose.
const AVCodec* required_decoder(const AVStream& stream) {
  // WebM stores alpha as packet side data, which only the libvpx decoders read.
  const AVCodecID id = stream.codecpar->codec_id;
  if (av_dict_get(stream.metadata, "alpha_mode", nullptr, 0) == nullptr ||
      !is_any_of(id, {AV_CODEC_ID_VP8, AV_CODEC_ID_VP9}))
    return nullptr;
  return avcodec_find_decoder_by_name(id == AV_CODEC_ID_VP8 ? "libvpx" : "libvpx-vp9");
}

/// These codecs specify each bit of the result. The deinterlacer needs its frames on the host.
bool stream_suits_gpu(const AVStream& stream, const VideoOptions& options) {
  return is_any_of(stream.codecpar->codec_id, {AV_CODEC_ID_H264, AV_CODEC_ID_HEVC, AV_CODEC_ID_VP9}) &&
         required_decoder(stream) == nullptr && options.deinterlace != Deinterlacing::On &&
         is_any_of(stream.codecpar->field_order, {AV_FIELD_PROGRESSIVE, AV_FIELD_UNKNOWN});
}

/// Picks the device's format for 4:2:0 frames of even sides, which the GPU would otherwise resample.
AVPixelFormat choose_device_format(AVCodecContext* codec, const AVPixelFormat* offered) {
  const AVPixelFormat wanted = opaque_format(*codec->hw_device_ctx);
  if (!is_any_of(codec->sw_pix_fmt, {AV_PIX_FMT_YUV420P, AV_PIX_FMT_YUVJ420P, AV_PIX_FMT_YUV420P10}) ||
      codec->width % 2 != 0 || codec->height % 2 != 0)
    return AV_PIX_FMT_NONE;
  while (*offered != wanted && *offered != AV_PIX_FMT_NONE) ++offered;
  return *offered;
}

bool is_usable_surface(const AVFrame& frame) {
  return frame.hw_frames_ctx != nullptr && !is_interlaced(frame) && frame.crop_left == 0 &&
         frame.crop_top == 0 && frame.decode_error_flags == 0;
}

}  // namespace

Decoder::Decoder(const AVStream& stream, const Context& context) : stream_(stream), context_(context) {
  const AVCodec* codec = avcodec_find_decoder(stream.codecpar->codec_id);
  if (codec != nullptr && context.options.decodes_on_gpu && stream_suits_gpu(stream, context.options))
    open_on_gpu(*codec);
  if (!codec_) fall_back();
}

void Decoder::open_on_gpu(const AVCodec& codec) {
  BufferRef device = share_device(context_.pool.device(), codec);
  if (!device) return;
  // Each thread would take another of the decoder's surfaces.
  codec_ = open_decoder_for(stream_, /*threads=*/1, &codec);
  codec_->hw_device_ctx = device.release();
  codec_->get_format = choose_device_format;
  gpu_queue_.emplace(context_.pool.device(), native_stream_of(*codec_->hw_device_ctx));
}

void Decoder::fall_back() {
  gpu_queue_.reset();
  codec_ = open_decoder_for(stream_, thread_count(context_.options), required_decoder(stream_));
}

int Decoder::send_packet(Packet packet) {
  if (!gpu_queue_) return avcodec_send_packet(codec_.get(), packet.get());
  // Only software conceals and reports damage, and only timestamps tell which frames it would repeat.
  const bool suits = !packet || ((packet->flags & AV_PKT_FLAG_CORRUPT) == 0 && packet->pts != AV_NOPTS_VALUE);
  history_bytes_ += packet ? packet->size : 0;
  history_.push_back(std::move(packet));
  if (!suits || history_bytes_ > kMaxHistoryBytes ||
      avcodec_send_packet(codec_.get(), history_.back().get()) < 0)
    fall_back();
  return 0;
}

int Decoder::receive_frame(AVFrame& frame) {
  if (!gpu_queue_) return receive_in_software(frame);
  const int status = avcodec_receive_frame(codec_.get(), &frame);
  if (status == AVERROR(EAGAIN) || status == AVERROR_EOF) return status;
  if (status < 0 || !is_usable_surface(frame)) {
    av_frame_unref(&frame);
    fall_back();
    return receive_in_software(frame);
  }
  last_gpu_pts_ = frame.pts;
  forget_packets_before(frame.pts);
  return status;
}

void Decoder::forget_packets_before(std::int64_t pts) {
  // The packets of frames that are done lie at the front, so the search covers only those still in flight.
  constexpr std::size_t kMaxInFlight = 64;
  const std::size_t first = history_.size() - std::min(history_.size(), kMaxInFlight);
  for (std::size_t index = history_.size(); index-- > first;) {
    const AVPacket* packet = history_[index].get();
    if (packet == nullptr || (packet->flags & AV_PKT_FLAG_KEY) == 0 || packet->pts > pts) continue;
    for (; index > 0; --index, history_.pop_front()) history_bytes_ -= history_.front()->size;
    return;
  }
}

int Decoder::receive_in_software(AVFrame& frame) {
  while (true) {
    int status = avcodec_receive_frame(codec_.get(), &frame);
    if (status == AVERROR(EAGAIN) && !history_.empty()) {
      status = avcodec_send_packet(codec_.get(), history_.front().get());
      history_.pop_front();
      if (status >= 0) continue;
    }
    if (status == AVERROR(EAGAIN) || status == AVERROR_EOF) return status;
    // The frames just after a keyframe may lack their references, but the GPU has given those already.
    if (status >= 0 && frame.pts > last_gpu_pts_) last_gpu_pts_.reset();
    if (!last_gpu_pts_) return status;
  }
}

void Decoder::flush_buffers() {
  avcodec_flush_buffers(codec_.get());
  history_.clear();
  history_bytes_ = 0;
  last_gpu_pts_.reset();
}

AVPixelFormat Decoder::software_format(const AVFrame& frame) const {
  return frame.hw_frames_ctx != nullptr ? codec_->sw_pix_fmt : static_cast<AVPixelFormat>(frame.format);
}

Frame Decoder::copy_surface(const Texture& view) const {
  Frame copy = context_.pool.allocate_on_device(view);
  CommandQueue& commands = Internals::commands(*gpu_queue_);
  const std::vector<Shape> shapes = view.format.planes(view.size);
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Plane& to = copy.texture.planes[i];
    const Plane& from = view.planes[i];
    commands.copy_rows({Memory::Device, to.data, to.pitch}, {Memory::Device, from.data, from.pitch},
                       shapes[i][1] * shapes[i][2] * size_of(view.format.type), shapes[i][0]);
  }
  commands.finish();
  return copy;
}

}  // namespace impasto::video::ffmpeg
