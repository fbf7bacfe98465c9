// Numbered pictures as a video.
#pragma once

#include "media/video/stream.h"

namespace impasto::video {

/// A file name with one `%d` or `%0Nd` in the place of a number.
struct SequencePattern {
  /// Returns nothing if the name has no such place.
  static std::optional<SequencePattern> parse(const std::filesystem::path& name);

  std::filesystem::path file(std::int64_t number) const;

  std::filesystem::path folder;
  std::string prefix;
  int digits = 0;
  std::string suffix;
};

std::unique_ptr<Source> open_sequence_source(const std::filesystem::path& name, const Context& context);

}  // namespace impasto::video
