// Loads the C library as a plug-in host does, uses it, and unloads it. Nothing of it may stay, or run
// afterwards.
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <thread>

#include "base/text.h"
#include "impasto/impasto.h"
#include "scratch_folder.h"

#ifdef _WIN32
#include "platform/windows/win32.h"
#else
#include <dlfcn.h>
#endif

namespace impasto {
namespace {

#ifdef _WIN32
using Library = HMODULE;
Library load() { return LoadLibraryA(LIBRARY); }
void* find(Library library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(library, name));
}
void unload(Library library) { FreeLibrary(library); }
bool is_loaded() { return GetModuleHandleA(LIBRARY) != nullptr; }
#else
using Library = void*;
Library load() { return dlopen(LIBRARY, RTLD_NOW); }
void* find(Library library, const char* name) { return dlsym(library, name); }
void unload(Library library) { dlclose(library); }
bool is_loaded() {
  void* library = dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD);
  return library != nullptr && dlclose(library) == 0;
}
#endif

#define CALL(function, ...) reinterpret_cast<decltype(&(function))>(find(library, #function))(__VA_ARGS__)
#define ASSERT_CALL(...) ASSERT_EQ(CALL(__VA_ARGS__), IMPASTO_OK) << CALL(impasto_last_error)

void filter_a_frame(Library library, const std::string& model_file, const char* device_name) {
  ImpastoModel* model = nullptr;
  ImpastoDevice* device = nullptr;
  ImpastoQueue* queue = nullptr;
  ImpastoFilter* filter = nullptr;
  EXPECT_NE(CALL(impasto_model_load, "missing.onnx", &model), IMPASTO_OK);
  ASSERT_CALL(impasto_model_load, model_file.c_str(), &model);
  ASSERT_CALL(impasto_device_open, device_name, 2, &device);
  ASSERT_CALL(impasto_queue_create, device, &queue);
  ASSERT_CALL(impasto_filter_create, model, queue, nullptr, &filter);
  std::array<std::uint8_t, 8 * 8 * 3> pixels{};
  std::array<std::uint8_t, 16 * 16 * 3> enlarged{};
  pixels.fill(100);
  const ImpastoFrame frame{8, 8, IMPASTO_RGB, IMPASTO_UINT8, {pixels.data()}};
  const ImpastoFrame result{16, 16, IMPASTO_RGB, IMPASTO_UINT8, {enlarged.data()}};
  ASSERT_CALL(impasto_filter_run, filter, &frame, &result, nullptr);
  EXPECT_NEAR(enlarged[0], 100, 4);
  CALL(impasto_filter_release, filter);
  CALL(impasto_queue_release, queue);
  CALL(impasto_device_release, device);
  CALL(impasto_model_release, model);
}

TEST(Unloading, LeavesNothingAndCanBeRepeated) {
  const ScratchFolder scratch;
  const std::filesystem::path model = scratch.path() / utf8_path("modèle 模型.onnx");
  std::filesystem::copy_file(MODELS "/upscale2x.onnx", model);
  const char* device = std::getenv("IMPASTO_DEVICE");
  for (int round = 0; round < 2; ++round) {
    // The thread outlives the library, so its end runs whatever the library has left registered for it.
    std::thread([&] {
      Library library = load();
      ASSERT_NE(library, nullptr);
      filter_a_frame(library, utf8(model), device != nullptr ? device : "auto");
      unload(library);
      EXPECT_FALSE(is_loaded());
    }).join();
  }
}

}  // namespace
}  // namespace impasto
