#include "media/video/ffmpeg/api.h"

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <utility>

#include "base/text.h"
#include "platform/dynamic_library.h"

namespace impasto::video::ffmpeg {
namespace {

// It has no destructor, since MinGW frees a thread's variables before it would run.
thread_local std::array<char, 200> last_logged_error{};

void on_log(void* /*context*/, int level, const char* format, std::va_list arguments) {
  if (level > AV_LOG_ERROR) return;
  std::vsnprintf(last_logged_error.data(), last_logged_error.size(), format, arguments);
}

/// Loads FFmpeg's core libraries, in the major versions whose headers this was compiled against.
std::vector<DynamicLibrary> load_libraries() {
  std::vector<DynamicLibrary> libraries;
  for (const auto& [name, version] :
       {std::pair("avutil", LIBAVUTIL_VERSION_MAJOR), std::pair("avcodec", LIBAVCODEC_VERSION_MAJOR),
        std::pair("avformat", LIBAVFORMAT_VERSION_MAJOR),
        std::pair("swresample", LIBSWRESAMPLE_VERSION_MAJOR),
        std::pair("swscale", LIBSWSCALE_VERSION_MAJOR)}) {
    const DynamicLibrary& library = libraries.emplace_back(name, version);
    if (!library.is_loaded()) fail("that needs FFmpeg ({}); install it, or use Y4M", library.error());
  }
  reinterpret_cast<decltype(&::av_log_set_callback)>(libraries[0].find("av_log_set_callback"))(on_log);
  return libraries;
}

/// Returns libavfilter, which may have failed to load. It is loaded only on demand, since few videos need it
/// and it has many dependencies.
const DynamicLibrary& filter_library() {
  static const DynamicLibrary library("avfilter", LIBAVFILTER_VERSION_MAJOR);
  return library;
}

#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(61, 13, 100)
template <class T>
const T* supported(const AVCodec& encoder, AVCodecConfig what) {
  const void* list = nullptr;
  check(avcodec_get_supported_config(nullptr, &encoder, what, 0, &list, nullptr));
  return static_cast<const T*>(list);
}
const AVPixelFormat* pixel_format_list(const AVCodec& encoder) {
  return supported<AVPixelFormat>(encoder, AV_CODEC_CONFIG_PIX_FORMAT);
}
const AVSampleFormat* sample_format_list(const AVCodec& encoder) {
  return supported<AVSampleFormat>(encoder, AV_CODEC_CONFIG_SAMPLE_FORMAT);
}
#else
const AVPixelFormat* pixel_format_list(const AVCodec& encoder) { return encoder.pix_fmts; }
const AVSampleFormat* sample_format_list(const AVCodec& encoder) { return encoder.sample_fmts; }
#endif

}  // namespace

void* find_function(const char* name) {
  static const std::vector<DynamicLibrary> libraries = load_libraries();
  for (const DynamicLibrary& library : libraries) {
    if (void* function = library.find(name)) return function;
  }
  if (!has_filters()) fail("that needs FFmpeg's libavfilter {}; install it", LIBAVFILTER_VERSION_MAJOR);
  if (void* function = filter_library().find(name)) return function;
  fail("this FFmpeg lacks {}; install the one that Impasto was built with", name);
}

bool has_filters() { return filter_library().is_loaded(); }

bool has_logged(std::string_view text) {
  return std::string_view(last_logged_error.data()).find(text) != std::string::npos;
}

int check(int status) {
  const std::string logged(trimmed(last_logged_error.data()));
  last_logged_error[0] = '\0';
  if (status >= 0) return status;
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  av_strerror(status, text.data(), text.size());
  fail("{}", logged.empty() ? text.data() : logged);
}

Muxer make_muxer(const AVOutputFormat& format) {
  AVFormatContext* muxer = nullptr;
  check(avformat_alloc_output_context2(&muxer, &format, nullptr, nullptr));
  return Muxer(muxer);
}

CodecContext open_decoder_for(const AVStream& stream, int threads, const AVCodec* codec) {
  if (codec == nullptr) codec = avcodec_find_decoder(stream.codecpar->codec_id);
  if (codec == nullptr) fail("FFmpeg has no decoder for {}", avcodec_get_name(stream.codecpar->codec_id));
  CodecContext decoder = owned(avcodec_alloc_context3(codec));
  check(avcodec_parameters_to_context(decoder.get(), stream.codecpar));
  decoder->pkt_timebase = stream.time_base;
  decoder->thread_count = std::min(threads, kMaxCodecThreads);
  check(avcodec_open2(decoder.get(), codec, nullptr));
  return decoder;
}

FramePtr allocate_frame_like(const AVFrame& like, AVPixelFormat format) {
  FramePtr frame = owned(av_frame_alloc());
  frame->format = format;
  frame->width = like.width;
  frame->height = like.height;
  check(av_frame_get_buffer(frame.get(), 0));
  check(av_frame_copy_props(frame.get(), &like));
  return frame;
}

void encode(AVCodecContext& encoder, const AVFrame* frame, const std::function<void(AVPacket&)>& write) {
  check(avcodec_send_frame(&encoder, frame));
  const Packet packet = owned(av_packet_alloc());
  while (true) {
    const int status = avcodec_receive_packet(&encoder, packet.get());
    if (status == AVERROR(EAGAIN) || status == AVERROR_EOF) return;
    check(status);
    write(*packet);
  }
}

std::vector<AVPixelFormat> pixel_formats_of(const AVCodec& encoder) {
  std::vector<AVPixelFormat> formats;
  for (const AVPixelFormat* format = pixel_format_list(encoder);
       format != nullptr && *format != AV_PIX_FMT_NONE; ++format)
    formats.push_back(*format);
  return formats;
}

AVSampleFormat first_sample_format(const AVCodec& encoder) {
  const AVSampleFormat* formats = sample_format_list(encoder);
  return formats != nullptr ? *formats : AV_SAMPLE_FMT_FLTP;
}

#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)

std::int64_t duration_of(const AVFrame& frame) { return frame.duration; }
bool is_interlaced(const AVFrame& frame) { return (frame.flags & AV_FRAME_FLAG_INTERLACED) != 0; }
bool is_top_field_first(const AVFrame& frame) { return (frame.flags & AV_FRAME_FLAG_TOP_FIELD_FIRST) != 0; }

void mark_interlaced(AVFrame& frame, bool is_top_first) {
  frame.flags |= AV_FRAME_FLAG_INTERLACED | (is_top_first ? AV_FRAME_FLAG_TOP_FIELD_FIRST : 0);
}

std::span<const AVPacketSideData> side_data_of(const AVStream& stream) {
  return {stream.codecpar->coded_side_data, static_cast<std::size_t>(stream.codecpar->nb_coded_side_data)};
}

void add_side_data(AVStream& stream, AVPacketSideDataType type, std::span<const std::uint8_t> data) {
  AVCodecParameters& codec = *stream.codecpar;
  std::memcpy(allocated(av_packet_side_data_new(&codec.coded_side_data, &codec.nb_coded_side_data, type,
                                                data.size(), 0))
                  ->data,
              data.data(), data.size());
}

#else

std::int64_t duration_of(const AVFrame& frame) { return frame.pkt_duration; }
bool is_interlaced(const AVFrame& frame) { return frame.interlaced_frame != 0; }
bool is_top_field_first(const AVFrame& frame) { return frame.top_field_first != 0; }

void mark_interlaced(AVFrame& frame, bool is_top_first) {
  frame.interlaced_frame = 1;
  frame.top_field_first = int{is_top_first};
}

std::span<const AVPacketSideData> side_data_of(const AVStream& stream) {
  return {stream.side_data, static_cast<std::size_t>(stream.nb_side_data)};
}

void add_side_data(AVStream& stream, AVPacketSideDataType type, std::span<const std::uint8_t> data) {
  std::memcpy(allocated(av_stream_new_side_data(&stream, type, data.size())), data.data(), data.size());
}

#endif

}  // namespace impasto::video::ffmpeg
