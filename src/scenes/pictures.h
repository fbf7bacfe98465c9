// Helpers for the height, obstacle and colour maps of scenes.
#pragma once

#include "impasto/textures.h"
#include "scenes/loops/maps.h"

namespace impasto::scenes {

/// Returns a converter from textures to float32 luma, in NHWC order with a batch of 1.
inline Converter grey_converter(const Queue& queue) {
  return Converter(queue, {.channels_last = true, .channels = "y"});
}

template <class Pixel>
FloorMap<Pixel> map_of(const DeviceTensor& picture) {
  return {static_cast<const Pixel*>(picture.data()), {picture.shape()[2], picture.shape()[1]}};
}

/// Returns a square grey frame of `shade(uv)`, for texture coordinates from 0 to 1.
template <class Shade>
Tensor paint_square(int side, const Shade& shade) {
  Tensor frame(DataType::Float32, {side, side, 1});
  for (int i = 0; float& level : frame.values<float>()) {
    level = shade((Vec2(i % side, i / side) + 0.5F) / to_float(side));
    ++i;
  }
  return frame;
}

}  // namespace impasto::scenes
