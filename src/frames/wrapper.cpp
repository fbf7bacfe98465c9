// Between the frame and the model, colours are "levels": floats in 0..255, whatever the frame's depth.
#include "frames/wrapper.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/alpha.h"
#include "frames/graph_writer.h"

namespace impasto {
namespace {

constexpr double kWhite = 255;
constexpr double kWideStep = 257;  // 65535 / 255
constexpr std::array kLumaWeights = {0.299, 0.587, 0.114};

ValueRange natural_range(DataType type) {
  return {0, is_real(type) || type == DataType::Bool ? 1
             : type == DataType::UInt16              ? kWhite * kWideStep
                                                     : kWhite};
}

Affine levels_to(ValueRange range, std::int64_t channels) {
  if (range.low == range.high) fail("the range {}..{} is empty", range.low, range.high);
  return {std::vector(channels, (range.high - range.low) / kWhite), std::vector(channels, range.low)};
}

double for_channel(const std::vector<double>& values, std::int64_t channel, double otherwise) {
  return values.empty() ? otherwise : values[values.size() == 1 ? 0 : channel];
}

/// From levels to what the model is fed.
Affine encoding(const Port& input, const FrameOptions& options, std::int64_t colours) {
  for (const std::size_t count : {options.mean.size(), options.deviation.size()}) {
    if (count <= 1 || std::cmp_equal(count, colours)) continue;
    fail("a mean or deviation of {} values does not suit a model of {} colour channels", count, colours);
  }
  Affine map = levels_to(input_range(input, options), colours);
  for (std::int64_t c = 0; c < colours; ++c) {
    const double deviation = for_channel(options.deviation, c, 1);
    if (deviation == 0) fail("a deviation cannot be 0");
    map.gain[c] /= deviation;
    map.offset[c] = (map.offset[c] - for_channel(options.mean, c, 0)) / deviation;
  }
  return map;
}

/// Whether the result is a picture in the terms in which the model was fed one.
bool comes_out_as_fed(const Anatomy& anatomy, const FrameOptions& options) {
  return anatomy.gives_picture() && !options.out_range &&
         is_real(anatomy.input.type) == is_real(anatomy.output.type);
}

/// From levels to the colours, the luma or the mask that the model gives.
Affine result_encoding(const Anatomy& anatomy, const FrameOptions& options) {
  const std::int64_t colours = anatomy.meaning == Meaning::Colour ? 3 : 1;
  if (comes_out_as_fed(anatomy, options)) return encoding(anatomy.input, options, colours);
  return levels_to(options.out_range.value_or(natural_range(anatomy.output.type)), colours);
}

/// The colours of the PASCAL VOC classes: a number's bits are dealt out to the channels, the highest first.
std::vector<double> class_palette(std::int64_t classes) {
  std::vector<double> palette(3 * classes);
  for (std::int64_t index = 0; index < classes; ++index) {
    for (int bit = 0; bit < 24; ++bit) palette[3 * index + bit % 3] += (index >> bit & 1) * (128 >> bit / 3);
  }
  return palette;
}

/// A frame as levels.
struct Layers {
  Planes colour;
  std::optional<Planes> alpha;
};

class Wrapper {
 public:
  Wrapper(const Anatomy& anatomy, const FrameOptions& options, const FrameFormat& format, const Fit& fit)
      : anatomy_(anatomy), options_(options), format_(format), fit_(fit) {}

  Wrapped wrap(const Graph& model) && {
    graph_.constants = model.constants;
    graph_.opset = model.opset;
    const Layers frame = read_frame(std::string(kFrameInput), format_);
    Layers shown = frame;
    const bool hides_colours = frame.alpha && anatomy_.gives_picture() && !anatomy_.gives_alpha();
    if (hides_colours) shown.colour = spread_visible_colours(writer_, frame.colour, *frame.alpha);
    feed(anatomy_.input, fitted(encode(shown, anatomy_.input)));
    for (const ExtraInput& extra : anatomy_.extras) feed_extra(extra);

    graph_.nodes.insert(graph_.nodes.end(), model.nodes.begin(), model.nodes.end());

    const Planes raw = writer_.from_port(output_port());
    Planes result = writer_.resize(decode(cropped(raw)), result_size(), Interpolation::Cubic);
    if (anatomy_.meaning == Meaning::Luma) result = with_chroma(result, shown.colour);
    if (hides_colours) result = with_alpha(result, frame, shown.colour);
    if (anatomy_.gives_alpha() && !frame.alpha) result = writer_.channels(result, 0, 3);
    write_frame(graded(result));
    graph_.outputs.push_back({writer_.node("ReduceMean", {raw.name}), DataType::Float32, {1, 1, 1, 1}});
    return {std::move(graph_), std::move(extra_frames_)};
  }

 private:
  static Port frame_port(std::string name, DataType type, std::int64_t channels, Size size) {
    return {std::move(name), type, /*has_batch=*/false, /*channels_last=*/true, channels, size};
  }

  Layers read_frame(const std::string& name, const FrameFormat& format) {
    const Port port = frame_port(name, format.type, format.channels, format.size);
    graph_.inputs.push_back({name, format.type, port.shape(format.size)});
    const Planes levels = writer_.affine(writer_.from_port(port),
                                         levels_to(natural_range(format.type), format.channels).inverse());
    Layers layers{writer_.channels(levels, 0, format.colours())};
    if (format.has_alpha()) layers.alpha = writer_.channels(levels, format.colours(), 1);
    return layers;
  }

  void write_frame(const Planes& levels) {
    const Port port = frame_port("", format_.type, levels.channels, levels.size);
    const Planes codes = writer_.affine(levels, levels_to(natural_range(port.type), port.channels));
    graph_.outputs.push_back({writer_.to_port(codes, port), port.type, port.shape(port.size)});
  }

  Planes luma(const Planes& colour) {
    if (colour.channels == 1) return colour;
    return {writer_.node("Conv", {colour.name, writer_.floats({1, 3, 1, 1}, kLumaWeights)}), 1, colour.size};
  }

  Planes in_model_order(const Planes& colour) {
    return options_.bgr ? writer_.reverse_channels(colour) : colour;
  }

  Planes encode(const Layers& layers, const Port& port) {
    const Size size = layers.colour.size;
    Planes colour =
        port.channels == 1 ? luma(layers.colour) : writer_.expand(in_model_order(layers.colour), 3, size);
    colour = writer_.affine(colour, encoding(port, options_, colour.channels));
    if (port.channels != 4) return colour;

    // Only a model that gives alpha takes it. Others that have a fourth channel mostly use it as a bias.
    const bool takes_alpha = anatomy_.gives_alpha();
    const ValueRange range = input_range(port, options_);
    if (takes_alpha && layers.alpha)
      return writer_.join_channels(colour, writer_.affine(*layers.alpha, levels_to(range, 1)));
    return writer_.join_channels(colour,
                                 writer_.expand({writer_.number(takes_alpha ? range.high : 1)}, 1, size));
  }

  Planes fitted(const Planes& planes) {
    if (fit_.resized) return writer_.resize(planes, fit_.size, Interpolation::Linear);
    // ONNX reflects no farther than the picture is wide.
    const bool reflects = fit_.size.width - fit_.before < 2 * planes.size.width &&
                          fit_.size.height - fit_.before < 2 * planes.size.height;
    return writer_.pad(planes, fit_.before, fit_.size,
                       options_.wrap ? "wrap"
                       : reflects    ? "reflect"
                                     : "edge");
  }

  void feed(const Port& port, const Planes& planes) {
    writer_.alias(writer_.to_port(planes, port), port.name);
  }

  void feed_extra(const ExtraInput& extra) {
    if (!extra.port) {
      graph_.constants[extra.name] = extra.value;
      return;
    }
    const Port& port = *extra.port;
    const std::string name = fmt::format("{}/{}", kFrameInput, extra.name);
    extra_frames_[name] = extra.value;
    const Layers layers = read_frame(name, format_of(extra.value));
    const bool is_mask = port.channels == 1 && anatomy_.input.channels != 1;
    Planes planes = is_mask ? writer_.affine(luma(layers.colour), levels_to(natural_range(port.type), 1))
                            : encode(layers, port);
    planes = writer_.resize(planes, extra.size_beside(format_.size), Interpolation::Linear);
    feed(port, extra.follows_frame ? fitted(planes) : planes);
  }

  Port output_port() const {
    Port port = anatomy_.output;
    const std::int64_t eaten = 2 * anatomy_.sizing.margin;
    port.size = anatomy_.sizing.scaled({fit_.size.width - eaten, fit_.size.height - eaten});
    return port;
  }

  Planes cropped(const Planes& planes) {
    if (fit_.resized) return planes;
    const Sizing& sizing = anatomy_.sizing;
    const std::int64_t border = fit_.before - sizing.margin;
    return writer_.crop(planes, border > 0 ? sizing.scaled({border, border}) : Size{},
                        sizing.scaled(format_.size));
  }

  Size result_size() const {
    if (!options_.scale) return anatomy_.sizing.scaled(format_.size);
    const double scale = *options_.scale;
    constexpr double kLongestSide = 1 << 20;
    if (!(scale > 0 &&
          scale * static_cast<double>(std::max(format_.size.width, format_.size.height)) <= kLongestSide)) {
      fail("cannot scale by {}: a result's sides are from 1 to {} pixels", scale, kLongestSide);
    }
    return Sizing{.scale_x = scale, .scale_y = scale}.scaled(format_.size);
  }

  /// From the model's result to levels.
  Planes decode(const Planes& planes) {
    switch (anatomy_.meaning) {
      case Meaning::Colour:
      case Meaning::Luma: return decode_picture(planes);
      case Meaning::Mask: return to_levels(planes);
      case Meaning::Probabilities: return to_levels(writer_.channels(planes, 1, 1));
      case Meaning::TwoScores: {
        const std::string background = writer_.channels(planes, 0, 1).name;
        return to_levels(
            writer_.apply("Sigmoid", writer_.apply("Sub", writer_.channels(planes, 1, 1), {background})));
      }
      case Meaning::ClassScores: return paint_classes(best_class(planes));
      case Meaning::ClassIndex: break;
    }
    return paint_classes(planes);
  }

  Planes decode_picture(const Planes& planes) {
    const Planes colours = writer_.channels(planes, 0, std::min<std::int64_t>(planes.channels, 3));
    Planes colour = in_model_order(to_levels(colours));
    if (planes.channels != 4) return colour;
    const ValueRange range = comes_out_as_fed(anatomy_, options_)
                                 ? input_range(anatomy_.input, options_)
                                 : options_.out_range.value_or(natural_range(anatomy_.output.type));
    return writer_.join_channels(
        colour, writer_.affine(writer_.channels(planes, 3, 1), levels_to(range, 1).inverse()));
  }

  Planes to_levels(const Planes& planes) {
    return writer_.affine(planes, result_encoding(anatomy_, options_).inverse());
  }

  /// The number of the channel with the highest score.
  Planes best_class(const Planes& scores) {
    const auto highest = [&](const std::string& value) {
      return writer_.node("ReduceMax", {value, writer_.integers({1})});
    };
    std::vector<double> numbers(scores.channels);
    std::iota(numbers.begin(), numbers.end(), 0);
    const std::string is_best = writer_.node("Equal", {scores.name, highest(scores.name)});
    return {highest(writer_.node(
                "Where", {is_best, writer_.floats({1, scores.channels, 1, 1}, numbers), writer_.number(0)})),
            1, scores.size};
  }

  Planes paint_classes(const Planes& numbers) {
    const std::int64_t classes = std::max<std::int64_t>(anatomy_.output.channels, 256);
    const std::string indices = writer_.node(
        "Squeeze",
        {writer_.cast(numbers.name, DataType::Float32, DataType::Int32), writer_.integers({0, 1})});
    const std::string colours =
        writer_.node("Gather", {writer_.floats({classes, 3}, class_palette(classes)), indices});
    return writer_.from_port(frame_port(colours, DataType::Float32, 3, numbers.size));
  }

  /// Chroma is what is left of a colour without its luma, and needs no more than interpolation.
  Planes with_chroma(const Planes& new_luma, const Planes& colour) {
    if (colour.channels == 1) return new_luma;
    const Planes chroma = writer_.apply("Sub", colour, {luma(colour).name});
    return writer_.apply("Add", writer_.resize(chroma, new_luma.size, Interpolation::Cubic), {new_luma.name});
  }

  /// Linear interpolation does not ring, so flat areas of alpha stay exact.
  Planes with_alpha(const Planes& result, const Layers& frame, const Planes& shown) {
    const Planes alpha = writer_.resize(*frame.alpha, result.size, Interpolation::Linear);
    const Planes change = writer_.apply("Sub", shown, {frame.colour.name});
    return writer_.join_channels(restore_hidden_colours(writer_, result, change, alpha), alpha);
  }

  /// Of the colours as they would be shown, so without what overshoots black or white.
  Planes graded(const Planes& levels) {
    const auto [saturation, hue, contrast] = std::array{options_.saturation, options_.hue, options_.contrast};
    if (!std::isfinite(saturation + hue + contrast) || saturation < 0 || contrast < 0)
      fail("saturation and contrast are numbers from 0 up, and the hue is any number");
    if (saturation == 1 && hue == 0 && contrast == 1) return levels;

    Planes colour = writer_.channels(levels, 0, levels.channels < 3 ? 1 : 3);
    colour = writer_.apply("Clip", colour, {writer_.number(0), writer_.number(kWhite)});
    const auto adjust = [&](const char* op, double amount) {
      colour.name = writer_.node(op, {colour.name, writer_.number(amount)}, {{"axis", std::int64_t{1}}});
    };
    if (colour.channels == 3 && saturation != 1) adjust("impasto.Saturation", saturation);
    if (colour.channels == 3 && hue != 0) adjust("impasto.Hue", hue - std::floor(hue));
    if (contrast != 1) adjust("impasto.Contrast", contrast);
    if (colour.channels == levels.channels) return colour;
    return writer_.join_channels(colour, writer_.channels(levels, colour.channels, 1));
  }

  const Anatomy& anatomy_;
  const FrameOptions& options_;
  const FrameFormat& format_;
  const Fit& fit_;
  Graph graph_;
  GraphWriter writer_{graph_};
  NamedTensors extra_frames_;
};

}  // namespace

ValueRange input_range(const Port& input, const FrameOptions& options) {
  return options.range.value_or(natural_range(input.type));
}

ValueRange result_range(const Anatomy& anatomy, const FrameOptions& options) {
  const auto mean = [](const std::vector<double>& values) {
    return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  };
  const Affine map = result_encoding(anatomy, options);
  return {mean(map.offset), mean(map.offset) + kWhite * mean(map.gain)};
}

Wrapped wrap_model(const Graph& model, const Anatomy& anatomy, const FrameOptions& options,
                   const FrameFormat& format, const Fit& fit) {
  return Wrapper(anatomy, options, format, fit).wrap(model);
}

}  // namespace impasto
