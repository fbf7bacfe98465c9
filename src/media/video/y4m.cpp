#include "media/video/y4m.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "frames/texture.h"
#include "media/video/journal.h"
#include "media/video/y4m_header.h"
#include "platform/console.h"
#include "platform/files.h"
#include "platform/pipes.h"

namespace impasto::video {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFrameMarker = "FRAME";

class Y4mSource final : public Source {
 public:
  Y4mSource(InputStream input, const Context& context) : input_(std::move(input)), context_(context) {
    with_error_context([&] { read_header(); });
  }

  const StreamInfo& info() const override { return header_.stream; }

  std::optional<Frame> read(const std::stop_token& stop) override {
    std::optional<Frame> frame;
    with_error_context([&] {
      while (next_ < end_ && (frame = read_frame(stop)) && frame->pts < 0) frame.reset();
    });
    return frame;
  }

  bool is_cut_off() const override { return is_cut_off_; }
  Size frame_size() const { return header_.frame.size; }

 private:
  template <class Action>
  void with_error_context(const Action& action) const {
    try {
      action();
    } catch (const Error& error) {
      fail("cannot read {} as Y4M: {}", input_.name(), error.what());
    }
  }

  std::size_t read_bytes(void* to, std::size_t count, const std::stop_token& stop) {
    return input_.read({static_cast<std::byte*>(to), count}, stop);
  }

  /// Reads a header line that must begin with `start`, or else throws `mismatch_error`. Returns the rest of
  /// the line, or nullopt if the stream ends or a stop is requested.
  std::optional<std::string> read_line(std::string_view start, const char* mismatch_error,
                                       const std::stop_token& stop) {
    constexpr std::size_t kMaxLineLength = 4096;
    std::string line(start.size(), '\0');
    const std::size_t got = read_bytes(line.data(), line.size(), stop);
    if (got == 0 || stop.stop_requested()) return std::nullopt;
    if (line.substr(0, got) != start.substr(0, got)) fail("{}", mismatch_error);
    for (char character = 0; read_bytes(&character, 1, stop) == 1; line += character) {
      if (character == '\n') return line.substr(start.size());
      if (line.size() > kMaxLineLength) fail("a header is longer than {} bytes", kMaxLineLength);
    }
    if (!stop.stop_requested()) handle_truncation();
    return std::nullopt;
  }

  /// Records that the input is truncated. The frames read so far still make a video, so it throws only if
  /// there are none.
  void handle_truncation() {
    if (next_ <= first_) fail("it is cut off in frame {}", next_ + 1);
    is_cut_off_ = true;
    context_.notes.add(fmt::format("the input is cut off in frame {}", next_ + 1));
  }

  void read_header() {
    const std::optional<std::string> line = read_line(kY4mSignature, "it does not start as Y4M does", {});
    if (!line) fail("it is empty");
    header_ = parse_y4m_header(*line);
    PixelFormat& format = header_.frame.format;
    if (is_yuv(format))
      format.matrix = choose_matrix(header_.matrix, header_.frame.size, context_.options, context_.notes);
    Rational& rate = header_.stream.frame_rate;
    if (rate.numerator == 0) {
      context_.notes.add("assumed 25 frames a second");
      rate = {25, 1};
    }
    header_.stream.time_base = {rate.denominator, rate.numerator};
    set_frame_range(rate.value());
  }

  void set_frame_range(double rate) {
    // The tolerance is in frames. A decimal time may fall just after the frame that it means.
    constexpr double kTolerance = 1e-3;
    const auto frame_at = [&](double seconds) {
      return static_cast<std::int64_t>(std::min(std::ceil(seconds * rate - kTolerance), 1e18));
    };
    first_ = frame_at(context_.options.start);
    if (context_.options.end) end_ = frame_at(*context_.options.end);
    std::int64_t last = end_;
    if (const std::optional<std::int64_t> left = input_.bytes_left()) {
      const auto bytes = static_cast<std::int64_t>(dense_bytes(header_.frame) + kFrameMarker.size() + 1);
      if (left > 0 && left < bytes) fail("it is cut off in frame 1");
      last = std::min(last, *left / bytes);
    }
    if (last != kUnbounded) header_.stream.duration_seconds = static_cast<double>(last - first_) / rate;
  }

  std::optional<Frame> read_frame(const std::stop_token& stop) {
    const std::optional<std::string> parameters =
        read_line(kFrameMarker, "a frame is not where the size in its header says", stop);
    if (!parameters) return std::nullopt;
    if (next_ == 0) header_.stream.colorimetry = parse_y4m_colorimetry(*parameters);
    Frame frame = context_.pool.allocate(header_.frame);
    const std::size_t bytes = dense_bytes(frame.texture);
    if (read_bytes(frame.texture.planes[0].data, bytes, stop) < bytes) {
      if (!stop.stop_requested()) handle_truncation();
      return std::nullopt;
    }
    frame.pts = next_++ - first_;
    frame.duration = 1;
    frame.field_order = header_.stream.field_order;
    return frame;
  }

  static constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();

  InputStream input_;
  Context context_;
  Y4mHeader header_;
  std::int64_t next_ = 0;
  std::int64_t first_ = 0;
  std::int64_t end_ = kUnbounded;
  bool is_cut_off_ = false;
};

class Y4mSink final : public Sink {
 public:
  Y4mSink(const fs::path& path, const Texture& frame, const StreamInfo& stream, const Context& context)
      : path_(path),
        name_(path == "-" ? "standard output" : utf8(path)),
        frame_(frame),
        stream_(stream),
        context_(context) {
    if (path == "-" || is_pipe(path)) {
      pipe_ = path == "-" ? open_standard_output() : open_file(path, OpenMode::Write);
      if (!pipe_) fail_to_write();
      if (is_terminal(handle()))
        fail("standard output is a terminal; pipe the video into a program, or name a file");
      enlarge_pipe(handle());
    } else {
      file_.emplace(path);
    }
  }

  Frame allocate_frame() const override { return context_.pool.allocate(frame_); }

  void write(const Frame& frame) override {
    const std::string_view pixels(static_cast<const char*>(frame.texture.planes[0].data),
                                  dense_bytes(frame_));
    context_.journal != nullptr ? context_.journal->append({.bytes = pixels}) : write_frame(pixels);
    if (count_ == 0) start_ = frame.pts;
    const double expected_index =
        static_cast<double>(frame.pts - start_) * stream_.time_base.value() * stream_.frame_rate.value();
    if (std::abs(expected_index - static_cast<double>(count_++)) > 0.5)
      context_.notes.add("the frames' times are uneven, which Y4M cannot hold; MKV and MP4 keep them");
  }

  fs::path finish(const SidePackets& /*last*/, Completion completion) override {
    if (context_.journal != nullptr)
      context_.journal->replay([&](const EncodedFrame& frame) { write_frame(frame.bytes); });
    if (file_ && completion == Completion::Partial) return file_->commit_as_partial();
    if (file_) file_->commit();
    pipe_.reset();
    return path_;
  }

 private:
  std::FILE* handle() const { return file_ ? file_->stream() : pipe_.get(); }
  [[noreturn]] void fail_to_write() const { fail("cannot write {}: {}", name_, last_system_error()); }

  void write_frame(std::string_view pixels) {
    const std::string headers = std::exchange(has_header_, true)
                                    ? fmt::format("{}\n", kFrameMarker)
                                    : fmt::format("{}{}{}\n", format_y4m_header(frame_, stream_),
                                                  kFrameMarker, format_y4m_colorimetry(stream_.colorimetry));
    for (const std::string_view bytes : {std::string_view(headers), pixels}) {
      if (!write_unbuffered(handle(), std::as_bytes(std::span(bytes)))) fail_to_write();
    }
  }

  fs::path path_;
  std::string name_;
  Texture frame_;
  StreamInfo stream_;
  Context context_;
  FileHandle pipe_{nullptr, std::fclose};
  std::optional<AtomicFile> file_;
  bool has_header_ = false;
  std::int64_t count_ = 0;
  std::int64_t start_ = 0;
};

/// Chooses the output's YUV matrix. Other programs ignore XCOLORMATRIX and guess the matrix from the frame
/// size, so the output uses the one that they guess. BT.2020 is kept, since its primaries would be wrong
/// anyway. The matrix of a Y4M input is kept if the guess is the same for both sizes, since the output then
/// looks as the input did.
Matrix y4m_matrix(const Texture& result, const Source& source) {
  const auto* input = dynamic_cast<const Y4mSource*>(&source);
  const Matrix guess = default_matrix(result.size);
  const bool stays = result.format.matrix == Matrix::Bt2020 ||
                     (input != nullptr && default_matrix(input->frame_size()) == guess);
  return stays ? result.format.matrix : guess;
}

}  // namespace

bool is_y4m_input(InputStream& input) {
  return kY4mSignature.starts_with(input.peek(kY4mSignature.size())) ||
         lower_case(input.name()).ends_with(".y4m");
}

bool is_y4m_output(const fs::path& output) {
  return output == "-" || is_pipe(output) || lower_case(utf8(output.extension())) == ".y4m";
}

std::unique_ptr<Source> open_y4m_source(InputStream input, const Context& context) {
  return std::make_unique<Y4mSource>(std::move(input), context);
}

std::unique_ptr<Sink> open_y4m_sink(const fs::path& output, Texture result, StreamInfo stream,
                                    const Source& source, const Context& context) {
  const VideoOptions& options = context.options;
  if (!options.codec.empty() || options.quality || !options.codec_options.empty())
    fail("Y4M is not compressed, so it takes no codec or quality");
  if (result.quarter_turns != 0 || result.bottom_up)
    context.notes.add("turned the frames upright, since Y4M cannot state a rotation");
  bake_rotation(result, stream);
  result.format.matrix = y4m_matrix(result, source);
  Texture frame{y4m_format(result.format, result.size), result.size};
  if (!options.pixel_format.empty()) {
    frame.format = y4m_format_named(options.pixel_format, frame.format);
  } else if (bits_of(frame.format) < bits_of(result.format)) {
    context.notes.add("Y4M holds alpha only with 8 bits");
  }
  if (is_yuv(frame.format) && frame.format.matrix != default_matrix(frame.size)) {
    context.notes.add(fmt::format(
        "the result's colours are {}, but most programs will take Y4M of this size for {}: tell them",
        name_of(frame.format.matrix), name_of(default_matrix(frame.size))));
  }
  for (const std::string& other : stream.side_streams)
    context.notes.add(fmt::format("dropped {}, which Y4M cannot hold", other));
  return std::make_unique<Y4mSink>(output, frame, stream, context);
}

}  // namespace impasto::video
