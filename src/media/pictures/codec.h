// The interface and helpers that the picture formats share. Each format is one source file that provides a
// `Codec`.
#pragma once

#include <csetjmp>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "impasto/media.h"

namespace impasto {

/// Selects which frames of an animation a decoder returns.
enum class FrameSelection : std::uint8_t { First, All };

/// Describes a picture format: how to recognise it, what it can store, and its decoder and encoder.
struct Codec {
  std::string_view name;
  std::string_view signature;  ///< The magic bytes that every file has at `signature_offset`.
  std::size_t signature_offset = 0;
  std::vector<std::string_view> extensions;
  bool has_alpha = false;
  bool has_16_bits = false;
  bool has_grey = true;
  bool has_animation = false;
  bool has_png_chunks = false;
  bool has_quality = true;
  /// Decodes the bytes of a file, without applying its EXIF orientation. Error messages state only the cause,
  /// since the caller adds the file name.
  Picture (*decode)(std::string_view file, FrameSelection frames) = nullptr;
  /// Encodes `picture` into `file`. It moves metadata to the fields that the format supports, and lists the
  /// rest in `Picture::left_out`.
  void (*encode)(Picture& picture, std::optional<int> quality, std::FILE* file) = nullptr;
};

Codec jpeg_codec();
Codec png_codec();
Codec webp_codec();

/// Records `what` in `Picture::left_out`, unless it is already listed.
void leave_out(Picture& picture, const std::string& what);
/// Records in `Picture::left_out` the trailing data after the end of a picture, unless it is only padding.
void leave_out_trailer(Picture& picture, std::string_view trailer);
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
