// The pictures that scenes stand on.
#pragma once

#include "impasto/textures.h"
#include "scenes/loops/maps.h"

namespace impasto::scenes {

/// Gives float32 [1, row, column, channel].
inline Converter grey_converter(const Queue& queue) {
  return Converter(queue, {.channels_last = true, .channels = "y"});
}

template <class Pixel>
Map<Pixel> map_of(const DeviceTensor& picture) {
  return {static_cast<const Pixel*>(picture.data()), {picture.shape()[2], picture.shape()[1]}};
}

/// A grey frame of `shade(place)`, for places from 0 to 1.
template <class Shade>
Tensor paint_square(int side, const Shade& shade) {
  Tensor frame(DataType::Float32, {side, side, 1});
  for (int i = 0; float& level : frame.values<float>()) {
    level = shade((Vec2(i % side, i / side) + 0.5F) / real(side));
    ++i;
  }
  return frame;
}

}  // namespace impasto::scenes
