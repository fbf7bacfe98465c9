// The two ends of a video pipeline. Each is used from one thread at a time.
#pragma once

#include <memory>
#include <mutex>
#include <stop_token>

#include "impasto/video.h"
#include "media/video/colorimetry.h"
#include "runtime/memory_pool.h"

namespace impasto::video {

struct Ratio {
  int numerator = 0;  ///< 0 if it is not known.
  int denominator = 1;

  double value() const { return static_cast<double>(numerator) / denominator; }
};

enum class Fields : std::uint8_t { Progressive, TopFirst, BottomFirst };

struct StreamInfo {
  Ratio time_unit;  ///< In seconds.
  Ratio frame_rate;
  Ratio pixel_aspect;
  Fields fields = Fields::Progressive;
  std::optional<double> seconds;    ///< Of the part that is read.
  std::vector<std::string> others;  ///< What it holds beside the pictures, such as "the audio (aac)".
  Colorimetry colorimetry;
  /// How often an animation is played again, as GIF counts: 0 is for ever, and -1 never.
  int loop_count = 0;
  bool is_still = false;  ///< The frames repeat one picture.
};

/// What a container has read beside a frame, such as audio. Only a sink of the same kind looks inside.
struct Companions;

struct Frame {
  Texture texture;
  std::shared_ptr<void> memory;
  std::int64_t time = 0;
  std::int64_t duration = 0;
  std::shared_ptr<Companions> companions;
  Fields fields = Fields::Progressive;
  Ratio pixel_aspect;
};

/// Host memory for frames, which is used again when they are gone. Any thread may use it.
class FramePool {
 public:
  explicit FramePool(Device device) : device_(std::move(device)) {}

  /// With the format of `like`. Its planes follow each other, and their rows start at multiples of
  /// `alignment`.
  Frame take(const Texture& like, std::size_t alignment = 1) const;
  const Device& device() const { return device_; }

 private:
  Device device_;
  MemoryPool<Tensor> spares_;
};

/// The bytes of a frame without gaps.
std::size_t dense_bytes(const Texture& texture);
/// Refuses a size that only a damaged header claims.
void check_frame_size(Size size);

/// The number of threads for a decoder, a filter or an encoder.
int thread_count(const VideoOptions& options);

/// For a format that cannot state a rotation.
void turn_upright(Texture& frame, StreamInfo& stream);

/// What players take a video of this size to be, if it does not say.
Matrix usual_matrix(Size size);
std::string_view name_of(Matrix matrix);

/// For a `FrameSession` that only converts.
Model identity_model();

/// What every player takes.
Texture playable_frame(Size size);

/// Collects notes, each once, from any thread.
class Notes {
 public:
  void add(const std::string& text, const std::string& option = {});
  std::vector<Note> all() const;

 private:
  mutable std::mutex mutex_;
  std::vector<Note> notes_;
};

/// The matrix for an input that may have `stated` one.
Matrix choose_matrix(std::optional<Matrix> stated, Size size, const VideoOptions& options, Notes& notes);

class Source {
 public:
  virtual ~Source() = default;
  /// It is final once the first frame has been read.
  virtual const StreamInfo& info() const = 0;
  /// Nothing at the end, or once it is told to stop.
  virtual std::optional<Frame> read(const std::stop_token& stop) = 0;
  /// Those that follow the last frame.
  virtual std::shared_ptr<Companions> last_companions() { return nullptr; }
  /// Whether the frames ended before the input's proper end.
  virtual bool is_cut_off() const { return false; }
  /// The source that reads the file, where this one only filters its frames.
  virtual const Source& origin() const { return *this; }
};

/// A video that lacks its end is `Partial`, and replaces no older file.
enum class Ending : std::uint8_t { Complete, Partial };

class Sink {
 public:
  virtual ~Sink() = default;
  /// Memory for a result, in the format that it takes. Any thread may ask.
  virtual Frame blank_frame() const = 0;
  virtual void write(const Frame& frame) = 0;
  /// Only now does a file appear. Gives its name.
  virtual std::filesystem::path finish(const std::shared_ptr<Companions>& last, Ending ending) = 0;
};

/// What both ends are given. All of it outlives them.
struct Context {
  const VideoOptions& options;
  const FramePool& pool;
  Notes& notes;
};

}  // namespace impasto::video
