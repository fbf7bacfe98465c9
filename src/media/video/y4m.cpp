#include "media/video/y4m.h"

#include <cerrno>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "base/text.h"
#include "frames/texture.h"
#include "media/video/y4m_header.h"
#include "platform/console.h"
#include "platform/files.h"
#include "platform/pipes.h"

namespace impasto::video {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFrameMark = "FRAME";

class Y4mSource final : public Source {
 public:
  Y4mSource(const fs::path& path, const Context& context)
      : name_(path == "-" ? "standard input" : path.string()),
        context_(context),
        file_(path == "-" ? open_standard_input() : open_file(path, "rb")) {
    if (!file_) fail("cannot read {}: {}", name_, std::strerror(errno));
    named([&] { read_header(); });
  }

  const StreamInfo& info() const override { return header_.stream; }

  std::optional<Frame> read(const std::stop_token& stop) override {
    std::optional<Frame> frame;
    named([&] {
      while (next_ < end_ && (frame = read_frame(stop)) && frame->time < 0) frame.reset();
    });
    return frame;
  }

  bool is_cut_off() const override { return is_cut_off_; }
  Size frame_size() const { return header_.frame.size; }

 private:
  template <class Action>
  void named(const Action& action) const {
    try {
      action();
    } catch (const Error& error) {
      fail("cannot read {} as Y4M: {}", name_, error.what());
    }
  }

  std::size_t fill(void* to, std::size_t count, const std::stop_token& stop) const {
    return read_unbuffered(file_.get(), {static_cast<std::byte*>(to), count}, stop);
  }

  /// Nothing if the stream ends before it.
  std::optional<std::string> read_line(std::string_view start, const char* otherwise,
                                       const std::stop_token& stop) {
    constexpr std::size_t kLongestLine = 4096;
    std::string line(start.size(), '\0');
    const std::size_t got = fill(line.data(), line.size(), stop);
    if (got == 0 || stop.stop_requested()) return std::nullopt;
    if (line.substr(0, got) != start.substr(0, got)) fail("{}", otherwise);
    for (char letter = 0; fill(&letter, 1, stop) == 1; line += letter) {
      if (letter == '\n') return line.substr(start.size());
      if (line.size() > kLongestLine) fail("a header is longer than {} bytes", kLongestLine);
    }
    if (!stop.stop_requested()) end_early();
    return std::nullopt;
  }

  /// The frames so far still make a video, if there are any.
  void end_early() {
    if (next_ <= first_) fail("it is cut off in frame {}", next_ + 1);
    is_cut_off_ = true;
    context_.notes.add(fmt::format("the input is cut off in frame {}", next_ + 1));
  }

  void read_header() {
    if (is_terminal(file_.get())) fail("it is a terminal; pipe a video in");
    enlarge_pipe(file_.get());
    const std::optional<std::string> line = read_line(kY4mSignature, "it does not start as Y4M does", {});
    if (!line) fail("it is empty");
    header_ = parse_y4m_header(*line);
    PixelFormat& format = header_.frame.format;
    if (is_yuv(format))
      format.matrix = choose_matrix(header_.matrix, header_.frame.size, context_.options, context_.notes);
    Ratio& rate = header_.stream.frame_rate;
    if (rate.numerator == 0) {
      context_.notes.add("assumed 25 frames a second");
      rate = {25, 1};
    }
    header_.stream.time_unit = {rate.denominator, rate.numerator};
    choose_frames(rate.value());
  }

  void choose_frames(double rate) {
    constexpr double kEarly =
        1e-3;  // Of a frame: a time in decimals may fall just past the one that is meant.
    const auto frame_at = [&](double seconds) {
      return static_cast<std::int64_t>(std::min(std::ceil(seconds * rate - kEarly), 1e18));
    };
    first_ = frame_at(context_.options.start);
    if (context_.options.end) end_ = frame_at(*context_.options.end);
    std::int64_t last = end_;
    if (const std::optional<std::int64_t> left = unread_bytes(file_.get())) {
      const auto bytes = static_cast<std::int64_t>(dense_bytes(header_.frame) + kFrameMark.size() + 1);
      if (left > 0 && left < bytes) fail("it is cut off in frame 1");
      last = std::min(last, *left / bytes);
    }
    if (last != kEndless) header_.stream.seconds = static_cast<double>(last - first_) / rate;
  }

  std::optional<Frame> read_frame(const std::stop_token& stop) {
    const std::optional<std::string> parameters =
        read_line(kFrameMark, "a frame is not where the size in its header says", stop);
    if (!parameters) return std::nullopt;
    if (next_ == 0) header_.stream.colorimetry = parse_y4m_colorimetry(*parameters);
    Frame frame = context_.pool.take(header_.frame);
    const std::size_t bytes = dense_bytes(frame.texture);
    if (fill(frame.texture.planes[0].data, bytes, stop) < bytes) {
      if (!stop.stop_requested()) end_early();
      return std::nullopt;
    }
    frame.time = next_++ - first_;
    frame.duration = 1;
    frame.fields = header_.stream.fields;
    return frame;
  }

  static constexpr std::int64_t kEndless = std::numeric_limits<std::int64_t>::max();

  std::string name_;
  Context context_;
  FileHandle file_;
  Y4mHeader header_;
  std::int64_t next_ = 0;
  std::int64_t first_ = 0;
  std::int64_t end_ = kEndless;
  bool is_cut_off_ = false;
};

class Y4mSink final : public Sink {
 public:
  Y4mSink(const fs::path& path, const Texture& frame, const StreamInfo& stream, const Context& context)
      : path_(path),
        name_(path == "-" ? "standard output" : path.string()),
        frame_(frame),
        stream_(stream),
        context_(context) {
    std::error_code missing;
    if (path == "-" || fs::is_fifo(path, missing)) {
      pipe_ = path == "-" ? open_standard_output() : open_file(path, "wb");
      if (!pipe_) fail_to_write();
      if (is_terminal(handle()))
        fail("standard output is a terminal; pipe the video into a program, or name a file");
      enlarge_pipe(handle());
    } else {
      file_.emplace(path);
    }
  }

  Frame blank_frame() const override { return context_.pool.take(frame_); }

  void write(const Frame& frame) override {
    const std::string marks = count_ > 0
                                  ? fmt::format("{}\n", kFrameMark)
                                  : fmt::format("{}{}{}\n", format_y4m_header(frame_, stream_), kFrameMark,
                                                format_y4m_colorimetry(stream_.colorimetry));
    put(marks.data(), marks.size());
    put(frame.texture.planes[0].data, dense_bytes(frame_));
    if (count_ == 0) start_ = frame.time;
    const double due =
        static_cast<double>(frame.time - start_) * stream_.time_unit.value() * stream_.frame_rate.value();
    if (std::abs(due - static_cast<double>(count_++)) > 0.5)
      context_.notes.add("the frames' times are uneven, which Y4M cannot hold; MKV and MP4 keep them");
  }

  fs::path finish(const std::shared_ptr<Companions>& /*last*/, Ending ending) override {
    if (file_ && ending == Ending::Partial) return file_->commit_as_partial();
    if (file_) file_->commit();
    pipe_.reset();
    return path_;
  }

 private:
  std::FILE* handle() const { return file_ ? file_->stream() : pipe_.get(); }
  [[noreturn]] void fail_to_write() const { fail("cannot write {}: {}", name_, std::strerror(errno)); }

  void put(const void* from, std::size_t count) const {
    if (!write_unbuffered(handle(), {static_cast<const std::byte*>(from), count})) fail_to_write();
  }

  fs::path path_;
  std::string name_;
  Texture frame_;
  StreamInfo stream_;
  Context context_;
  FileHandle pipe_{nullptr, std::fclose};
  std::optional<AtomicFile> file_;
  std::int64_t count_ = 0;
  std::int64_t start_ = 0;
};

/// Other programs ignore our tag, and guess the matrix from the size, so the result gets the one that they
/// guess. BT.2020 stays, as its primaries would be wrong anyway. So does the matrix of a Y4M input for which
/// they guess the same, since the result then looks as the input did.
Matrix y4m_matrix(const Texture& result, const Source& source) {
  const auto* input = dynamic_cast<const Y4mSource*>(&source);
  const Matrix guess = usual_matrix(result.size);
  const bool stays = result.format.matrix == Matrix::Bt2020 ||
                     (input != nullptr && usual_matrix(input->frame_size()) == guess);
  return stays ? result.format.matrix : guess;
}

}  // namespace

bool is_y4m_input(const fs::path& input) {
  std::error_code missing;
  if (input == "-" || fs::is_fifo(input, missing)) return true;
  InputFile file(input);
  std::string start(std::min<std::size_t>(file.size(), kY4mSignature.size()), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  return start == kY4mSignature || lower_case(input.extension().string()) == ".y4m";
}

bool is_y4m_output(const fs::path& output) {
  std::error_code missing;
  return output == "-" || fs::is_fifo(output, missing) || lower_case(output.extension().string()) == ".y4m";
}

std::unique_ptr<Source> open_y4m_source(const fs::path& input, const Context& context) {
  return std::make_unique<Y4mSource>(input, context);
}

std::unique_ptr<Sink> open_y4m_sink(const fs::path& output, Texture result, StreamInfo stream,
                                    const Source& source, const Context& context) {
  const VideoOptions& options = context.options;
  if (!options.codec.empty() || options.quality || !options.codec_options.empty())
    fail("Y4M is not compressed, so it takes no codec or quality");
  if (result.quarter_turns != 0 || result.bottom_up)
    context.notes.add("turned the frames upright, since Y4M cannot state a rotation");
  turn_upright(result, stream);
  result.format.matrix = y4m_matrix(result, source);
  Texture frame{y4m_format(result.format, result.size), result.size};
  if (!options.pixel_format.empty()) {
    frame.format = y4m_format_named(options.pixel_format, frame.format);
  } else if (bits_of(frame.format) < bits_of(result.format)) {
    context.notes.add("Y4M holds alpha only with 8 bits");
  }
  if (is_yuv(frame.format) && frame.format.matrix != usual_matrix(frame.size)) {
    context.notes.add(fmt::format(
        "the result's colours are {}, but most programs will take Y4M of this size for {}: tell them",
        name_of(frame.format.matrix), name_of(usual_matrix(frame.size))));
  }
  for (const std::string& other : stream.others)
    context.notes.add(fmt::format("dropped {}, which Y4M cannot hold", other));
  return std::make_unique<Y4mSink>(output, frame, stream, context);
}

}  // namespace impasto::video
