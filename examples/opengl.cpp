// Usage: opengl MODEL.onnx OUTPUT.png
//
// Runs a network as the post-processing pass of a headless OpenGL renderer.
//
// Each frame is rendered to a texture, goes through the network on the same GPU, and is drawn beside the
// original. Only the last one is read back, to be saved.
#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glcorearb.h>
#include <impasto/frames.h>
#include <impasto/media.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <stdexcept>

namespace {

constexpr impasto::Size kSceneSize{640, 360};
constexpr int kFrames = 200;

constexpr const char* kFullScreenTriangle = R"(#version 450
  out vec2 uv;
  void main() {
    uv = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2;
    gl_Position = vec4(uv * 2 - 1, 0, 1);
  })";

constexpr const char* kBallOverCheckerboard = R"(#version 450
  layout(location = 0) uniform float time;
  in vec2 uv;
  out vec4 colour;
  void main() {
    vec3 ray = normalize(vec3((uv - 0.5) * vec2(16.0 / 9, 1), 1.2));
    vec3 eye = vec3(0, 1, -4), to_ball = vec3(sin(time), 1, 0) - eye, sun = normalize(vec3(1, 2, -1));
    float along = dot(to_ball, ray), inside = 1 - dot(to_ball, to_ball) + along * along;
    vec3 shade = mix(vec3(0.9, 0.9, 1), vec3(0.3, 0.5, 0.9), 2 * ray.y);
    if (inside > 0) {
      shade = vec3(0.9, 0.3, 0.1) * (0.3 + 0.7 * max(dot(ray * (along - sqrt(inside)) - to_ball, sun), 0));
    } else if (ray.y < 0) {
      vec2 tile = floor(eye.xz - ray.xz / ray.y);
      shade = mix(shade, vec3(0.2 + 0.6 * mod(tile.x + tile.y, 2)), exp(0.08 / ray.y));
    }
    colour = vec4(shade, 1);
  })";

constexpr const char* kBeforeAndAfter = R"(#version 450
  layout(binding = 0) uniform sampler2D before;
  layout(binding = 1) uniform sampler2D after;
  in vec2 uv;
  out vec4 colour;
  void main() {
    vec2 flipped = vec2(uv.x, 1 - uv.y);  // A file has its top row first.
    colour = uv.x < 0.5 ? texture(before, flipped) : texture(after, flipped);
  })";

/// Creates a headless EGL context on CUDA's device 0, and makes it current.
void make_context() {
  const auto list_devices =
      reinterpret_cast<PFNEGLQUERYDEVICESEXTPROC>(eglGetProcAddress("eglQueryDevicesEXT"));
  const auto query_attribute =
      reinterpret_cast<PFNEGLQUERYDEVICEATTRIBEXTPROC>(eglGetProcAddress("eglQueryDeviceAttribEXT"));
  std::array<EGLDeviceEXT, 16> devices{};
  EGLint count = 0;
  if (list_devices != nullptr) list_devices(devices.size(), devices.data(), &count);
  for (EGLDeviceEXT device : std::span(devices).first(count)) {
    if (EGLAttrib index = -1; query_attribute(device, EGL_CUDA_DEVICE_NV, &index) == EGL_FALSE || index != 0)
      continue;
    EGLDisplay display = eglGetPlatformDisplay(EGL_PLATFORM_DEVICE_EXT, device, nullptr);
    if (eglInitialize(display, nullptr, nullptr) == EGL_FALSE || eglBindAPI(EGL_OPENGL_API) == EGL_FALSE)
      continue;
    EGLContext context = eglCreateContext(display, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, nullptr);
    if (context != EGL_NO_CONTEXT &&
        eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context) == EGL_TRUE)
      return;
  }
  throw std::runtime_error("EGL finds no NVIDIA GPU");
}

GLuint make_program(const char* fragment_source) {
  const GLuint program = glCreateProgram();
  for (const auto& [stage, source] :
       {std::pair(GL_VERTEX_SHADER, kFullScreenTriangle), {GL_FRAGMENT_SHADER, fragment_source}}) {
    const GLuint shader = glCreateShader(stage);
    glShaderSource(shader, 1, &source, nullptr);
    glCompileShader(shader);
    glAttachShader(program, shader);
  }
  glLinkProgram(program);
  return program;
}

/// A render target: an RGBA texture with its framebuffer.
struct RenderTarget {
  explicit RenderTarget(impasto::Size size)
      : width(static_cast<GLsizei>(size.width)), height(static_cast<GLsizei>(size.height)) {
    glCreateTextures(GL_TEXTURE_2D, 1, &texture);
    glTextureStorage2D(texture, 1, GL_RGBA8, width, height);
    glTextureParameteri(texture, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
    glCreateFramebuffers(1, &framebuffer);
    glNamedFramebufferTexture(framebuffer, GL_COLOR_ATTACHMENT0, texture, 0);
  }

  void draw(GLuint program) const {
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    glViewport(0, 0, width, height);
    glUseProgram(program);
    glDrawArrays(GL_TRIANGLES, 0, 3);
  }

  GLsizei width;
  GLsizei height;
  GLuint texture = 0;
  GLuint framebuffer = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: opengl MODEL.onnx OUTPUT.png");
  const impasto::Device device("cuda");
  impasto::FrameSession session(impasto::Model::load(argv[1]), device);
  make_context();

  // Describe the frame, query the result's format and size, and register both textures with CUDA once.
  impasto::Texture frame{.format = {.layout = impasto::Layout::Rgba, .opaque = true},
                         .size = kSceneSize,
                         .memory = impasto::Memory::OpenGl,
                         .bottom_up = true};
  impasto::Texture result = session.result_for(frame);
  result.format = frame.format;
  const RenderTarget scene(frame.size);
  const RenderTarget processed(result.size);
  const RenderTarget screen(result.size);
  const impasto::GlTexture shared_scene(device, scene.texture, GL_TEXTURE_2D);
  const impasto::GlTexture shared_result(device, processed.texture, GL_TEXTURE_2D);
  frame.planes[0].data = shared_scene.handle();
  result.planes[0].data = shared_result.handle();
  session.prepare(frame, result);

  const GLuint render = make_program(kBallOverCheckerboard);
  const GLuint compare = make_program(kBeforeAndAfter);
  glBindTextureUnit(0, scene.texture);
  glBindTextureUnit(1, processed.texture);
  const auto start = std::chrono::steady_clock::now();
  impasto::Fence last;
  for (int index = 0; index < kFrames; ++index) {
    glProgramUniform1f(render, 0, static_cast<float>(index) / 64);
    scene.draw(render);
    // The network is ordered after earlier OpenGL commands and before later ones, with no explicit
    // synchronisation.
    last = session.enqueue(frame, result);
    screen.draw(compare);
  }
  last.wait();

  impasto::Tensor pixels(impasto::DataType::UInt8, {screen.height, screen.width, 4});
  glReadPixels(0, 0, screen.width, screen.height, GL_RGBA, GL_UNSIGNED_BYTE, pixels.bytes().data());
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  if (glGetError() != GL_NO_ERROR) throw std::runtime_error("OpenGL failed");
  impasto::write_picture(argv[2], {pixels});
  std::printf("%.2f ms a frame on %s\n", elapsed.count() / kFrames, device.description().c_str());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
