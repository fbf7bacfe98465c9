// Ownership and errors for FFmpeg's C interface.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/fail.h"
#include "media/video/ffmpeg/functions.h"

namespace impasto::video::ffmpeg {

/// FFmpeg's own codecs gain nothing from more, and hold a frame in memory for each.
constexpr int kMaxCodecThreads = 16;

/// Frees any of FFmpeg's objects.
struct Free {
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVFilterGraph* graph) const { avfilter_graph_free(&graph); }
  void operator()(AVFormatContext* muxer) const { avformat_free_context(muxer); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(AVSubtitle* subtitle) const { avsubtitle_free(subtitle); }
  void operator()(SwrContext* resampler) const { swr_free(&resampler); }
  void operator()(SwsContext* scaler) const { sws_freeContext(scaler); }
  void operator()(AVIOContext* writer) const {
    av_free(writer->buffer);
    avio_context_free(&writer);
  }
};

using CodecContext = std::unique_ptr<AVCodecContext, Free>;
using FramePtr = std::unique_ptr<AVFrame, Free>;
using Muxer = std::unique_ptr<AVFormatContext, Free>;
using Packet = std::unique_ptr<AVPacket, Free>;

template <class T>
T* allocated(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

template <class T>
std::unique_ptr<T, Free> owned(T* object) {
  return std::unique_ptr<T, Free>(allocated(object));
}

/// Passes on a status that is no failure. Otherwise it throws, with what FFmpeg logged last if that says
/// more.
int check(int status);
/// Whether FFmpeg's last error message on this thread, since the last `check`, holds this text.
bool has_logged(std::string_view text);

/// Whether libavfilter can be loaded.
bool has_filters();

template <class T>
bool is_any_of(T value, std::initializer_list<T> candidates) {
  return std::ranges::find(candidates, value) != candidates.end();
}

inline bool is_named(const AVOutputFormat& format, std::initializer_list<std::string_view> names) {
  return is_any_of<std::string_view>(format.name, names);
}

/// MP4 and its kin, which have edit lists and a rotation.
inline bool is_quicktime(const AVOutputFormat& format) { return is_named(format, {"mp4", "mov", "ipod"}); }

/// Saturates, so that infinity is a time too.
inline std::int64_t ticks_of(double seconds, AVRational unit) {
  return std::llround(std::min(seconds / av_q2d(unit), 1e18));
}

inline bool is_cover(const AVStream& stream) {
  return (stream.disposition & AV_DISPOSITION_ATTACHED_PIC) != 0;
}

class Dictionary {
 public:
  Dictionary() = default;
  Dictionary(const Dictionary&) = delete;
  Dictionary& operator=(const Dictionary&) = delete;
  ~Dictionary() {
    // Without entries FFmpeg may be missing, and the call would throw.
    if (entries_ != nullptr) av_dict_free(&entries_);
  }

  void set(const std::string& key, const std::string& value) {
    check(av_dict_set(&entries_, key.c_str(), value.c_str(), 0));
  }
  AVDictionary** address() { return &entries_; }

 private:
  AVDictionary* entries_ = nullptr;
};

/// Video4Linux. It loads one more library.
const AVInputFormat* camera_format();

Muxer make_muxer(const AVOutputFormat& format);
/// Without a `codec`, FFmpeg chooses.
CodecContext open_decoder_for(const AVStream& stream, int threads = 1, const AVCodec* codec = nullptr);
/// A frame with the size and properties of `like`, whose pixels are not set.
FramePtr blank_like(const AVFrame& like, AVPixelFormat format);
/// Sends a frame, or null at the end, and passes on the packets that are ready.
void encode(AVCodecContext& encoder, const AVFrame* frame, const std::function<void(AVPacket&)>& write);

// What differs between FFmpeg 5.1 and its later versions.
std::int64_t duration_of(const AVFrame& frame);
bool is_interlaced(const AVFrame& frame);
bool is_top_field_first(const AVFrame& frame);
void mark_interlaced(AVFrame& frame, bool is_top_first);
std::span<const AVPacketSideData> side_data_of(const AVStream& stream);
void add_side_data(AVStream& stream, AVPacketSideDataType type, std::span<const std::uint8_t> data);
/// Empty if it takes any.
std::vector<AVPixelFormat> pixel_formats_of(const AVCodec& encoder);
AVSampleFormat first_sample_format(const AVCodec& encoder);

}  // namespace impasto::video::ffmpeg
