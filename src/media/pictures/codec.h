// The interface and helpers that the picture formats share. Each format is one source file with a decoder
// and an encoder, and a row in codecs.cpp.
#pragma once

#include <csetjmp>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "impasto/media.h"

namespace impasto {

/// Selects which frames of an animation a decoder returns.
enum class FrameSelection : std::uint8_t { First, All };

/// What is wanted of a file.
struct Selection {
  FrameSelection frames = FrameSelection::First;
  std::string layer;  ///< A layer of an OpenEXR file. The default is its main one.
};

/// Describes a picture format: how to recognise it, what it can store, and its decoder and encoder.
struct Codec {
  std::string_view name;
  /// Detects the format from the first `kSignatureBytes` of a file.
  bool (*recognises)(std::string_view start) = nullptr;
  std::vector<std::string_view> extensions;
  bool has_alpha = false;
  bool has_16_bits = false;
  bool has_grey = true;
  bool has_animation = false;
  bool has_png_chunks = false;
  bool has_cicp = false;  ///< Whether it can hold the code points of PNG's cICP chunk.
  bool has_floats = false;
  bool has_integers = true;
  bool has_quality = true;
  /// Decodes the bytes of a file, without applying its EXIF orientation. Error messages state only the cause,
  /// since the caller adds the file name.
  Picture (*decode)(std::string_view file, const Selection& selection) = nullptr;
  /// Encodes `picture` into `file`. It moves metadata to the fields that the format supports, and lists the
  /// rest in `Picture::left_out`.
  void (*encode)(Picture& picture, std::optional<int> quality, std::FILE* file) = nullptr;
  /// The optional library that it needs. In a build without that, both functions are null.
  std::string_view library;

  static constexpr std::size_t kSignatureBytes = 64;
};

/// Returns the table of formats.
std::span<const Codec> codecs();

/// Records `what` in `Picture::left_out`, unless it is already listed.
void leave_out(Picture& picture, const std::string& what);
/// Records in `Picture::left_out` the trailing data after the end of a picture, unless it is only padding.
void leave_out_trailer(Picture& picture, std::string_view trailer);
/// Records in `Picture::left_out` the EXIF, XMP and IPTC data, for a format that has no place for them.
void leave_out_tags(Picture& picture);
/// Throws if the last box of an ISO base media file, such as AVIF or HEIC, runs past the file's end.
void check_boxes_whole(std::string_view file);
/// Appends to `Picture::texts`. Texts beyond the limit are recorded as left out.
void add_text(Picture& picture, PictureText text);

/// Converts errors from a C library, whose error handler must `longjmp`, into exceptions.
class ErrorTrap {
 public:
  /// Runs `calls`, and throws if they fail. `longjmp` skips destructors, so `calls` must not create objects
  /// that have one.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(resume_) != 0) throw Error(message_);
    calls();
  }

  /// Jumps back to `run`, which then throws `message`. The library's error handler calls this.
  [[noreturn]] void raise(const char* message) {
    message_ = message;
    std::longjmp(resume_, 1);
  }

 private:
  std::jmp_buf resume_{};
  std::string message_;
};

constexpr const char* kTruncatedMessage = "the file is cut off";
constexpr const char* kLaterFrames = "the animation's other frames";

}  // namespace impasto
