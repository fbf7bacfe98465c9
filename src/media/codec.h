// What the picture formats share. A format is one file that gives a `Codec`.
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

/// A picture as a file stores it, which may be on its side.
struct StoredPicture {
  Picture picture;
  std::vector<std::byte> exif;  ///< From the TIFF header on; empty if there is none.
};

struct Codec {
  std::string_view name;
  std::string_view signature;  ///< The first bytes of every file.
  std::vector<std::string_view> endings;
  bool has_alpha = false;
  bool has_16_bits = false;
  /// Failures give the cause alone: the caller names the file.
  StoredPicture (*decode)(std::span<const std::byte> file) = nullptr;
  void (*encode)(const Picture& picture, std::FILE* file) = nullptr;
};

Codec jpeg_codec();
Codec png_codec();

/// Zeroed pixels for a decoder. Refuses a size past the limit, which only a damaged header claims.
Tensor allocate_pixels(DataType type, std::int64_t height, std::int64_t width, std::int64_t channels);

/// Turns the errors of a C library, which leaves by `longjmp`, into exceptions.
class ErrorTrap {
 public:
  /// The jump skips destructors, so `calls` must create nothing that has one.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(resume_) != 0) throw Error(message_);
    calls();
  }

  /// For the library's error handler.
  [[noreturn]] void raise(const char* message) {
    message_ = message;
    std::longjmp(resume_, 1);
  }

 private:
  std::jmp_buf resume_{};
  std::string message_;
};

constexpr const char* kCutOff = "the file is cut off";

}  // namespace impasto
