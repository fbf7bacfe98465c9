// `Source` and `Sink`, the two ends of a video pipeline, and the types that they share. Each source and sink
// is used by one thread at a time.
#pragma once

#include <memory>
#include <mutex>
#include <stop_token>

#include "impasto/media.h"
#include "impasto/video.h"
#include "media/video/colorimetry.h"
#include "runtime/memory_pool.h"

struct AVPacket;

namespace impasto::video {

struct Rational {
  int numerator = 0;  ///< A numerator of 0 means that the value is unknown.
  int denominator = 1;

  double value() const { return static_cast<double>(numerator) / denominator; }
};

enum class FieldOrder : std::uint8_t { Progressive, TopFirst, BottomFirst };

struct StreamInfo {
  Rational time_base;  ///< The unit of timestamps and durations, in seconds.
  Rational frame_rate;
  Rational sample_aspect_ratio;
  FieldOrder field_order = FieldOrder::Progressive;
  std::optional<double> duration_seconds;  ///< The duration of the selected time range, if it is known.
  /// Descriptions of the input's other streams, such as "the audio in stream 1 (aac)".
  std::vector<std::string> side_streams;
  Colorimetry colorimetry;
  /// How many times an animation repeats, as GIF counts it: 0 is forever, and -1 plays once.
  int loop_count = 0;
  /// Whether the frames are a still or a sequence, which have no video format that a result could follow.
  bool is_from_pictures = false;
};

/// The packets of other streams, such as audio, that were demuxed along with a frame. They have the input's
/// stream indices and time bases. Those flagged `AV_PKT_FLAG_DISCARD` are preroll: a decoder needs them, but
/// they must not be presented.
using SidePackets = std::vector<std::shared_ptr<AVPacket>>;

/// A decoded frame. `memory` owns the planes of `texture`, and `pts` and `duration` are in the stream's time
/// base.
struct Frame {
  /// Returns this frame with the pixels of another.
  Frame with_pixels_of(const Frame& other) const {
    Frame frame = *this;
    frame.texture = other.texture;
    frame.memory = other.memory;
    return frame;
  }

  Texture texture;
  std::shared_ptr<void> memory;
  std::int64_t pts = 0;
  std::int64_t duration = 0;
  SidePackets side_packets;
  FieldOrder field_order = FieldOrder::Progressive;
  Rational sample_aspect_ratio;

  // A frame of a sequence keeps its file's number and metadata.
  std::optional<std::int64_t> number;
  std::shared_ptr<const Picture> metadata;
  /// The frame as it was decoded, if a comparison needs it after a model has replaced the pixels.
  std::shared_ptr<const Frame> original;
  /// The state of the models after this result. It is set only if a video can be resumed from here.
  std::optional<std::vector<Tensor>> state;
};

/// Converts the timestamps of one stream to seconds since its first frame.
struct Clock {
  double seconds_at(std::int64_t pts) const {
    return static_cast<double>(pts - first_pts) * time_base.value();
  }

  Rational time_base;
  std::int64_t first_pts = 0;
  std::optional<double> duration_seconds;
};

/// A thread-safe pool of memory for frames. A buffer is reused once its frame is released.
class FramePool {
 public:
  explicit FramePool(Device device) : device_(std::move(device)) {}

  /// Allocates a frame on the host with the format and size of `like`. Its planes are contiguous, and its
  /// rows start at multiples of `alignment` bytes.
  Frame allocate(const Texture& like, std::size_t alignment = 1) const;
  Frame allocate_on_device(const Texture& like) const;
  const Device& device() const { return device_; }

 private:
  Device device_;
  MemoryPool<Tensor> host_buffers_;
  MemoryPool<DeviceTensor> device_buffers_;
};

/// Returns the size of a frame in bytes, without row padding.
std::size_t dense_bytes(const Texture& texture);
/// Throws if `size` is empty or so large that only a corrupt header would claim it.
void check_frame_size(Size size);
/// Throws unless the quality is unset, or from 0 to 100.
void check_quality(const VideoOptions& options);

/// Converts frames a second to a fraction. The rates of NTSC, such as 23.976, become exact.
Rational rational_rate(double rate);

/// Returns the number of threads for a decoder, a filter graph or an encoder.
int thread_count(const VideoOptions& options);

/// Changes `frame` and `stream` to describe upright frames, for an output format that cannot store a
/// rotation.
void bake_rotation(Texture& frame, StreamInfo& stream);

/// Returns the YUV matrix that players assume for an untagged video of this size.
Matrix default_matrix(Size size);
std::string_view name_of(Matrix matrix);

/// Builds an identity model, for a `FrameSession` that only converts pixel formats.
Model identity_model();

/// Describes a frame in the format that every player supports: 8-bit limited-range YUV 4:2:0.
Texture default_yuv420_frame(Size size);

/// A thread-safe list of notes for the user, without duplicates.
class Notes {
 public:
  void add(const std::string& text, const std::string& option = {});
  std::vector<Note> all() const;

 private:
  mutable std::mutex mutex_;
  std::vector<Note> notes_;
};

/// Chooses an input's YUV matrix: the user's option, else the `stated` one, else the default for its size,
/// with a note.
Matrix choose_matrix(std::optional<Matrix> stated, Size size, const VideoOptions& options, Notes& notes);

/// Produces decoded frames in presentation order.
class Source {
 public:
  virtual ~Source() = default;
  /// Returns the stream's properties, which are final once the first frame has been read.
  virtual const StreamInfo& info() const = 0;
  /// Returns the next frame, or nullopt at the end of the stream or after a stop request.
  virtual std::optional<Frame> read(const std::stop_token& stop) = 0;
  /// Returns the side packets that follow the last frame.
  virtual SidePackets trailing_side_packets() { return {}; }
  /// Tells the source that no frame well before this time, in seconds, will be used. It may then leave some
  /// of those out. Later frames are the same as ever.
  virtual void skip_towards(double /*seconds*/, const std::stop_token& /*stop*/) {}
  /// Returns whether the input turned out to be truncated.
  virtual bool is_cut_off() const { return false; }
  /// Returns the source that reads the file. A source that only filters frames returns the one that it wraps.
  virtual const Source& underlying() const { return *this; }
};

/// A source that takes its frames from another.
class FilterSource : public Source {
 public:
  explicit FilterSource(std::unique_ptr<Source> source) : source_(std::move(source)) {}

  const StreamInfo& info() const override { return source_->info(); }
  SidePackets trailing_side_packets() override { return source_->trailing_side_packets(); }
  void skip_towards(double seconds, const std::stop_token& stop) override {
    source_->skip_towards(seconds, stop);
  }
  bool is_cut_off() const override { return source_->is_cut_off(); }
  const Source& underlying() const override { return source_->underlying(); }

 protected:
  Source& source() const { return *source_; }

 private:
  std::unique_ptr<Source> source_;
};

/// Tells a sink whether it received the whole video. A `Partial` video never replaces an existing file.
enum class Completion : std::uint8_t { Complete, Partial };

/// Encodes frames and writes them to a file or a pipe. If its context has a journal, the encoded frames go
/// there, and `finish` assembles the file from it.
class Sink {
 public:
  virtual ~Sink() = default;
  /// Allocates an output frame in the format that `write` takes. Any thread may call this.
  virtual Frame allocate_frame() const = 0;
  virtual void write(const Frame& frame) = 0;
  /// Hands all frames so far to the journal, so that a sink in another process could go on with the next.
  virtual void end_segment() {}
  /// Writes the `last` side packets, finalises the output and returns its path. A file appears only at this
  /// point.
  virtual std::filesystem::path finish(const SidePackets& last, Completion completion) = 0;
};

class Journal;

/// The options and services that a source and a sink share. All of them outlive both.
struct Context {
  const VideoOptions& options;
  const FramePool& pool;
  Notes& notes;
  Journal* journal = nullptr;  ///< The journal of a video that can be resumed.
};

}  // namespace impasto::video
