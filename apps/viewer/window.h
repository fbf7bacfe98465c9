// A GLFW window with an OpenGL context and Dear ImGui, and a second window for an audience.
#pragma once

#include <imgui.h>

#include <filesystem>
#include <string>
#include <vector>

struct GLFWwindow;

namespace impasto::viewer {

class Window {
 public:
  /// The stage shows what is drawn from here on, which is outside the main window.
  static constexpr float kStageLeft = 32'768;

  struct Key {
    int code = 0;  ///< This is GLFW's code.
    bool has_shift = false;
  };

  struct Events {
    std::vector<Key> keys;  ///< The keys that were pressed in either window.
    std::vector<std::filesystem::path> dropped;
  };

  explicit Window(const std::string& title);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();

  bool is_open() const;
  void close();

  bool has_stage() const { return stage_ != nullptr; }
  void set_stage(bool is_open);
  ImVec2 stage_size() const;
  /// These two refer to the stage if it is open, and else to the main window.
  bool is_full_screen() const;
  void set_full_screen(bool is_full);

  /// All Dear ImGui calls go between `begin_frame` and `end_frame`.
  Events begin_frame();
  void end_frame();

 private:
  struct Rectangle {
    int x = 0;
    int y = 0;
    int width = 0;
    int height = 0;
  };

  GLFWwindow* front() const { return has_stage() ? stage_ : handle_; }
  void listen_to(GLFWwindow* window);
  void present(GLFWwindow* window);

  GLFWwindow* handle_ = nullptr;
  GLFWwindow* stage_ = nullptr;
  Rectangle windowed_;  ///< Where the full-screen window returns to.
  Events events_;
  double last_swap_ = 0;  ///< The time of the last buffer swap, in seconds.
};

}  // namespace impasto::viewer
