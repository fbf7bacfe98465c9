// Transcodes an audio stream to the container's default codec, resampling it with libswresample.
#include <algorithm>

#include "media/video/ffmpeg/side_streams.h"

namespace impasto::video::ffmpeg {
namespace {

class AudioTranscoder final : public Transcoder {
 public:
  AudioTranscoder(const AVStream& stream, const AVOutputFormat& container, int channels)
      : time_base_(stream.time_base), decoder_(open_decoder_for(stream)) {
    const AVCodec* codec = avcodec_find_encoder(container.audio_codec);
    if (codec == nullptr) fail("there is no encoder");
    constexpr int kSampleRate = 48000;  // Every encoder supports this sample rate.
    constexpr int kBitRatePerChannel = 96000;
    encoder_ = owned(avcodec_alloc_context3(codec));
    av_channel_layout_default(&encoder_->ch_layout, channels);
    encoder_->sample_rate = kSampleRate;
    encoder_->sample_fmt = first_sample_format(*codec);
    encoder_->bit_rate = std::int64_t{kBitRatePerChannel} * encoder_->ch_layout.nb_channels;
    encoder_->time_base = {1, kSampleRate};
    if ((container.flags & AVFMT_GLOBALHEADER) != 0) encoder_->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    check(avcodec_open2(encoder_.get(), codec, nullptr));
  }

  const AVCodecContext& encoder() const override { return *encoder_; }

  void transcode(const AVPacket* packet, const PacketSink& write) override {
    // An error is ignored, so a corrupt packet leaves a gap.
    avcodec_send_packet(decoder_.get(), packet);
    const FramePtr decoded = owned(av_frame_alloc());
    while (avcodec_receive_frame(decoder_.get(), decoded.get()) >= 0) {
      feed(*decoded);
      while (swr_get_delay(resampler_.get(), encoder_->sample_rate) > 2 * frame_size()) encode_frame(write);
    }
    if (packet != nullptr) return;
    while (resampler_ && encode_frame(write)) {
    }
    encode(*encoder_, nullptr, [&](AVPacket& encoded) { write(encoded, encoder_->time_base); });
  }

 private:
  int frame_size() const { return encoder_->frame_size > 0 ? encoder_->frame_size : 1024; }

  FramePtr encoder_frame() const {
    FramePtr frame = owned(av_frame_alloc());
    frame->format = encoder_->sample_fmt;
    frame->sample_rate = encoder_->sample_rate;
    check(av_channel_layout_copy(&frame->ch_layout, &encoder_->ch_layout));
    return frame;
  }

  /// Feeds a frame to the resampler, which buffers the samples and fills timestamp gaps with silence.
  void feed(AVFrame& decoded) {
    if (decoded.ch_layout.order == AV_CHANNEL_ORDER_UNSPEC)
      av_channel_layout_default(&decoded.ch_layout, decoded.ch_layout.nb_channels);
    const std::array<int, 3> input_format{decoded.format, decoded.sample_rate, decoded.ch_layout.nb_channels};
    const std::int64_t pts = decoded.best_effort_timestamp;
    if (input_format != input_format_) {
      input_format_ = input_format;
      resampler_ = owned(swr_alloc());
      check(swr_config_frame(resampler_.get(), encoder_frame().get(), &decoded));
      check(av_opt_set_double(resampler_.get(), "async", 1, 0));
      check(swr_init(resampler_.get()));
      if (pts != AV_NOPTS_VALUE) next_pts_ = av_rescale_q(pts, time_base_, encoder_->time_base);
    }
    if (pts != AV_NOPTS_VALUE)
      swr_next_pts(resampler_.get(),
                   av_rescale_q(pts, time_base_, {1, decoded.sample_rate}) * encoder_->sample_rate);
    check(swr_convert(resampler_.get(), nullptr, 0, const_cast<const std::uint8_t**>(decoded.extended_data),
                      decoded.nb_samples));
  }

  /// Encodes one frame of buffered samples. Returns false once the resampler is drained.
  bool encode_frame(const PacketSink& write) {
    const FramePtr frame = encoder_frame();
    frame->nb_samples = frame_size();
    check(av_frame_get_buffer(frame.get(), 0));
    // A null input would flush the resampler, so an empty one is passed while enough samples are buffered.
    std::array<const std::uint8_t*, AV_NUM_DATA_POINTERS * 8> empty_input{};
    const bool has_enough = swr_get_delay(resampler_.get(), encoder_->sample_rate) > 2 * frame_size();
    frame->nb_samples = check(swr_convert(resampler_.get(), frame->extended_data, frame_size(),
                                          has_enough ? empty_input.data() : nullptr, 0));
    frame->pts = next_pts_;
    next_pts_ += frame->nb_samples;
    if (frame->nb_samples > 0)
      encode(*encoder_, frame.get(), [&](AVPacket& encoded) { write(encoded, encoder_->time_base); });
    return frame->nb_samples == frame_size();
  }

  AVRational time_base_;
  CodecContext decoder_;
  CodecContext encoder_;
  std::unique_ptr<SwrContext, Deleter> resampler_;
  /// The sample format, rate and channel count that the resampler is configured for. A broadcast may change
  /// them midway.
  std::array<int, 3> input_format_{};
  std::int64_t next_pts_ = 0;
};

}  // namespace

std::unique_ptr<Transcoder> make_audio_transcoder(const AVStream& stream, const AVOutputFormat& container) {
  const int channels = stream.codecpar->ch_layout.nb_channels;
  // These encoders support at most stereo, and a downmix is better than dropping the audio.
  const bool needs_downmix =
      is_any_of(container.audio_codec, {AV_CODEC_ID_MP2, AV_CODEC_ID_MP3, AV_CODEC_ID_WMAV2});
  return std::make_unique<AudioTranscoder>(stream, container,
                                           needs_downmix ? std::min(channels, 2) : channels);
}

}  // namespace impasto::video::ffmpeg
