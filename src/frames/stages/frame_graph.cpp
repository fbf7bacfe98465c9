#include "frames/stages/frame_graph.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "frames/image/pixels.h"

namespace impasto {

GraphValue FrameGraph::bound_input(const std::string& name, const DeviceTensor& tensor) {
  if (contains(name)) return find(name);
  program_.other_inputs.emplace_back(tensor);
  return input({name, tensor.type(), tensor.shape()});
}

GraphValue FrameGraph::parameter(const std::string& key, const Tensor& value) {
  return is_live(key) ? bound_input("impasto.live/" + key, live_.at(key)) : constant(value);
}

ColourAlpha FrameGraph::picture(const std::string& key, const Tensor& frame) {
  program_.other_inputs.push_back(is_live(key) ? Argument(live_.at(key)) : Argument(frame));
  return read_pixels(*this, format_of(Texture::of(frame)));
}

GraphValue FrameGraph::state(const TensorInfo& declared, const Shape& initial_shape) {
  states_.push_back({declared});
  program_.initial_states.emplace_back(Tensor(declared.type, initial_shape));
  return placeholder(declared.name, declared.type);
}

ImageValue FrameGraph::image_state(const std::string& name, std::int64_t channels, Size size) {
  const Shape shape{1, channels, size.height, size.width};
  return {state({name, DataType::Float32, shape}, shape), channels, size};
}

void FrameGraph::set_next(const GraphValue& state, const GraphValue& next) {
  std::ranges::find(states_, state.name, [](const StateSlot& each) { return each.input.name; })->next =
      next.name;
}

GraphValue FrameGraph::statistic(Statistic kind, const std::string& reduction, const GraphValue& value) {
  program_.statistics.push_back(kind);
  return statistics_.emplace_back(node(reduction, {value}));
}

void FrameGraph::override_weights(NamedValues computed, NamedTensors blended) {
  computed_weights_ = std::move(computed);
  blended_weights_ = std::move(blended);
}

NamedValues FrameGraph::append_model(const Graph& model, const std::string& prefix, NamedValues inputs) {
  for (const auto& [name, tensor] : std::exchange(blended_weights_, {}))
    program_.blend_weights[prefix + name] = tensor;
  inputs.merge(std::exchange(computed_weights_, {}));
  return append(model, prefix, inputs);
}

void FrameGraph::set_tiling(BlendedTiling tiling) {
  if (program_.tiling) fail("only one model of a frame can run in blended tiles");
  program_.tiling = std::move(tiling);
}

FrameProgram FrameGraph::finish() && {
  output(concat(statistics_, 0));
  for (const auto& [declared, next] : states_) {
    promote_to_input(declared);
    output({next, declared.type});
  }
  program_.graph = static_cast<GraphBuilder&&>(*this).graph();
  return std::move(program_);
}

}  // namespace impasto
