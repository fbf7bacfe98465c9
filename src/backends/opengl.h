// The few OpenGL functions that sharing a buffer needs. They are looked up at run time, and act on the
// calling thread's current context.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace impasto {
namespace gl {

constexpr unsigned kPixelPackBuffer = 0x88EB;
constexpr unsigned kPixelUnpackBuffer = 0x88EC;

/// Converts to a pointer to the function of this name. Throws if the machine has no OpenGL.
struct Symbol {
  template <class Function>
  operator Function*() const {
    return reinterpret_cast<Function*>(address());
  }
  void* address() const;

  const char* name;
};

struct Functions {
  unsigned (*get_error)() = Symbol{"glGetError"};
  void (*get_integer)(unsigned name, int* value) = Symbol{"glGetIntegerv"};
  const char* (*get_string)(unsigned name, unsigned index) = Symbol{"glGetStringi"};
  void (*pixel_store)(unsigned name, int value) = Symbol{"glPixelStorei"};
  void (*flush)() = Symbol{"glFlush"};

  void (*gen_buffers)(int count, unsigned* buffers) = Symbol{"glGenBuffers"};
  void (*delete_buffers)(int count, const unsigned* buffers) = Symbol{"glDeleteBuffers"};
  void (*bind_buffer)(unsigned target, unsigned buffer) = Symbol{"glBindBuffer"};
  void (*buffer_data)(unsigned target, std::ptrdiff_t bytes, const void* data,
                      unsigned usage) = Symbol{"glBufferData"};

  void (*gen_textures)(int count, unsigned* textures) = Symbol{"glGenTextures"};
  void (*delete_textures)(int count, const unsigned* textures) = Symbol{"glDeleteTextures"};
  void (*bind_texture)(unsigned target, unsigned texture) = Symbol{"glBindTexture"};
  void (*get_level_parameter)(unsigned target, int level, unsigned name,
                              int* value) = Symbol{"glGetTexLevelParameteriv"};
  void (*get_tex_image)(unsigned target, int level, unsigned format, unsigned type,
                        void* pixels) = Symbol{"glGetTexImage"};
  void (*tex_image)(unsigned target, int level, int internal_format, int width, int height, int border,
                    unsigned format, unsigned type, const void* pixels) = Symbol{"glTexImage2D"};
  void (*tex_sub_image)(unsigned target, int level, int x, int y, int width, int height, unsigned format,
                        unsigned type, const void* pixels) = Symbol{"glTexSubImage2D"};

  void* (*fence_sync)(unsigned condition, unsigned flags) = Symbol{"glFenceSync"};
  unsigned (*client_wait_sync)(void* sync, unsigned flags,
                               std::uint64_t nanoseconds) = Symbol{"glClientWaitSync"};
  void (*delete_sync)(void* sync) = Symbol{"glDeleteSync"};

  // These may be called only if the context has GL_EXT_memory_object_fd.
  void (*get_bytes)(unsigned name, std::uint8_t* value) = Symbol{"glGetUnsignedBytevEXT"};
  void (*get_indexed_bytes)(unsigned name, unsigned index,
                            std::uint8_t* value) = Symbol{"glGetUnsignedBytei_vEXT"};
  void (*create_memory_objects)(int count, unsigned* objects) = Symbol{"glCreateMemoryObjectsEXT"};
  void (*delete_memory_objects)(int count, const unsigned* objects) = Symbol{"glDeleteMemoryObjectsEXT"};
  void (*import_memory_fd)(unsigned object, std::uint64_t bytes, unsigned handle_type,
                           int fd) = Symbol{"glImportMemoryFdEXT"};
  void (*buffer_storage_mem)(unsigned target, std::ptrdiff_t bytes, unsigned object,
                             std::uint64_t offset) = Symbol{"glBufferStorageMemEXT"};
};

const Functions& api();

int integer(unsigned name);
bool has_extension(std::string_view name);
/// Throws if the calling thread has no context. It also clears the application's errors, which `check` would
/// take for ours.
void require_context();
/// Throws if OpenGL has an error. `action` completes "OpenGL failed while".
void check(std::string_view action);

/// Owns the name of a buffer, a texture or a memory object.
class Object {
 public:
  Object(void (*create)(int, unsigned*), void (*destroy)(int, const unsigned*)) : destroy_(destroy) {
    create(1, &name_);
  }
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  ~Object() { destroy_(1, &name_); }

  unsigned name() const { return name_; }

 private:
  void (*destroy_)(int, const unsigned*);
  unsigned name_ = 0;
};

}  // namespace gl

/// The storage of an OpenGL buffer, which OpenGL and a device use in turns. OpenGL has it at first.
class SharedStorage {
 public:
  virtual ~SharedStorage() = default;
  /// Hands it to the device once OpenGL's commands on it are done, and returns its address there.
  virtual void* map() = 0;
  /// Hands it back to OpenGL once the device's work on it is done.
  virtual void unmap() = 0;
};

/// A back end also derives from this if OpenGL can reach its device's memory.
class GlInterop {
 public:
  virtual ~GlInterop() = default;
  /// Gives storage to a new buffer, which is bound to `gl::kPixelPackBuffer`. Throws if the context is on
  /// another GPU, or the drivers cannot share memory.
  virtual std::unique_ptr<SharedStorage> share_storage(unsigned buffer, std::size_t bytes) = 0;
};

}  // namespace impasto
