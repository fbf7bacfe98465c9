#pragma once

#include <gmock/gmock.h>

#include "base/elements.h"
#include "impasto/frames.h"
#include "runtime/helpers.h"

namespace impasto {

/// A texture in host memory, with padding after each row.
class Canvas {
 public:
  static constexpr std::int64_t kGap = 3;  // The padding after each row, in samples.

  Canvas(const PixelFormat& format, Size size, int slices = 1)
      : texture{format, size}, shapes_(format.planes(size)) {
    texture.slices = slices;
    for (const Shape& shape : shapes_) {
      const std::int64_t pitch = shape[1] * shape[2] + kGap;
      Tensor& plane = planes_.emplace_back(format.type, Shape{slices * shape[0], pitch});
      texture.planes[planes_.size() - 1] = {plane.bytes().data(), pitch * size_of(format.type)};
    }
  }

  /// Sets one pixel. `y` counts the rows of all slices consecutively.
  void set(std::int64_t x, std::int64_t y, const std::vector<double>& samples, int plane = 0) {
    for (std::size_t c = 0; c < samples.size(); ++c)
      store_element(planes_[plane].bytes().data(), texture.format.type, index(x, y, plane) + c, samples[c]);
  }

  Canvas& fill(const std::vector<double>& samples, int plane = 0) {
    for (std::int64_t y = 0; y < planes_[plane].shape()[0]; ++y) {
      for (std::int64_t x = 0; x < shapes_[plane][1]; ++x) set(x, y, samples, plane);
    }
    return *this;
  }

  std::vector<double> at(std::int64_t x, std::int64_t y, int plane = 0) const {
    std::vector<double> samples(shapes_[plane][2]);
    for (std::size_t c = 0; c < samples.size(); ++c)
      samples[c] =
          load_element<double>(planes_[plane].bytes().data(), texture.format.type, index(x, y, plane) + c);
    return samples;
  }

  operator const Texture&() const { return texture; }
  std::span<const Texture> one() const { return {&texture, 1}; }

  Texture texture;

 private:
  std::int64_t index(std::int64_t x, std::int64_t y, int plane) const {
    return y * planes_[plane].shape()[1] + x * shapes_[plane][2];
  }

  std::vector<Shape> shapes_;
  std::vector<Tensor> planes_;
};

inline auto near(const std::vector<double>& values, double tolerance = 1e-3) {
  return testing::Pointwise(testing::DoubleNear(tolerance), values);
}

inline std::vector<double> doubles_of(const Tensor& tensor) {
  const std::vector<float> floats = floats_of(tensor);
  return {floats.begin(), floats.end()};
}

/// Returns the model `y = x * gain`, for RGB of any size.
inline Model times(float gain) {
  ModelBuilder builder;
  builder.output("y", builder.add("Mul", {builder.input("x", DataType::Float32, {1, 3, kAny, kAny}),
                                          builder.constant(scalar(gain))}));
  return builder.build();
}

}  // namespace impasto
