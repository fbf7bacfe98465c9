#pragma once

#include "commands.h"

namespace impasto::cli {

using AnyScene = std::variant<Dendrite, Crowd, Voxels, Points, Trails>;

/// Creates the scene, and reads the files that the flags name. Appends messages for the user to `notes`.
AnyScene make_scene(const SceneFlags& flags, const Queue& queue, std::vector<std::string>& notes);

/// A picture in device memory, which passes from one stage to the next on a single queue.
struct DevicePicture {
  DevicePicture(const Device& device, const PixelFormat& format, Size size)
      : memory(device, format.type, format.planes(size)[0]),
        texture{format, size, {Plane{memory.data()}}, Memory::Device} {}

  DeviceTensor memory;
  Texture texture;
};

}  // namespace impasto::cli
