// A GLFW window with an OpenGL context and Dear ImGui, and textures to show in it.
#pragma once

#include <filesystem>
#include <vector>

#include "impasto/textures.h"

struct GLFWwindow;

namespace impasto::viewer {

class Window {
 public:
  struct Events {
    std::vector<int> keys;  ///< The GLFW codes of the keys that were pressed.
    std::vector<std::filesystem::path> dropped;
  };

  explicit Window(const std::string& title);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();

  bool is_open() const;
  void close();
  /// All Dear ImGui calls go between `begin_frame` and `end_frame`.
  Events begin_frame();
  void end_frame();

 private:
  GLFWwindow* handle_ = nullptr;
  Events events_;
  double last_swap_ = 0;  ///< The time of the last buffer swap, in seconds.
};

/// An OpenGL texture that holds a frame. The `Window` must outlive it.
class Image {
 public:
  Image();
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;
  ~Image();

  void show(const Tensor& frame);
  const Tensor& frame() const { return frame_; }
  bool is_empty() const { return frame_.count() == 0; }
  Size size() const { return Texture::of(frame_).size; }
  unsigned name() const { return name_; }

 private:
  unsigned name_ = 0;
  Tensor frame_;
};

}  // namespace impasto::viewer
