#include "frames/wrapper.h"

#include <algorithm>

#include "base/elements.h"
#include "base/fail.h"
#include "frames/alpha.h"
#include "frames/colour.h"
#include "frames/pixels.h"
#include "frames/ranges.h"
#include "frames/results.h"
#include "frames/yuv.h"

namespace impasto {
namespace {

/// A frame in the model's transfer.
struct Frame {
  Layers layers;
  Planes shown;  ///< The colours that the model sees: see alpha.h.
};

class Wrapper {
 public:
  Wrapper(const Anatomy& anatomy, const FrameOptions& options, const Formats& formats, const Fit& fit,
          Stage* stage)
      : anatomy_(anatomy), options_(options), formats_(formats), fit_(fit), stage_(stage) {
    if (stage_ != nullptr) extension_.seen_size = stage_->seen_size(anatomy_, extension_.seen_size);
  }

  Wrapped wrap(const Graph& model) && {
    graph_.constants = model.constants;
    graph_.opset = model.opset;
    if (stage_ != nullptr) stage_->begin(extension_);
    const Frame frame = feed_frames();
    for (const ExtraInput& extra : anatomy_.extras) feed_extra(extra);

    graph_.nodes.insert(graph_.nodes.end(), model.nodes.begin(), model.nodes.end());

    const Planes result = cropped(writer_.from_port(output_port()));
    const auto range = measure_result(result);
    write_result(result_picture(writer_, result, anatomy_, options_, range), frame);
    writer_.output(writer_.concat(measured_, 0), DataType::Float32);
    for (const auto& [name, tensor] : extension_.inputs) {
      graph_.inputs.push_back({name, tensor.type(), tensor.shape()});
      other_inputs_.emplace_back(tensor);
    }
    for (const Recurrence& state : anatomy_.states)
      add_state(state.input, state.first_shape(fit_.size, anatomy_.state_scale), state.output);
    for (const auto& [input, output] : extension_.states) add_state(input, input.shape, output);
    return {std::move(graph_), std::move(other_inputs_), std::move(first_states_), std::move(measures_),
            std::move(extension_.other_weights)};
  }

 private:
  void add_state(const TensorInfo& input, const Shape& first_shape, const std::string& output) {
    graph_.inputs.push_back(input);
    first_states_.emplace_back(Tensor(input.type, first_shape));
    writer_.output(output, input.type);
  }

  bool hides_colours() const { return passes_alpha() && (stage_ == nullptr || !stage_->replaces_frame()); }
  bool model_is_linear() const { return options_.linear.value_or(false); }
  bool passes_alpha() const {
    return has_alpha(formats_.frame.pixels) && has_alpha(formats_.result.pixels) &&
           anatomy_.gives_picture() && !anatomy_.gives_alpha();
  }

  std::string measure(Measure what, const char* reduction, const std::string& value) {
    measures_.push_back(what);
    return measured_.emplace_back(writer_.node(reduction, {value}));
  }

  /// One bad pixel would spread over the picture, and live on in a state. Infinity becomes white or black.
  Planes mended(const Planes& levels) {
    constexpr double kLargest = 1e30;
    const Planes is_sound = writer_.apply("Less", writer_.apply("Abs", levels), {writer_.number(kLargest)});
    const Planes damage = writer_.apply("Where", is_sound, {writer_.number(0), writer_.number(1)});
    measure(Measure::Damage, "ReduceMax", as_stored(writer_, damage, formats_.result).name);
    const std::string is_bright = writer_.node("Greater", {levels.name, writer_.number(0)});
    return writer_.apply(
        "Where", is_sound,
        {levels.name, writer_.node("Where", {is_bright, writer_.number(kWhite), writer_.number(0)})});
  }

  Frame read_frame(int index) {
    const PixelFormat& pixels = formats_.frame.pixels;
    Layers layers = read_pixels(writer_, fmt::format("frame{}", index), formats_.frame);
    if (is_real(pixels.type)) {
      layers.colour = mended(layers.colour);
      if (layers.alpha) layers.alpha = mended(*layers.alpha);
    }
    layers.colour = with_transfer(writer_, layers.colour, pixels.linear, model_is_linear());
    return {layers,
            hides_colours() ? spread_visible_colours(writer_, layers.colour, *layers.alpha) : layers.colour};
  }

  /// Gives the one that the result belongs to.
  Frame feed_frames() {
    std::vector<Frame> frames;
    std::vector<Planes> fed;
    for (int index = 0; index < anatomy_.frame_count(); ++index) {
      const Frame& frame = frames.emplace_back(read_frame(index));
      Layers seen{frame.shown, frame.layers.alpha};
      if (stage_ != nullptr) {
        seen.colour = stage_->before_model(extension_, seen.colour, index == anatomy_.frame_count() / 2);
        if (seen.alpha) seen.alpha = writer_.resize(*seen.alpha, seen.colour.size, Interpolation::Linear);
      }
      fed.push_back(fitted(encode(seen, anatomy_.input)));
    }
    const Port& port = anatomy_.input;
    writer_.alias(writer_.to_port(std::span(fed).first(port.frames), port), port.name);
    for (std::size_t i = 0; i < anatomy_.neighbours.size(); ++i)
      writer_.alias(writer_.to_port(fed[1 + i], port), anatomy_.neighbours[i]);
    return frames[frames.size() / 2];
  }

  void feed_extra(const ExtraInput& extra) {
    if (!extra.port) {
      graph_.constants[extra.name] = extra.value;
      return;
    }
    const Port& port = *extra.port;
    other_inputs_.emplace_back(extra.value);
    Layers layers = read_pixels(writer_, "extra/" + extra.name, format_of(Texture::of(extra.value)));
    Planes planes = writer_.affine(luma(layers.colour), levels_to(natural_range(port.type)));
    if (const bool is_mask = port.channels == 1 && anatomy_.input.channels != 1; !is_mask) {
      layers.colour = with_transfer(writer_, layers.colour, false, model_is_linear());
      planes = encode(layers, port);
    }
    planes = writer_.resize(planes, extra.size_beside(extension_.seen_size), Interpolation::Linear);
    writer_.alias(writer_.to_port(extra.follows_frame ? fitted(planes) : planes, port), port.name);
  }

  Planes luma(const Planes& colour) { return writer_.mix(colour, luma_weights(formats_.frame.pixels)); }

  Planes encode(const Layers& layers, const Port& port) {
    const Size size = layers.colour.size;
    const Planes ordered =
        options_.bgr.value_or(false) ? writer_.reverse_channels(layers.colour) : layers.colour;
    Planes colour = port.channels == 1 ? luma(layers.colour) : writer_.expand(ordered, 3, size);
    colour = writer_.affine(colour, encoding(port, options_, colour.channels));
    if (port.channels != 4) return colour;

    // Only a model that gives alpha takes it. Others that have a fourth channel mostly use it as a bias.
    const bool takes_alpha = anatomy_.gives_alpha();
    const ValueRange range = input_range(port, options_);
    if (takes_alpha && layers.alpha)
      return writer_.join_channels(colour, writer_.affine(*layers.alpha, levels_to(range)));
    return writer_.join_channels(colour, writer_.flat(takes_alpha ? range.high : 1, size));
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
                        sizing.scaled(extension_.seen_size));
  }

  /// Gives its lowest and highest value, if it may need stretching.
  std::optional<std::array<std::string, 2>> measure_result(const Planes& result) {
    // Turned as the picture is, so that a tile of the one needs what a tile of the other does.
    const std::string stored = as_stored(writer_, result, formats_.result).name;
    measure(Measure::Mean, "ReduceMean", stored);
    if (may_stretch(anatomy_, options_))
      return std::array{measure(Measure::Lowest, "ReduceMin", stored),
                        measure(Measure::Highest, "ReduceMax", stored)};
    if (anatomy_.gives_picture() && !options_.range && !options_.out_range) {
      constexpr std::int64_t kRowsApart =
          16;  // A hint at the range is not worth another pass over all of it.
      const std::vector<std::string> some_rows{stored, writer_.integers({0}),
                                               writer_.integers({kMaxElements}), writer_.integers({2}),
                                               writer_.integers({kRowsApart})};
      measure(Measure::Lowest, "ReduceMin", writer_.node("Slice", some_rows));
    }
    return std::nullopt;
  }

  void write_result(Layers picture, const Frame& frame) {
    const auto [colour, shade] =
        stage_ != nullptr ? stage_->after_model(extension_, picture.colour) : Shaded{picture.colour};
    picture.colour = colour;
    if (shade && shade->size == colour.size && needs_no_finish() && takes_shade(formats_.result.pixels))
      return write_shaded(writer_, colour, *shade, formats_.result);
    if (shade) {
      const auto resized = [&](const Planes& planes) {
        return writer_.resize(planes, formats_.result.upright_size(), Interpolation::Linear);
      };
      picture.colour = writer_.apply("Mul", resized(colour), {resized(*shade).name});
    }
    write_pixels(writer_, finished(picture, frame), formats_.result);
  }

  /// Whether `finished` would only resize.
  bool needs_no_finish() const {
    return anatomy_.meaning == Meaning::Colour && !anatomy_.gives_alpha() && !passes_alpha() &&
           !grades(options_) && model_is_linear() == formats_.result.pixels.linear;
  }

  /// At the result's size and in its transfer, with what the model did not see put back.
  Layers finished(Layers picture, const Frame& frame) {
    const Size size = formats_.result.upright_size();
    if (options_.mask_as_alpha)
      picture = {frame.layers.colour, cut_out(picture.colour, frame.layers.alpha, size)};
    picture.colour = writer_.resize(picture.colour, size, Interpolation::Cubic);
    if (anatomy_.meaning == Meaning::Luma) picture.colour = with_chroma(picture.colour, frame.shown);
    if (passes_alpha()) picture.alpha = frame.layers.alpha;
    // Linear interpolation does not ring, so flat areas of alpha stay exact.
    if (picture.alpha) picture.alpha = writer_.resize(*picture.alpha, size, Interpolation::Linear);
    if (hides_colours()) {
      const Planes change = writer_.apply("Sub", frame.shown, {frame.layers.colour.name});
      picture.colour = restore_hidden_colours(writer_, picture.colour, change, *picture.alpha);
    }
    // A mask is a number and not a colour, so no curve applies to it.
    const bool wants_linear = formats_.result.pixels.linear;
    const bool is_colour = options_.mask_as_alpha || !anatomy_.gives_mask();
    const bool is_linear = model_is_linear() && (anatomy_.gives_picture() || options_.mask_as_alpha);
    if (is_colour) picture.colour = with_transfer(writer_, picture.colour, is_linear, wants_linear);
    picture.colour = graded(writer_, picture.colour, options_);
    return picture;
  }

  Planes cut_out(const Planes& mask, const std::optional<Planes>& alpha, Size size) {
    Planes cover = writer_.clamp(writer_.resize(mask, size, Interpolation::Linear), 0, kWhite);
    if (!alpha) return cover;
    return writer_.apply(
        "Mul", cover, {writer_.affine(writer_.resize(*alpha, size, Interpolation::Linear), 1 / kWhite).name});
  }

  /// Chroma is what is left of a colour without its luma, and needs no more than interpolation.
  Planes with_chroma(const Planes& new_luma, const Planes& colour) {
    if (colour.channels == 1) return new_luma;
    const Planes chroma = writer_.apply("Sub", colour, {luma(colour).name});
    return writer_.apply("Add", writer_.resize(chroma, new_luma.size, Interpolation::Cubic), {new_luma.name});
  }

  const Anatomy& anatomy_;
  const FrameOptions& options_;
  const Formats& formats_;
  const Fit& fit_;
  Stage* stage_;
  Graph graph_;
  GraphWriter writer_{graph_};
  Extension extension_{anatomy_, formats_.frame.upright_size(), graph_, writer_};
  Arguments other_inputs_;
  Arguments first_states_;
  std::vector<Measure> measures_;
  std::vector<std::string> measured_;
};

}  // namespace

Wrapped wrap_model(const Graph& model, const Anatomy& anatomy, const FrameOptions& options,
                   const Formats& formats, const Fit& fit, Stage* stage) {
  return Wrapper(anatomy, options, formats, fit, stage).wrap(model);
}

}  // namespace impasto
