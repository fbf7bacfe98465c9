// Keeps the work on a video in a folder beside the output, so that another process can go on with it.
//
// The folder has segments, which are files of encoded frames that start at a keyframe, and one checkpoint
// that lists them. A segment is on the disk before a checkpoint names it, and a checkpoint replaces the last
// in one step. A power cut thus loses only the open segment.
#pragma once

#include <functional>

#include "impasto/video.h"
#include "platform/files.h"

namespace impasto::video {

/// An encoder's packet, in that encoder's units.
struct EncodedFrame {
  std::int64_t pts = 0;
  std::int64_t duration = 0;
  std::int64_t flags = 0;
  std::string_view bytes;
  std::string_view side_data;
};

struct Checkpoint {
  std::int64_t frames = 0;    ///< The number of results that are done.
  std::int64_t last_pts = 0;  ///< The timestamp of the last of them.
  double seconds = 0;         ///< The same time in seconds.
  std::vector<Tensor> state;  ///< What the models remember after it.
};

class Journal {
 public:
  /// Opens the journal of `output`, or starts one. Throws if it is that of another job.
  Journal(const std::filesystem::path& input, const std::filesystem::path& output, const JobIdentity& job);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  /// Adds a fact that is known only once the output is open, and throws if an earlier run had another value.
  void require(const std::string& name, const std::string& value);
  const Checkpoint& checkpoint() const { return checkpoint_; }

  void append(const EncodedFrame& frame);
  /// Closes the open segment, and returns once it and the checkpoint are on the disk.
  void commit(Checkpoint checkpoint);

  enum class Reading : std::uint8_t { Whole, TimesOnly };
  /// Reads all committed frames in the order in which they were appended.
  void replay(const std::function<void(const EncodedFrame&)>& use, Reading reading = Reading::Whole) const;
  /// Deletes the journal, once the output is complete.
  void remove();

 private:
  void load();
  std::filesystem::path segment_path(std::size_t index) const;
  [[noreturn]] void refuse(const std::string& cause) const;

  std::filesystem::path output_;
  std::filesystem::path folder_;
  std::map<std::string, std::string> facts_;
  Checkpoint checkpoint_;
  std::vector<std::uint64_t> segment_sizes_;
  std::optional<AtomicFile> open_segment_;
};

}  // namespace impasto::video
