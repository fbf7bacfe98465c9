#include "frames/detection/trial.h"

#include <algorithm>
#include <unordered_set>

#include "base/elements.h"
#include "frames/derived_model.h"
#include "frames/detection/structure.h"
#include "runtime/internals.h"

namespace impasto::detection {
namespace {

constexpr const char* kFrames = "impasto.trial/frames";

NamedValues bind_picture(ImageBuilder& builder, const ModelSignature& signature,
                         const ImageValue& all_frames) {
  const ImagePort& port = signature.input;
  std::vector<ImageValue> frames;
  for (int index = 0; index < signature.frame_count(); ++index) {
    const ImageValue colour = builder.channels(all_frames, index * signature.colours, signature.colours);
    const std::int64_t spare = port.channels - signature.colours;
    const ImageValue filler = builder.filled(signature.has_optional_channel() ? 1 : 0, colour.size);
    frames.push_back(spare > 0 ? builder.join_channels(colour, builder.expand(filler, spare, colour.size))
                               : colour);
  }
  return bind_frames(builder, signature, frames);
}

bool is_mask(const ExtraInput& extra, const ModelSignature& signature) {
  return extra.port && extra.port->channels != signature.colours;
}

bool is_zero_strength(const ExtraInput& extra) {
  const Tensor& value = extra.value;
  return !extra.port && value.count() == 1 && is_float(value.type()) &&
         load_element<double>(value.bytes().data(), value.type(), 0) == 0;
}

ImageValue trial_mask(ImageBuilder& builder, Size size, Controls controls) {
  if (controls == Controls::AsGiven) return builder.filled(0, size);
  Tensor row(DataType::Float32, {1, 1, 1, size.width});
  std::fill_n(row.values<float>().begin(), size.width / 2, 1.0F);
  return builder.expand({builder.constant(row), 1, {size.width, 1}}, 1, size);
}

void bind_other_inputs(NamedValues& inputs, ImageBuilder& builder, const ModelSignature& signature,
                       const ImageValue& picture, Controls controls) {
  for (const ExtraInput& extra : signature.extras) {
    if (!extra.port) {
      Tensor value = extra.value;
      if (controls == Controls::Engaged && is_zero_strength(extra)) {
        value = Tensor(value.type(), value.shape());
        store_element(value.bytes().data(), value.type(), 0, 1);
      }
      inputs[extra.name] = builder.constant(value);
      continue;
    }
    const Size size = extra.size_for(picture.size);
    const ImageValue image = is_mask(extra, signature) ? builder.expand(trial_mask(builder, size, controls),
                                                                        extra.port->channels, size)
                                                       : builder.resize(picture, size, Interpolation::Linear);
    inputs[extra.name] = builder.to_port(image, *extra.port);
  }
  for (const RecurrentState& state : signature.states)
    inputs[state.input.name] =
        builder.constant(Tensor(state.input.type, state.initial_shape(picture.size, signature.state_scale)));
}

void drop_unused_nodes(Graph& graph) {
  std::unordered_set<std::string> needed;
  for (const TensorInfo& output : graph.outputs) needed.insert(output.name);
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](const std::string& name) { return needed.contains(name); }))
      continue;
    std::ranges::copy_if(node->inputs, std::inserter(needed, needed.end()),
                         [](const std::string& name) { return !name.empty(); });
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

Model trial_model(const TrialContext& context, Size size, std::span<const std::string> layers,
                  Controls controls) {
  const ModelSignature& signature = context.signature;
  ImageBuilder builder;
  const std::int64_t channels = signature.frame_count() * signature.colours;
  const ImageValue frames{builder.input({kFrames, DataType::Float32, {1, channels, size.height, size.width}}),
                          channels, size};
  NamedValues inputs = bind_picture(builder, signature, frames);
  bind_other_inputs(inputs, builder, signature, builder.channels(frames, 0, signature.colours), controls);
  const NamedValues outputs = builder.append(context.index.graph(), "", inputs);
  for (const std::string& layer : layers) builder.output({layer});
  if (layers.empty()) {
    const ImageValue result = signature.selected_output(builder, outputs, size);
    builder.output(builder.resize(result, signature.size_rule.without_margin(size), Interpolation::Linear));
  }
  Graph graph = std::move(builder).graph();
  drop_unused_nodes(graph);
  return derived_model(context.model, std::move(graph));
}

}  // namespace

TrialContext::TrialContext(const Model& given_model, const ModelSignature& given_signature,
                           const FrameOptions& given_options, std::optional<Device> given_device)
    : model(given_model),
      signature(given_signature),
      options(given_options),
      index(Internals::state(given_model).graph),
      device_(std::move(given_device)) {}

Size TrialContext::trial_size() const {
  constexpr std::int64_t kManyWeights = 1'000'000;
  const std::int64_t side = model.info().parameter_count > kManyWeights ? 32 : 48;
  return fit_picture(size_probe(model, signature), signature.size_rule, {side, side}, 0).size;
}

bool TrialContext::is_costly() const {
  constexpr double kQuickFlops = 2e9;  // This takes about 25 ms on two cores.
  if (signature.size_rule.multiple > 0) return false;
  double flops = 0;
  for (const Step& step : outline().steps) flops += flop_count(step.primitive);
  return flops > kQuickFlops;
}

bool TrialContext::is_generator() const {
  return has_bottleneck(outline(),
                        std::min(signature.size_rule.base_size.width, signature.size_rule.base_size.height));
}

bool TrialContext::has_mask() const {
  return std::ranges::any_of(signature.extras,
                             [&](const ExtraInput& extra) { return is_mask(extra, signature); });
}

bool TrialContext::has_idle_controls() const {
  return has_mask() || std::ranges::any_of(signature.extras, is_zero_strength);
}

const Program& TrialContext::outline() const {
  if (!outline_) outline_ = lowered_at(model, signature, signature.size_rule.base_size);
  return *outline_;
}

Device TrialContext::device_for(bool is_costly_run) const {
  if (device_ && (is_costly_run || Internals::backend(*device_).capabilities().kind == DeviceKind::Cpu))
    return *device_;
  if (!cpu_) cpu_.emplace("cpu", device_ ? device_->threads() : 0);
  return *cpu_;
}

TrialRunner::TrialRunner(const TrialContext& context, Controls controls)
    : TrialRunner(context, context.trial_size(), {}, controls) {}

TrialRunner::TrialRunner(const TrialContext& context, Size size, std::span<const std::string> layers,
                         Controls controls)
    : signature_(context.signature),
      picture_(test_picture(size, signature_.colours)),
      session_(trial_model(context, size, layers, controls),
               context.device_for(layers.empty() && context.is_costly()), {.precision = Precision::Fp32}) {
  const Shape shape{1, signature_.frame_count() * signature_.colours, size.height, size.width};
  session_.prepare({{kFrames, Tensor(DataType::Float32, shape)}});
}

HostImage TrialRunner::crop_margin(const HostImage& picture) const {
  const SizeRule& size_rule = signature_.size_rule;
  return picture.cropped({size_rule.margin, size_rule.margin}, size_rule.without_margin(picture.size));
}

std::vector<HostImage> TrialRunner::run(const HostImage& picture, const Normalization& normalization) {
  const HostImage encoded = picture.mapped(kWhite).mapped(normalization.encoding(signature_.colours));
  const std::int64_t channels = signature_.frame_count() * signature_.colours;
  Tensor frames(DataType::Float32, {1, channels, picture.size.height, picture.size.width});
  for (std::int64_t c = 0; c < channels; ++c)
    std::ranges::copy(encoded.plane(c % encoded.channels),
                      frames.values<float>().begin() + c * picture.pixels());

  std::vector<HostImage> results;
  for (const Tensor& output : session_.run({{kFrames, frames}})) {
    const Shape& shape = output.shape();
    const std::span values = output.values<float>();
    // A value that is not an NCHW feature map becomes one pixel, with a channel per element.
    const bool is_map = shape.size() == 4 && shape[0] == 1;
    results.push_back({is_map ? shape[1] : output.count(),
                       is_map ? Size{shape[3], shape[2]} : Size{1, 1},
                       {values.begin(), values.end()}});
  }
  return results;
}

}  // namespace impasto::detection
