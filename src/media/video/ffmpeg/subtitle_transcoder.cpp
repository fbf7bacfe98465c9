#include <cstring>

#include "media/video/ffmpeg/side_streams.h"

namespace impasto::video::ffmpeg {
namespace {

constexpr AVRational kMilliseconds{1, 1000};

const AVCodec* text_encoder_for(const AVOutputFormat& container) {
  for (const AVCodecID id : {container.subtitle_codec, AV_CODEC_ID_MOV_TEXT}) {
    const bool is_mp4 =
        std::string_view(container.name) == "mp4" || std::string_view(container.name) == "mov";
    const AVCodecDescriptor* descriptor = avcodec_descriptor_get(id);
    if (descriptor != nullptr && (descriptor->props & AV_CODEC_PROP_TEXT_SUB) != 0 &&
        (id == container.subtitle_codec || is_mp4))
      return avcodec_find_encoder(id);
  }
  return nullptr;
}

/// Transcodes between text subtitle formats, by way of the ASS events that every text decoder produces.
class SubtitleTranscoder final : public Transcoder {
 public:
  SubtitleTranscoder(const AVStream& stream, const AVOutputFormat& container)
      : time_base_(stream.time_base), decoder_(open_decoder_for(stream)) {
    const AVCodec* codec = text_encoder_for(container);
    const int header_size = decoder_->subtitle_header_size;
    if (codec == nullptr || header_size == 0) fail("it is not text, or the container holds none");
    encoder_ = owned(avcodec_alloc_context3(codec));
    encoder_->time_base = kMilliseconds;
    encoder_->subtitle_header = static_cast<std::uint8_t*>(allocated(av_mallocz(header_size + 1)));
    encoder_->subtitle_header_size = header_size;
    std::memcpy(encoder_->subtitle_header, decoder_->subtitle_header, header_size);
    check(avcodec_open2(encoder_.get(), codec, nullptr));
  }

  const AVCodecContext& encoder() const override { return *encoder_; }

  void transcode(const AVPacket* packet, const PacketSink& write) override {
    if (packet == nullptr) return;
    AVSubtitle subtitle{};
    int is_decoded = 0;
    if (avcodec_decode_subtitle2(decoder_.get(), &subtitle, &is_decoded, const_cast<AVPacket*>(packet)) < 0 ||
        is_decoded == 0)
      return;
    const std::unique_ptr<AVSubtitle, Deleter> owner(&subtitle);
    if (subtitle.num_rects == 0) return;
    constexpr int kMaxPacketBytes = 1 << 16;
    const Packet encoded = owned(av_packet_alloc());
    check(av_new_packet(encoded.get(), kMaxPacketBytes));
    subtitle.start_display_time = 0;
    const int size = avcodec_encode_subtitle(encoder_.get(), encoded->data, kMaxPacketBytes, &subtitle);
    if (size <= 0) return;
    av_shrink_packet(encoded.get(), size);
    encoded->dts = encoded->pts = packet->pts;
    encoded->duration = packet->duration;
    write(*encoded, time_base_);
  }

 private:
  AVRational time_base_;
  CodecContext decoder_;
  CodecContext encoder_;
};

}  // namespace

std::unique_ptr<Transcoder> make_subtitle_transcoder(const AVStream& stream,
                                                     const AVOutputFormat& container) {
  return std::make_unique<SubtitleTranscoder>(stream, container);
}

}  // namespace impasto::video::ffmpeg
