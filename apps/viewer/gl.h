#pragma once

#include <GLFW/glfw3.h>

// OpenGL is loaded at run time, so that the program's other commands start without it.
#define IMPASTO_GL(function) reinterpret_cast<decltype(&(function))>(glfwGetProcAddress(#function))
