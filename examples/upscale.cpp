// Usage: upscale MODEL.onnx INPUT OUTPUT
//
// Runs a model on a picture with the C++ API.
#include <impasto/bundled.h>
#include <impasto/frames.h>
#include <impasto/media.h>

#include <cstdio>
#include <exception>

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::fputs("usage: upscale MODEL.onnx INPUT OUTPUT\n", stderr);
    return 1;
  }
  // Reuse one session for all frames, since it compiles a plan only once for each size.
  impasto::FrameSession session(impasto::load_model(argv[1]), impasto::Device("auto"));

  impasto::Picture picture = impasto::read_picture(argv[2]);
  picture.pixels = session.run(picture.pixels);
  impasto::write_picture(argv[3], picture);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
