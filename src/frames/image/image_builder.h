// Graph nodes for images: layouts, channels, padding and resizing.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frames/signature/port.h"
#include "graph/graph_builder.h"

namespace impasto {

/// A float32 value of the shape [1, channels, height, width].
struct ImageValue : GraphValue {
  std::int64_t channels = 0;
  Size size;
};

/// The affine map `value * gain + offset`, with one gain and offset per channel, or one for all channels.
struct Affine {
  std::vector<double> gain;
  std::vector<double> offset;

  Affine inverse() const;
};

/// The value of white and of full opacity. In a frame's graph, colours and alpha are floats in 0..255,
/// whatever the bit depth of the pixels.
constexpr double kWhite = 255;

struct ColourAlpha {
  ImageValue colour;  ///< The grey or RGB channels, in 0..255.
  std::optional<ImageValue> alpha;
};

enum class Interpolation : std::uint8_t {
  Linear,   ///< Bilinear, with antialiasing.
  Cubic,    ///< Bicubic (Catmull-Rom), with antialiasing.
  Sampled,  ///< Bilinear without antialiasing, as a GPU samples a texture.
};

/// A `GraphBuilder` with image operations. An operation that would change nothing adds no node, so that the
/// common case stays small enough to fuse.
class ImageBuilder : public GraphBuilder {
 public:
  ImageBuilder() : GraphBuilder(/*opset=*/19, "impasto.frames/") {}

  /// Converts a value of the port's type, layout and size to an image. If the port has several frames, it
  /// takes the middle one.
  ImageValue from_port(GraphValue value, const ImagePort& port);
  /// Converts an image to the port's type and layout. Integers are rounded, and uint8 and uint16 are clamped.
  GraphValue to_port(const ImageValue& image, const ImagePort& port);
  /// Converts and stacks one image for each of the port's frames.
  GraphValue to_port(std::span<const ImageValue> frames, const ImagePort& port);

  /// Adds an operator whose result has the shape of `first`, to which its other inputs broadcast.
  ImageValue apply(const std::string& op, const ImageValue& first, std::vector<GraphValue> others = {},
                   NodeAttributes attributes = {});
  ImageValue affine(const ImageValue& image, const Affine& map);
  ImageValue affine(const ImageValue& image, double gain, double offset = 0) {
    return affine(image, {{gain}, {offset}});
  }
  ImageValue clamp(const ImageValue& image, double low, double high) {
    return apply("Clip", image, {number(low), number(high)});
  }
  /// Returns the weighted sum of the channels. An image of one channel is returned unchanged.
  ImageValue mix(const ImageValue& image, std::span<const double> weights);

  /// Returns an image of one channel that is filled with `value`.
  ImageValue filled(double value, Size size);
  ImageValue channels(const ImageValue& image, std::int64_t first, std::int64_t count);
  ImageValue reverse_channels(const ImageValue& image);
  ImageValue join_channels(const ImageValue& first, const ImageValue& second);
  /// Broadcasts a single channel or pixel.
  ImageValue expand(const ImageValue& image, std::int64_t channels, Size size);

  /// Pads an image to `size`, with `before` pixels on the left and at the top, and the rest on the other two
  /// sides. `mode` is that of ONNX's `Pad`.
  ImageValue pad(const ImageValue& image, std::int64_t before, Size size, const std::string& mode);
  ImageValue crop(const ImageValue& image, Size corner, Size size);
  ImageValue resize(const ImageValue& image, Size size, Interpolation interpolation);
  /// Rotates an image clockwise by `quarters` times 90 degrees.
  ImageValue rotate(const ImageValue& image, int quarters);
  ImageValue reverse_rows(const ImageValue& image) { return reverse(image, 2); }

 private:
  ImageValue reverse(const ImageValue& image, std::int64_t axis);
};

}  // namespace impasto
