#include "window.h"

#include <backends/imgui_impl_glfw.h>
#include <backends/imgui_impl_opengl3.h>
#include <imgui.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <thread>
#include <utility>

#include "gl.h"
#include "impasto/error.h"

namespace impasto::viewer {
namespace {

[[noreturn]] void throw_window_error() {
  const char* cause = nullptr;
  glfwGetError(&cause);
  const std::string text =
      std::string("cannot open a window: ") + (cause != nullptr ? cause : "no cause is known");
  glfwTerminate();
  throw Error(text);
}

/// Returns the monitor that holds a point of the desktop, or else the primary one.
GLFWmonitor* monitor_at(int x, int y) {
  int count = 0;
  GLFWmonitor** monitors = glfwGetMonitors(&count);
  for (GLFWmonitor* monitor : std::span(monitors, count)) {
    int left = 0;
    int top = 0;
    glfwGetMonitorPos(monitor, &left, &top);
    const GLFWvidmode* mode = glfwGetVideoMode(monitor);
    if (mode != nullptr && x >= left && x < left + mode->width && y >= top && y < top + mode->height)
      return monitor;
  }
  return glfwGetPrimaryMonitor();
}

}  // namespace

Window::Window(const std::string& title) {
  if (glfwInit() == GLFW_FALSE) throw_window_error();
  glfwWindowHint(GLFW_CONTEXT_VERSION_MAJOR, 3);
  glfwWindowHint(GLFW_CONTEXT_VERSION_MINOR, 3);
  glfwWindowHint(GLFW_OPENGL_PROFILE, GLFW_OPENGL_CORE_PROFILE);
  glfwWindowHint(GLFW_SCALE_TO_MONITOR, GLFW_TRUE);
  glfwWindowHint(GLFW_AUTO_ICONIFY, GLFW_FALSE);  // A full screen stays while the controls have the focus.
  handle_ = glfwCreateWindow(1280, 720, title.c_str(), nullptr, nullptr);
  if (handle_ == nullptr) throw_window_error();
  glfwMakeContextCurrent(handle_);
  glfwSwapInterval(1);
  listen_to(handle_);

  ImGui::CreateContext();
  ImGui::GetIO().IniFilename = nullptr;
  float scale = 1;
  glfwGetWindowContentScale(handle_, &scale, nullptr);
  ImGui::GetIO().FontGlobalScale = scale;
  ImGui::GetStyle().ScaleAllSizes(scale);
  ImGui_ImplGlfw_InitForOpenGL(handle_, true);
  ImGui_ImplOpenGL3_Init("#version 330");
}

void Window::listen_to(GLFWwindow* window) {
  glfwSetWindowUserPointer(window, &events_);
  glfwSetKeyCallback(window, [](GLFWwindow* source, int key, int /*scan_code*/, int action, int modifiers) {
    if (action == GLFW_PRESS)
      static_cast<Events*>(glfwGetWindowUserPointer(source))
          ->keys.push_back({key, (modifiers & GLFW_MOD_SHIFT) != 0});
  });
  glfwSetDropCallback(window, [](GLFWwindow* source, int count, const char** names) {
    auto& dropped = static_cast<Events*>(glfwGetWindowUserPointer(source))->dropped;
    dropped.insert(dropped.end(), names, names + count);
  });
}

Window::~Window() {
  ImGui_ImplOpenGL3_Shutdown();
  ImGui_ImplGlfw_Shutdown();
  ImGui::DestroyContext();
  glfwTerminate();
}

bool Window::is_open() const { return glfwWindowShouldClose(handle_) == GLFW_FALSE; }
void Window::close() { glfwSetWindowShouldClose(handle_, GLFW_TRUE); }

void Window::set_stage(bool is_open) {
  if (is_open == has_stage()) return;
  set_full_screen(false);
  if (is_open) {
    stage_ = glfwCreateWindow(960, 540, "Stage", nullptr, handle_);
    if (stage_ == nullptr) throw Error("cannot open a second window");
    listen_to(stage_);
    glfwSetInputMode(stage_, GLFW_CURSOR, GLFW_CURSOR_HIDDEN);
    glfwMakeContextCurrent(stage_);
    glfwSwapInterval(1);
    glfwMakeContextCurrent(handle_);
  } else {
    glfwDestroyWindow(std::exchange(stage_, nullptr));
  }
  glfwSwapInterval(is_open ? 0 : 1);  // Two windows that each wait for vsync would halve the rate.
}

ImVec2 Window::stage_size() const {
  int width = 0;
  int height = 0;
  glfwGetFramebufferSize(stage_, &width, &height);
  return {static_cast<float>(width), static_cast<float>(height)};
}

bool Window::is_full_screen() const { return glfwGetWindowMonitor(front()) != nullptr; }

void Window::set_full_screen(bool is_full) {
  if (is_full == is_full_screen()) return;
  auto& [x, y, width, height] = windowed_;
  if (!is_full) return glfwSetWindowMonitor(front(), nullptr, x, y, width, height, GLFW_DONT_CARE);
  glfwGetWindowPos(front(), &x, &y);
  glfwGetWindowSize(front(), &width, &height);
  GLFWmonitor* monitor = monitor_at(x + width / 2, y + height / 2);
  const GLFWvidmode* mode = monitor != nullptr ? glfwGetVideoMode(monitor) : nullptr;
  if (mode == nullptr) throw Error("there is no monitor to fill");
  glfwSetWindowMonitor(front(), monitor, 0, 0, mode->width, mode->height, mode->refreshRate);
}

Window::Events Window::begin_frame() {
  glfwPollEvents();
  if (has_stage() && glfwWindowShouldClose(stage_) == GLFW_TRUE) set_stage(false);
  ImGui_ImplOpenGL3_NewFrame();
  ImGui_ImplGlfw_NewFrame();
  ImGui::NewFrame();
  return std::exchange(events_, {});
}

void Window::present(GLFWwindow* window) {
  IMPASTO_GL(glClearColor)(0.09F, 0.09F, 0.1F, 1);
  IMPASTO_GL(glClear)(GL_COLOR_BUFFER_BIT);
  ImGui_ImplOpenGL3_RenderDrawData(ImGui::GetDrawData());
  glfwSwapBuffers(window);
}

void Window::end_frame() {
  ImGui::Render();
  present(handle_);
  if (has_stage()) {
    ImDrawData& drawn = *ImGui::GetDrawData();
    drawn.DisplayPos = {kStageLeft, 0};
    drawn.DisplaySize = stage_size();
    drawn.FramebufferScale = {1, 1};
    glfwMakeContextCurrent(stage_);
    present(stage_);
    glfwMakeContextCurrent(handle_);
  }
  // Cap the frame rate, since a hidden window or a remote display does not wait for vsync.
  GLFWmonitor* monitor = glfwGetPrimaryMonitor();
  const GLFWvidmode* mode = monitor != nullptr ? glfwGetVideoMode(monitor) : nullptr;
  const double period = 0.97 / std::max(60, mode != nullptr ? mode->refreshRate : 0);
  std::this_thread::sleep_for(std::chrono::duration<double>(last_swap_ + period - glfwGetTime()));
  last_swap_ = glfwGetTime();
}

}  // namespace impasto::viewer
