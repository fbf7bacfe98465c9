#include "media/video/interpolating_model.h"

#include <algorithm>

#include "base/elements.h"
#include "base/text.h"
#include "frames/signature/port.h"
#include "graph/graph_builder.h"
#include "runtime/internals.h"

namespace impasto::video {
namespace {

constexpr std::int64_t kPackedChannels = 7;
constexpr std::int64_t kPackedChannelsWithGrid = 11;

class InterpolatorBuilder {
 public:
  explicit InterpolatorBuilder(const Graph& inner) : inner_(inner) {}

  /// The packed channels are the two frames and the timestep. vs-mlrt's first layout adds the sampling grid's
  /// x and y from -1 to 1, and the size of a pixel in each of those.
  Model wrap_packed(const TensorInfo& input) && {
    Shape shape = input.shape;
    shape[1] = 3;
    std::vector<GraphValue> planes;
    for (const char* name : {"impasto.earlier", "impasto.later"})
      planes.push_back(graph_.input({name, DataType::Float32, shape}));
    const GraphValue height = extent(planes[0], 2);
    const GraphValue width = extent(planes[0], 3);
    std::vector<GraphValue> maps{timestep()};
    if (input.shape[1] == kPackedChannelsWithGrid) {
      const auto [x, x_step] = grid_axis(width, {1, -1});
      const auto [y, y_step] = grid_axis(height, {-1, 1});
      maps.insert(maps.end(), {x, y, x_step, y_step});
    }
    const GraphValue plane = graph_.concat({graph_.integers({1, 1}), height, width}, 0);
    for (const GraphValue& map : maps) planes.push_back(graph_.node("Expand", {map, plane}));
    return finish({{input.name, graph_.cast(graph_.concat(planes, 1), input.type)}});
  }

  Model wrap_separate(const TensorInfo& frame, const TensorInfo& time) && {
    NamedValues bindings;
    for (const TensorInfo& input : inner_.inputs) {
      if (&input != &time) bindings[input.name] = graph_.input(input);
    }
    // A timestep with dynamic rows and columns is a map of the frames' size.
    std::vector<GraphValue> extents{graph_.integers({})};
    for (std::int64_t axis = 0; axis < std::ssize(time.shape); ++axis) {
      const bool follows_frame = time.shape[axis] < 0 && time.shape.size() == frame.shape.size() && axis > 0;
      extents.push_back(follows_frame ? extent(bindings[frame.name], axis)
                                      : graph_.integers({std::max<std::int64_t>(time.shape[axis], 1)}));
    }
    bindings[time.name] =
        graph_.cast(graph_.node("Expand", {timestep(), graph_.concat(extents, 0)}), time.type);
    return finish(bindings);
  }

 private:
  GraphValue timestep() {
    return graph_.node("Squeeze", {graph_.input({kTimestepInput, DataType::Float32, {1}})});
  }

  GraphValue extent(const GraphValue& value, std::int64_t axis) {
    return graph_.slice(graph_.node("Shape", {value}), 0, axis, 1);
  }

  /// Returns `count` coordinates from -1 to 1 in this shape, and the step between them.
  std::pair<GraphValue, GraphValue> grid_axis(const GraphValue& count, const Shape& shape) {
    const GraphValue one = graph_.number(1);
    const GraphValue length = graph_.node("Squeeze", {graph_.cast(count, DataType::Float32)});
    const GraphValue step =
        graph_.node("Div", {graph_.number(2), graph_.node("Max", {graph_.node("Sub", {length, one}), one})});
    const GraphValue scaled =
        graph_.node("Mul", {graph_.node("Range", {graph_.number(0), length, one}), step});
    return {graph_.node("Reshape", {graph_.node("Sub", {scaled, one}), graph_.integers(shape)}), step};
  }

  Model finish(const NamedValues& bindings) {
    const NamedValues outputs = graph_.append(inner_, "impasto.interpolator/", bindings);
    for (const TensorInfo& output : inner_.outputs) {
      graph_.output(graph_.alias(outputs.at(output.name), output.name),
                    output.has_shape ? std::optional(output.shape) : std::nullopt);
    }
    Graph graph = std::move(graph_).graph();
    graph.metadata = inner_.metadata;
    return Internals::make_model(std::move(graph));
  }

  const Graph& inner_;
  GraphBuilder graph_{/*opset=*/17, "impasto.adapter/"};
};

bool takes_rgb(const TensorInfo& input) {
  const std::vector<ImagePort> ports = input_ports(input);
  return input.shape.size() == 4 && !ports.empty() && ports.front().channels == 3 &&
         std::ranges::count(input.shape, 1) < 3;
}

bool is_named_as_time(const TensorInfo* input) {
  const std::string name = lower_case(input->name);
  return name == "t" || name == "dt" || name.find("time") != std::string::npos;
}

}  // namespace

std::optional<Model> as_interpolator(const Model& model) {
  const Graph& graph = Internals::state(model).graph;
  if (graph.inputs.size() == 1) {
    const Shape& shape = graph.inputs[0].shape;
    if (shape.size() != 4 || (shape[1] != kPackedChannels && shape[1] != kPackedChannelsWithGrid))
      return std::nullopt;
    return InterpolatorBuilder(graph).wrap_packed(graph.inputs[0]);
  }
  std::vector<const TensorInfo*> frames;
  std::vector<const TensorInfo*> others;
  for (const TensorInfo& input : graph.inputs)
    (takes_rgb(input) && !is_named_as_time(&input) ? frames : others).push_back(&input);
  if (others.size() > 1) std::erase_if(others, std::not_fn(is_named_as_time));
  if (frames.size() != 2 || frames[0]->shape != frames[1]->shape || others.size() != 1 ||
      !is_float(others[0]->type))
    return std::nullopt;
  return InterpolatorBuilder(graph).wrap_separate(*frames[0], *others[0]);
}

}  // namespace impasto::video
