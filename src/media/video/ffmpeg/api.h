// RAII wrappers, error handling and version shims for FFmpeg's C API.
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

/// FFmpeg's native codecs gain nothing from more threads than this, and each thread holds a frame in memory.
constexpr int kMaxCodecThreads = 16;

/// A `std::unique_ptr` deleter for FFmpeg's objects.
struct Deleter {
  void operator()(AVBufferRef* reference) const { av_buffer_unref(&reference); }
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVFilterGraph* graph) const { avfilter_graph_free(&graph); }
  void operator()(AVFormatContext* muxer) const { avformat_free_context(muxer); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(AVSubtitle* subtitle) const { avsubtitle_free(subtitle); }
  void operator()(SwrContext* resampler) const { swr_free(&resampler); }
  void operator()(SwsContext* scaler) const { sws_freeContext(scaler); }
  void operator()(AVIOContext* io) const {
    av_free(io->buffer);
    avio_context_free(&io);
  }
};

using BufferRef = std::unique_ptr<AVBufferRef, Deleter>;
using CodecContext = std::unique_ptr<AVCodecContext, Deleter>;
using FramePtr = std::unique_ptr<AVFrame, Deleter>;
using Muxer = std::unique_ptr<AVFormatContext, Deleter>;
using Packet = std::unique_ptr<AVPacket, Deleter>;

template <class T>
T* allocated(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

template <class T>
std::unique_ptr<T, Deleter> owned(T* object) {
  return std::unique_ptr<T, Deleter>(allocated(object));
}

/// Returns `status` unless it is an error. An error throws FFmpeg's last logged message, or else the text of
/// `av_strerror`.
int check(int status);
/// Returns whether the last error that FFmpeg logged on this thread, since the last `check`, contains `text`.
bool has_logged(std::string_view text);

/// Returns whether libavfilter can be loaded.
bool has_filters();

template <class T>
bool is_any_of(T value, std::initializer_list<T> candidates) {
  return std::ranges::find(candidates, value) != candidates.end();
}

inline bool is_named(const AVOutputFormat& format, std::initializer_list<std::string_view> names) {
  return is_any_of<std::string_view>(format.name, names);
}

/// Returns whether the muxer is of the MP4/MOV family, which supports edit lists and a display matrix.
inline bool is_quicktime(const AVOutputFormat& format) { return is_named(format, {"mp4", "mov", "ipod"}); }

/// Converts seconds to a timestamp in `time_base`. It saturates, so infinity is a valid input.
inline std::int64_t ticks_of(double seconds, AVRational time_base) {
  return std::llround(std::min(seconds / av_q2d(time_base), 1e18));
}

inline bool is_attached_pic(const AVStream& stream) {
  return (stream.disposition & AV_DISPOSITION_ATTACHED_PIC) != 0;
}

class Dictionary {
 public:
  Dictionary() = default;
  Dictionary(const Dictionary&) = delete;
  Dictionary& operator=(const Dictionary&) = delete;
  ~Dictionary() {
    // FFmpeg may not be installed if nothing was set, and the call would then throw.
    if (entries_ != nullptr) av_dict_free(&entries_);
  }

  void set(const std::string& key, const std::string& value) {
    check(av_dict_set(&entries_, key.c_str(), value.c_str(), 0));
  }
  AVDictionary** address() { return &entries_; }

 private:
  AVDictionary* entries_ = nullptr;
};

Muxer make_muxer(const AVOutputFormat& format);
/// Opens a decoder for `stream`. If `codec` is null, FFmpeg's default decoder is used.
CodecContext open_decoder_for(const AVStream& stream, int threads = 1, const AVCodec* codec = nullptr);
/// Allocates a frame with the size and properties of `like`. Its pixels are uninitialised.
FramePtr allocate_frame_like(const AVFrame& like, AVPixelFormat format);
/// Sends a frame to the encoder, or null to flush it, and passes each finished packet to `write`.
void encode(AVCodecContext& encoder, const AVFrame* frame, const std::function<void(AVPacket&)>& write);

// The functions below hide API differences between FFmpeg 5.1 and later versions.
std::int64_t duration_of(const AVFrame& frame);
bool is_interlaced(const AVFrame& frame);
bool is_top_field_first(const AVFrame& frame);
void mark_interlaced(AVFrame& frame, bool is_top_first);
std::span<const AVPacketSideData> side_data_of(const AVStream& stream);
void add_side_data(AVStream& stream, AVPacketSideDataType type, std::span<const std::uint8_t> data);
/// Returns the encoder's pixel formats. An empty list means that it accepts any.
std::vector<AVPixelFormat> pixel_formats_of(const AVCodec& encoder);
AVSampleFormat first_sample_format(const AVCodec& encoder);

}  // namespace impasto::video::ffmpeg
