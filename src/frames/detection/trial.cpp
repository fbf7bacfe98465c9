#include "frames/detection/trial.h"

#include <algorithm>
#include <unordered_set>

#include "frames/derived_model.h"
#include "frames/detection/structure.h"
#include "runtime/internals.h"

namespace impasto::detection {
namespace {

constexpr const char* kFrames = "impasto.trial/frames";

void feed_picture(GraphWriter& writer, const Anatomy& anatomy, const Planes& all_frames) {
  const Port& port = anatomy.input;
  std::vector<Planes> frames;
  for (int index = 0; index < anatomy.frame_count(); ++index) {
    const Planes colour = writer.channels(all_frames, index * anatomy.colours, anatomy.colours);
    const std::int64_t spare = port.channels - anatomy.colours;
    const Planes filler = writer.flat(anatomy.has_optional_channel() ? 1 : 0, colour.size);
    frames.push_back(spare > 0 ? writer.join_channels(colour, writer.expand(filler, spare, colour.size))
                               : colour);
  }
  feed_frames(writer, anatomy, frames);
}

void feed_other_inputs(Graph& graph, GraphWriter& writer, const Anatomy& anatomy, const Planes& picture) {
  for (const ExtraInput& extra : anatomy.extras) {
    if (!extra.port) {
      graph.constants[extra.name] = extra.value;
      continue;
    }
    const Size size = extra.size_beside(picture.size);
    const Planes fed = extra.port->channels == picture.channels
                           ? writer.resize(picture, size, Interpolation::Linear)
                           : writer.expand(writer.flat(0, size), extra.port->channels, size);
    writer.alias(writer.to_port(fed, *extra.port), extra.name);
  }
  for (const Recurrence& state : anatomy.states)
    graph.constants[state.input.name] =
        Tensor(state.input.type, state.first_shape(picture.size, anatomy.state_scale));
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

Model trial_model(const Subject& subject, Size size, std::span<const std::string> layers) {
  const Anatomy& anatomy = subject.anatomy;
  const Graph& own = subject.index.graph();
  Graph graph{.constants = own.constants, .opset = own.opset};
  GraphWriter writer(graph);
  const Planes frames{kFrames, anatomy.frame_count() * anatomy.colours, size};
  graph.inputs.push_back({kFrames, DataType::Float32, {1, frames.channels, size.height, size.width}});
  feed_picture(writer, anatomy, frames);
  feed_other_inputs(graph, writer, anatomy, writer.channels(frames, 0, anatomy.colours));
  graph.nodes.insert(graph.nodes.end(), own.nodes.begin(), own.nodes.end());
  for (const std::string& layer : layers) writer.output(layer, DataType::Float32);
  if (layers.empty()) {
    const Planes result = anatomy.shown_result(writer, size);
    writer.output(writer.resize(result, anatomy.sizing.without_margin(size), Interpolation::Linear).name,
                  DataType::Float32);
  }
  drop_unused_nodes(graph);
  return derived_model(subject.model, std::move(graph));
}

}  // namespace

Subject::Subject(const Model& given_model, const Anatomy& given_anatomy, const FrameOptions& given_options,
                 std::optional<Device> given_device)
    : model(given_model),
      anatomy(given_anatomy),
      options(given_options),
      index(Internals::state(given_model).graph),
      device_(std::move(given_device)) {}

Size Subject::trial_size() const {
  constexpr std::int64_t kManyWeights = 1'000'000;
  const std::int64_t side = model.info().parameter_count > kManyWeights ? 32 : 48;
  return fit_picture(size_probe(model, anatomy), anatomy.sizing, {side, side}, 0).size;
}

bool Subject::is_costly() const {
  constexpr double kQuickFlops = 2e9;  // About 25 ms on two cores.
  if (anatomy.sizing.multiple > 0) return false;
  double flops = 0;
  for (const Step& step : outline().steps) flops += flop_count(step.primitive);
  return flops > kQuickFlops;
}

bool Subject::is_generator() const {
  return has_bottleneck(outline(), std::min(anatomy.sizing.anchor.width, anatomy.sizing.anchor.height));
}

const Program& Subject::outline() const {
  if (!outline_) outline_ = lowered_at(model, anatomy, anatomy.sizing.anchor);
  return *outline_;
}

Device Subject::device_for(bool is_costly_run) const {
  if (device_ && (is_costly_run || Internals::backend(*device_).capabilities().kind == DeviceKind::Cpu))
    return *device_;
  if (!cpu_) cpu_.emplace("cpu", device_ ? device_->threads() : 0);
  return *cpu_;
}

Trial::Trial(const Subject& subject) : Trial(subject, subject.trial_size(), {}) {}

Trial::Trial(const Subject& subject, Size size, std::span<const std::string> layers)
    : anatomy_(subject.anatomy),
      picture_(test_picture(size, anatomy_.colours)),
      session_(trial_model(subject, size, layers), subject.device_for(layers.empty() && subject.is_costly()),
               {.precision = Precision::Fp32}) {
  const Shape shape{1, anatomy_.frame_count() * anatomy_.colours, size.height, size.width};
  session_.prepare({{kFrames, Tensor(DataType::Float32, shape)}});
}

Image Trial::shown(const Image& picture) const {
  const Sizing& sizing = anatomy_.sizing;
  return picture.cropped({sizing.margin, sizing.margin}, sizing.without_margin(picture.size));
}

std::vector<Image> Trial::run(const Image& picture, const Convention& convention) {
  const Image encoded = picture.mapped(kWhite).mapped(convention.encoding(anatomy_.colours));
  const std::int64_t channels = anatomy_.frame_count() * anatomy_.colours;
  Tensor frames(DataType::Float32, {1, channels, picture.size.height, picture.size.width});
  for (std::int64_t c = 0; c < channels; ++c)
    std::ranges::copy(encoded.plane(c % encoded.channels),
                      frames.values<float>().begin() + c * picture.pixels());

  std::vector<Image> results;
  for (const Tensor& output : session_.run({{kFrames, frames}})) {
    const Shape& shape = output.shape();
    const std::span values = output.values<float>();
    // A layer that is no NCHW map becomes a column of channels.
    const bool is_map = shape.size() == 4 && shape[0] == 1;
    results.push_back({is_map ? shape[1] : output.count(),
                       is_map ? Size{shape[3], shape[2]} : Size{1, 1},
                       {values.begin(), values.end()}});
  }
  return results;
}

}  // namespace impasto::detection
