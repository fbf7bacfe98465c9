#pragma once

#include "commands.h"

namespace impasto::cli {

/// Reads the files that the flags name. Adds what the user should know to `remarks`.
Scene make_scene(const SceneFlags& flags, const Queue& queue, std::vector<std::string>& remarks);

/// Memory on the device for a picture that work on one queue hands on.
struct DevicePicture {
  DevicePicture(const Device& device, const PixelFormat& format, Size size)
      : memory(device, format.type, format.planes(size)[0]),
        texture{format, size, {Plane{memory.data()}}, Memory::Device} {}

  DeviceTensor memory;
  Texture texture;
};

}  // namespace impasto::cli
