#pragma once

#include "picture_pool.h"

namespace impasto::viewer {

/// An OpenGL texture that shows a picture. The `Window` must outlive it.
class Image {
 public:
  Image();
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;
  ~Image();

  void show(const Picture& picture);
  /// Returns the picture in host memory, without any padding.
  Tensor pixels() const;
  bool is_empty() const { return size().width == 0; }
  Size size() const { return picture_.view.size; }
  unsigned name() const { return name_; }

 private:
  void define(const Shape& shape, DataType type, const void* samples) const;

  unsigned name_ = 0;
  Picture picture_;
};

}  // namespace impasto::viewer
