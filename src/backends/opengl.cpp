#include "backends/opengl.h"

#include "base/fail.h"
#include "base/out_of_memory.h"
#include "platform/dynamic_library.h"

namespace impasto::gl {

void* Symbol::address() const {
  // libglvnd's functions serve the contexts of EGL as well as those of GLX.
  static const DynamicLibrary library("GL", 1);
  void* find = library.find("glXGetProcAddress");
  if (find == nullptr) fail("sharing memory with OpenGL needs Linux and its libGL: {}", library.error());
  return reinterpret_cast<void* (*)(const char*)>(find)(name);
}

const Functions& api() {
  static const Functions functions;
  return functions;
}

int integer(unsigned name) {
  int value = 0;
  api().get_integer(name, &value);
  return value;
}

bool has_extension(std::string_view name) {
  constexpr unsigned kExtensions = 0x1F03;
  constexpr unsigned kExtensionCount = 0x821D;
  for (int index = integer(kExtensionCount); index-- > 0;) {
    if (api().get_string(kExtensions, index) == name) return true;
  }
  return false;
}

void require_context() {
  constexpr unsigned kMajorVersion = 0x821B;
  constexpr unsigned kMinorVersion = 0x821C;
  constexpr int kErrorKinds = 8;
  if (10 * integer(kMajorVersion) + integer(kMinorVersion) < 32)
    fail("this thread needs a current context of OpenGL 3.2 or later");
  for (int cleared = 0; cleared < kErrorKinds && api().get_error() != 0;) ++cleared;
}

void check(std::string_view action) {
  constexpr unsigned kOutOfMemory = 0x0505;
  const unsigned error = api().get_error();
  if (error == kOutOfMemory) fail_for_memory("OpenGL ran out of memory while {}", action);
  if (error != 0) fail("OpenGL failed while {}, with the error {:#06x}", action, error);
}

}  // namespace impasto::gl
