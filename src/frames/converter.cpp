// Implements `Converter`. Each direction is a small graph of ONNX operators, which is rebuilt when the
// formats change.
#include <algorithm>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/image/colour.h"
#include "frames/image/pixels.h"
#include "runtime/executor.h"

namespace impasto {
namespace {

constexpr std::string_view kRgba = "rgba";
/// The format of each image, which is one slice of a texture.
using SliceFormats = std::vector<TextureFormat>;

void check(const ConversionOptions& options) {
  const std::string& names = options.channels;
  const auto is_single = [&](char name) { return std::ranges::count(names, name) == 1; };
  if (names.find_first_not_of("rgbay") != std::string::npos || !std::ranges::all_of(names, is_single))
    fail("the channels are some of r, g, b, a and y, each once, and not {:?}", names);
  if (!is_float(options.type)) fail("pictures convert to floats, not to {}", name_of(options.type));
  if (options.size) PixelFormat().planes(*options.size);
}

SliceFormats append_slices(std::span<const Texture> textures, const Device& device, Arguments& planes) {
  if (textures.empty()) fail("there is no texture to convert");
  SliceFormats formats;
  for (const Texture& texture : textures) {
    if (texture.slices < 1) fail("a texture cannot have {} slices", texture.slices);
    for (int slice = 0; slice < texture.slices; ++slice) {
      formats.push_back(format_of(texture));
      append_planes(texture, slice, device, planes);
    }
  }
  return formats;
}

std::string own_channels(const PixelFormat& format) {
  return std::string(format.layout == Layout::Rg ? "rg"
                     : colours_of(format) == 1   ? "r"
                                                 : "rgb") +
         (has_alpha(format) ? "a" : "");
}

ImageValue joined(ImageBuilder& builder, const std::vector<ImageValue>& parts) {
  return {builder.concat({parts.begin(), parts.end()}, 1), std::ssize(parts), parts[0].size};
}

/// Returns the channels of an image that `names` lists, with scale and bias applied.
ImageValue tensor_channels(ImageBuilder& builder, const ColourAlpha& picture, const std::string& names,
                           const ConversionOptions& options) {
  const Size size = picture.colour.size;
  const auto& [r, g, b, a] = options.scale;
  ImageValue colour =
      builder.affine(builder.expand(picture.colour, 3, size),
                     {{r / kWhite, g / kWhite, b / kWhite}, {options.bias.begin(), options.bias.end() - 1}});
  if (names == "rgb") return colour;
  std::vector<ImageValue> parts;
  for (const char name : names) {
    if (name == 'a') {
      parts.push_back(
          builder.affine(picture.alpha.value_or(builder.filled(kWhite, size)), a / kWhite, options.bias[3]));
    } else if (name == 'y') {
      parts.push_back(builder.mix(colour, std::array{1 / 3.0, 1 / 3.0, 1 / 3.0}));
    } else {
      parts.push_back(builder.channels(colour, static_cast<std::int64_t>(kRgba.find(name)), 1));
    }
  }
  return joined(builder, parts);
}

Graph to_tensor_graph(const SliceFormats& formats, const ConversionOptions& options) {
  ImageBuilder builder;
  const Size size = options.size.value_or(formats[0].upright_size());
  std::vector<GraphValue> images;
  for (const TextureFormat& format : formats) {
    const PixelFormat& pixels = format.pixels;
    ColourAlpha picture = read_pixels(builder, format);
    picture.colour =
        convert_transfer(builder, picture.colour, pixels.linear, options.linear.value_or(pixels.linear));
    picture.colour = builder.resize(picture.colour, size, Interpolation::Linear);
    if (picture.alpha) picture.alpha = builder.resize(*picture.alpha, size, Interpolation::Linear);
    const std::string own = own_channels(options.stack_channels ? pixels : formats[0].pixels);
    const ImageValue image =
        tensor_channels(builder, picture, options.channels.empty() ? own : options.channels, options);
    images.push_back(builder.to_port(image, {.type = options.type, .channels_last = options.channels_last}));
  }
  builder.output(builder.concat(images, !options.stack_channels ? 0 : options.channels_last ? 3 : 1));
  return std::move(builder).graph();
}

/// Converts a tensor's channels, which `names` lists, to RGBA. A single channel also fills alpha, unless the
/// options name it.
ColourAlpha picture_of(ImageBuilder& builder, const ImageValue& image, const std::string& names,
                       const ConversionOptions& options) {
  std::vector<ImageValue> rgba;
  for (const char name : kRgba) {
    std::size_t index = names.find(name);
    if (index == std::string::npos && (name != 'a' || options.channels.empty())) index = names.find('y');
    const std::size_t c = rgba.size();
    rgba.push_back(index == std::string::npos
                       ? builder.filled(name == 'a' ? kWhite : 0, image.size)
                       : builder.affine(builder.channels(image, static_cast<std::int64_t>(index), 1),
                                        kWhite * options.scale[c], kWhite * options.bias[c]));
  }
  return {joined(builder, {rgba.begin(), rgba.end() - 1}), rgba.back()};
}

Graph to_textures_graph(const TensorInfo& tensor, const SliceFormats& formats,
                        const ConversionOptions& options) {
  const Shape& shape = tensor.shape;
  if (shape.size() != 4 || !is_float(tensor.type))
    fail("pictures are floats with 4 axes, not {} {}", name_of(tensor.type), to_string(shape));
  ImageBuilder builder;
  const GraphValue batch = builder.input(tensor);
  ImagePort port{.type = tensor.type, .channels_last = options.channels_last};
  port.channels = shape[port.channel_axis()];
  port.size = port.size_in(shape);

  const std::int64_t stacked = options.stack_channels ? std::ssize(formats) : 1;
  const std::int64_t each = (port.channels - options.first_channel) / stacked;
  const std::string names = !options.channels.empty() ? options.channels
                            : each <= 1               ? "y"
                                                      : std::string(kRgba.substr(0, each));
  const std::int64_t images = std::ssize(formats) / stacked;
  if (options.first_image < 0 || options.first_channel < 0 || options.first_image > shape[0] - images ||
      each < std::ssize(names)) {
    fail("a tensor of shape {} does not hold {} pictures of {} channels from image {} and channel {} on",
         to_string(shape), formats.size(), names.size(), options.first_image, options.first_channel);
  }
  for (std::int64_t index = 0; index < std::ssize(formats); ++index) {
    const TextureFormat& format = formats[index];
    const PixelFormat& pixels = format.pixels;
    const GraphValue image = builder.slice(batch, 0, options.first_image + index / stacked, 1);
    const std::int64_t first = options.first_channel + index % stacked * std::ssize(names);
    ColourAlpha picture = picture_of(
        builder, builder.channels(builder.from_port(image, port), first, std::ssize(names)), names, options);
    if (options.lut) picture.colour = apply_lut(builder, picture.colour, *options.lut);
    // A single-channel texture receives red, as on a GPU.
    if (colours_of(pixels) == 1) picture.colour = builder.channels(picture.colour, 0, 1);
    picture.colour = builder.resize(picture.colour, format.upright_size(), Interpolation::Linear);
    picture.alpha = builder.resize(*picture.alpha, format.upright_size(), Interpolation::Linear);
    picture.colour =
        convert_transfer(builder, picture.colour, options.linear.value_or(pixels.linear), pixels.linear);
    write_pixels(builder, picture, format);
  }
  return std::move(builder).graph();
}

}  // namespace

struct Converter::State {
  /// The executor for one direction of conversion, and the formats that it is compiled for.
  struct Direction {
    template <class MakeGraph>
    Executor& prepare(const Queue& queue, SliceFormats new_formats, TensorInfo new_tensor,
                      const MakeGraph& make_graph) {
      if (executor && formats == new_formats && tensor.shape == new_tensor.shape &&
          tensor.type == new_tensor.type)
        return *executor;
      const Model model = Internals::make_model(make_graph());
      if (!executor) executor.emplace(model, queue, SessionOptions{.precision = Precision::Fp32});
      executor->set_model(model);
      formats = std::move(new_formats);
      tensor = std::move(new_tensor);
      return *executor;
    }

    SliceFormats formats;
    TensorInfo tensor;
    std::optional<Executor> executor;
  };

  Queue queue;
  ConversionOptions options;
  Direction reading;
  Direction writing;
};

Converter::Converter(Queue queue, ConversionOptions options)
    : state_(new State{std::move(queue), std::move(options)}) {
  check(state_->options);
}

Converter::Converter(Converter&& other) noexcept = default;
Converter& Converter::operator=(Converter&& other) noexcept = default;
Converter::~Converter() = default;

DeviceTensor Converter::to_tensor(std::span<const Texture> textures) {
  const Device& device = state_->queue.device();
  Arguments planes;
  const SliceFormats formats = append_slices(textures, device, planes);
  Executor& executor = state_->reading.prepare(state_->queue, formats, {},
                                               [&] { return to_tensor_graph(formats, state_->options); });
  const TensorInfo& info = executor.prepare(planes).outputs[0];
  DeviceTensor tensor(device, info.type, info.shape);
  executor.start(planes, {tensor});
  return tensor;
}

Fence Converter::to_textures(const DeviceTensor& tensor, std::span<const Texture> textures) {
  Arguments planes;
  const SliceFormats formats = append_slices(textures, state_->queue.device(), planes);
  const TensorInfo info{"tensor", tensor.type(), tensor.shape()};
  const auto make_graph = [&] { return to_textures_graph(info, formats, state_->options); };
  return state_->writing.prepare(state_->queue, formats, info, make_graph).start({tensor}, planes);
}

}  // namespace impasto
