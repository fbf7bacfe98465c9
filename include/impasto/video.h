// Runs a model on a video, and reads and writes videos. This API is in the library `impasto_media`.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <stop_token>

#include "impasto/effects.h"

namespace impasto {

enum class Deinterlacing : std::uint8_t {
  Auto,  ///< Deinterlaces the frames that are flagged as interlaced.
  On,    ///< Deinterlaces all frames. Unflagged frames are taken as top field first.
  Off,   ///< The model sees both fields as one picture.
};

/// The frames a second of a result, or their ratio to those of the input.
struct FrameRate {
  double value = 0;
  bool is_factor = false;
};

/// Everything but the input that decides a result. A video is resumed only if none of it has changed.
struct JobIdentity {
  std::map<std::string, std::string> settings;  ///< The keys name the settings in messages.
  std::vector<std::filesystem::path> files;     ///< Models and other files, whose content counts.
};

struct VideoOptions {
  /// The name of an FFmpeg encoder or codec, such as "libx264" or "ffv1". If it is empty, an encoder that
  /// preserves the pixel format is preferred.
  std::string codec;
  std::optional<int> quality;  ///< The encoding quality, from 0 to 100.
  /// The encoder's own options, such as "preset".
  std::map<std::string, std::string> codec_options;

  /// The time range to process, in seconds from the start of the input.
  double start = 0;
  std::optional<double> end;
  /// The input's YUV matrix. The default is the tagged one or, for an untagged input, BT.601 up to 1024x576
  /// and BT.709 above.
  std::optional<Matrix> matrix;
  /// The number of frames that a picture input lasts, at `kStillRate` frames per second. An animated picture
  /// plays once, unless this is more than 1, which repeats its first frame.
  std::int64_t frames = 1;
  static constexpr int kStillRate = 25;

  EffectOptions effects;  ///< The effects. Each frame's time is added to the time of their noise.
  /// The mix at the last frame. The mix ramps linearly to this value.
  std::optional<double> final_mix;
  /// The model runs on one frame in this many, up to 16. The frames between are interpolated along the
  /// estimated motion.
  int every = 1;
  /// If set, each frame runs in time slices of this many milliseconds.
  std::optional<double> budget;

  /// When to deinterlace. Each field becomes a frame, which doubles the frame rate of an interlaced video.
  Deinterlacing deinterlace = Deinterlacing::Auto;
  /// The output's pixel format by FFmpeg's name, such as "yuv420p10le". If it is empty, the format closest to
  /// the input's is used.
  std::string pixel_format;
  /// The number of threads for each decoder, filter graph and encoder. 0 uses every core available to the
  /// process.
  int threads = 0;

  /// The result's frame rate. One model of the chain must interpolate, unless the input is pictures.
  std::optional<FrameRate> fps;
  /// The frames a second of an input that is a sequence or a still. The default is `kStillRate`.
  std::optional<double> input_fps;
  /// If set, the work so far is kept in the folder "OUTPUT.resume" until the video is complete, and a run
  /// that finds that folder goes on from there.
  std::optional<JobIdentity> resume;
  /// Whether a CUDA device decodes the input where it gives the same frames as software. It does not notice
  /// all damage in a stream.
  bool decodes_on_gpu = true;
};

struct VideoProgress {
  std::int64_t frames = 0;         ///< The number of frames written so far.
  std::optional<double> fraction;  ///< The progress from 0 to 1, if the input's duration is known.
  Size input_size;
  Size result_size;
  Precision precision = Precision::Auto;
  /// All notes so far. Each report starts with the notes of the previous one.
  std::vector<Note> notes;
  std::int64_t resumed_frames = 0;  ///< How many of `frames` were done by earlier runs.

  // The fields below are set only in a final result, not in the reports to an observer.
  /// The path that the video was written to. It is empty if the video was ended early to be resumed.
  std::filesystem::path file;
  /// Whether the input is truncated. The output then holds the frames that could be read, and a note gives
  /// details.
  bool is_cut_off = false;
  bool was_stopped = false;        ///< Whether the observer has ended the video early.
  bool is_decoded_on_gpu = false;  ///< Whether the GPU has decoded at least the first frame.
};

/// A progress callback, which is called for each frame and several times a second while waiting for one.
/// Returning false ends the video there.
using VideoObserver = std::function<bool(const VideoProgress&)>;

/// Decodes a video, runs the model and encodes the result, with the three stages overlapped. The name "-" is
/// standard input, or standard output in Y4M. Formats other than Y4M need FFmpeg. Either end may be a
/// sequence of pictures, and an output that names one picture gets the first frame.
///
/// The output file appears only once it is finalised and playable, and never after a failure. If the video is
/// ended early or its input is truncated, no existing file is replaced: if "out.mp4" exists, the output is
/// "out.partial.mp4".
VideoProgress run_on_video(const Model& model, const Device& device, const std::filesystem::path& input,
                           const std::filesystem::path& output, const VideoOptions& video = {},
                           const FrameOptions& frames = {}, const SessionOptions& session = {},
                           const VideoObserver& observe = {});

/// Returns whether a name stands for numbered pictures, as "f_%05d.png" does.
bool is_sequence(const std::filesystem::path& name);
/// Returns the existing files of a sequence, by number.
std::map<std::int64_t, std::filesystem::path> sequence_files(const std::filesystem::path& name);
/// Returns whether a name has the extension of a common video container.
bool has_video_ending(const std::filesystem::path& file);

/// Decodes a video, or a camera such as "/dev/video0". Use it from one thread at a time.
class VideoReader {
 public:
  explicit VideoReader(const std::filesystem::path& input);
  VideoReader(VideoReader&& other) noexcept;
  VideoReader& operator=(VideoReader&& other) noexcept;
  ~VideoReader();

  /// Advances to the next frame, and returns its time in seconds since the first frame. Returns nullopt at
  /// the end of the stream or after a stop request.
  std::optional<double> next(const std::stop_token& stop = {});
  /// Returns the current frame, upright, as 8-bit RGB.
  Tensor pixels();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Encodes frames that the caller supplies. Use it from one thread at a time.
class VideoWriter {
 public:
  /// Opens `output`. `rate` is in frames per second. Only the encoding options of `options` apply. Frames are
  /// converted to the output's pixel format on `queue`.
  VideoWriter(const Queue& queue, const std::filesystem::path& output, Size size, int rate,
              const VideoOptions& options = {});
  VideoWriter(VideoWriter&& other) noexcept;
  VideoWriter& operator=(VideoWriter&& other) noexcept;
  ~VideoWriter();

  /// Encodes a frame. The caller may reuse its memory once this returns.
  void write(const Texture& frame);
  /// Finalises the video, and returns notes for the user. The file appears only at this point.
  std::vector<Note> finish();
  /// Finalises an incomplete video, which never replaces an existing file: see `run_on_video`. The result has
  /// `frames`, `notes` and `file` set.
  VideoProgress finish_early();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace impasto
