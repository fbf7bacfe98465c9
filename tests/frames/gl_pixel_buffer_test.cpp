// Passes frames between a headless OpenGL context and each GPU back end.
#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glcorearb.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <future>

#include "impasto/opengl.h"
#include "runtime/helpers.h"

namespace impasto {
namespace {

using testing::HasSubstr;

/// Rows of this width are no multiple of OpenGL's default alignment.
constexpr int kWidth = 7;
constexpr int kHeight = 5;

GLuint make_texture(GLenum storage, int width = kWidth) {
  GLuint texture = 0;
  glCreateTextures(GL_TEXTURE_2D, 1, &texture);
  glTextureStorage2D(texture, 1, storage, width, kHeight);
  return texture;
}

class GlSharing : public testing::TestWithParam<const char*> {
 protected:
  /// Looks for a context on the device's GPU.
  void SetUp() override {
    std::string reasons = refusal_of([&] { device_.emplace(GetParam()); });
    std::array<EGLDeviceEXT, 16> gpus{};
    EGLint count = 0;
    const auto list = reinterpret_cast<PFNEGLQUERYDEVICESEXTPROC>(eglGetProcAddress("eglQueryDevicesEXT"));
    if (device_ && list != nullptr) list(gpus.size(), gpus.data(), &count);
    for (EGLDeviceEXT gpu : std::span(gpus).first(count)) {
      display_ = eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, gpu, nullptr);
      if (eglInitialize(display_, nullptr, nullptr) == EGL_FALSE) continue;
      eglBindAPI(EGL_OPENGL_API);
      eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE,
                     eglCreateContext(display_, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, nullptr));
      try {
        const GlPixelBuffer trial(*device_, {Layout::Rgba}, {1, 1});
        return;
      } catch (const Error& error) {
        ASSERT_THAT(error.what(), testing::Not(HasSubstr("arrive changed")));
        reasons = error.what();
      }
    }
    GTEST_SKIP() << "no OpenGL context shares memory with this device: " << reasons;
  }

  std::optional<Device> device_;
  EGLDisplay display_ = EGL_NO_DISPLAY;
};

TEST_P(GlSharing, AnotherThreadChangesTheTexturesPixels) {
  struct Case {
    Layout layout;
    GLenum storage;
    GLenum channels;
  };
  const Queue queue(*device_);
  // OBS's textures are sRGB, whose bytes must not be converted.
  for (const auto [layout, storage, channels] : {Case{Layout::Rgba, GL_SRGB8_ALPHA8, GL_RGBA},
                                                 {Layout::Bgra, GL_RGBA8, GL_BGRA},
                                                 {Layout::Rgb, GL_RGB8, GL_RGB},
                                                 {Layout::Grey, GL_R8, GL_RED}}) {
    const GLuint texture = make_texture(storage);
    GlPixelBuffer from(*device_, {layout}, {kWidth, kHeight});
    GlPixelBuffer to(*device_, {layout}, {kWidth, kHeight});
    Converter converter(queue, {.scale = {-1, -1, -1, -1}, .bias = {1, 1, 1, 1}});
    std::vector<std::uint8_t> pixels(PixelFormat{layout}.planes({1, 1})[0][2] * kWidth * kHeight);
    for (int round = 0, next = 0; round < 3; ++round) {
      std::ranges::generate(pixels, [&] { return next += 37; });
      glPixelStorei(GL_UNPACK_ALIGNMENT, 1);
      glTextureSubImage2D(texture, 0, 0, 0, kWidth, kHeight, channels, GL_UNSIGNED_BYTE, pixels.data());
      from.pack(texture);
      const Texture frame = from.map();
      const Texture result = to.map();
      EXPECT_TRUE(from.is_ready());
      std::async(std::launch::async, [&] {
        Converter(queue).to_textures(converter.to_tensor({&frame, 1}), {&result, 1}).wait();
      }).get();
      to.unpack(texture);

      std::vector<std::uint8_t> changed(pixels.size());
      glPixelStorei(GL_PACK_ALIGNMENT, 1);
      glGetTextureImage(texture, 0, channels, GL_UNSIGNED_BYTE, static_cast<GLsizei>(changed.size()),
                        changed.data());
      for (std::uint8_t& sample : pixels) sample = 255 - sample;
      EXPECT_EQ(changed, pixels) << "round " << round << " of the layout " << static_cast<int>(layout);
    }
  }
}

TEST_P(GlSharing, TheApplicationsStateStays) {
  const GLuint bound = make_texture(GL_RGBA8);
  glBindTexture(GL_TEXTURE_2D, bound);
  glPixelStorei(GL_PACK_ROW_LENGTH, 1000);
  glPixelStorei(GL_UNPACK_SKIP_ROWS, 1000);
  GlPixelBuffer buffer(*device_, {Layout::Rgba}, {kWidth, kHeight});
  buffer.pack(make_texture(GL_RGBA8));
  buffer.unpack(make_texture(GL_RGBA8));
  for (const auto& [name, expected] : std::map<GLenum, GLint>{{GL_TEXTURE_BINDING_2D, bound},
                                                              {GL_PACK_ROW_LENGTH, 1000},
                                                              {GL_UNPACK_SKIP_ROWS, 1000},
                                                              {GL_PACK_ALIGNMENT, 4},
                                                              {GL_PIXEL_PACK_BUFFER_BINDING, 0},
                                                              {GL_PIXEL_UNPACK_BUFFER_BINDING, 0}}) {
    GLint value = -1;
    glGetIntegerv(name, &value);
    EXPECT_EQ(value, expected) << name;
  }
}

TEST_P(GlSharing, MistakesAreNamed) {
  EXPECT_THAT(refusal_of([&] { GlPixelBuffer(*device_, PixelFormat::nv12(), {2, 2}); }),
              HasSubstr("one plane"));
  EXPECT_THAT(refusal_of([&] { GlPixelBuffer(Device("cpu"), {Layout::Rgba}, {2, 2}); }),
              HasSubstr("cannot share"));
  {
    GlPixelBuffer buffer(*device_, {Layout::Rgba}, {kWidth, kHeight});
    EXPECT_THAT(refusal_of([&] { buffer.pack(make_texture(GL_RGBA8, 9)); }),
                HasSubstr("is 9x5, and its pixel buffer 7x5"));
  }
  eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
  EXPECT_THAT(refusal_of([&] { GlPixelBuffer(*device_, {Layout::Rgba}, {2, 2}); }),
              HasSubstr("current context"));
}

INSTANTIATE_TEST_SUITE_P(, GlSharing, testing::Values("cuda", "vulkan"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace impasto
