#include "impasto/model.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "backends/reference/reference_backend.h"
#include "base/elements.h"
#include "base/fail.h"
#include "formats/model_file.h"
#include "runtime/internals.h"
#include "runtime/weight_interpolation.h"

namespace impasto {
namespace {

ModelInfo describe(const Graph& graph) {
  ModelInfo info{graph.inputs,
                 graph.outputs,
                 graph.producer,
                 graph.opset,
                 0,
                 graph.metadata,
                 unsupported_features(graph)};
  for (const auto& [name, tensor] : graph.constants) {
    // 64-bit integers are shapes and axes; the narrower ones are quantised weights.
    if (tensor.type() != DataType::Int64) info.parameter_count += tensor.count();
  }
  return info;
}

Tensor& find_weight(Graph& graph, std::string_view name) {
  const auto found = graph.constants.find(name);
  if (found == graph.constants.end()) fail("the model has no weight {:?}", name);
  return found->second;
}

}  // namespace

Model Internals::make_model(Graph graph) {
  auto state = std::make_shared<Model::State>();
  state->info = describe(graph);
  if (!state->info.unsupported.empty()) {
    fail("the model needs what Impasto does not support: {}",
         fmt::format("{}", fmt::join(state->info.unsupported, "; ")));
  }
  state->graph = std::move(graph);
  return Model(std::move(state));
}

Model Model::load(const std::filesystem::path& file) { return Internals::make_model(read_model(file)); }

Model Model::from_bytes(std::span<const std::byte> bytes, const std::filesystem::path& folder) {
  return Internals::make_model(parse_model(bytes, folder));
}

ModelInfo Model::inspect(const std::filesystem::path& file) { return describe(read_model(file)); }

const ModelInfo& Model::info() const { return state_->info; }

std::vector<std::string> Model::layers() const {
  std::vector<std::string> names;
  for (const Node& node : state_->graph.nodes)
    names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase(names, "");
  return names;
}

Model Model::with_outputs(const std::vector<std::string>& names) const {
  Graph graph = state_->graph;
  std::vector<std::string> known = layers();
  std::ranges::sort(known);
  for (const std::string& name : names) {
    if (!std::ranges::binary_search(known, name)) fail("the model has no layer {:?}", name);
    graph.outputs.push_back({.name = name, .has_shape = false, .has_type = false});
  }
  Model model = Internals::make_model(std::move(graph));
  model.state_->weights = state_->weights;
  model.state_->folded.inherit(state_->folded);
  return model;
}

std::vector<TensorInfo> Model::weights() const {
  std::vector<TensorInfo> list;
  for (const auto& [name, tensor] : state_->graph.constants)
    list.push_back({name, tensor.type(), tensor.shape()});
  return list;
}

Tensor Model::weight(std::string_view name) const {
  const Tensor& own = find_weight(state_->graph, name);
  return own.converted(own.type());
}

Model Model::with_weights(const NamedTensors& weights) const {
  Graph graph = state_->graph;
  for (const auto& [name, given] : weights) {
    Tensor& own = find_weight(graph, name);
    if (given.shape() != own.shape() ||
        (given.type() != own.type() && !(is_float(given.type()) && is_float(own.type())))) {
      fail("the weight {:?} is {} {}, not {} {}", name, name_of(own.type()), to_string(own.shape()),
           name_of(given.type()), to_string(given.shape()));
    }
    own = given.converted(own.type());
  }
  Model model = Internals::make_model(std::move(graph));
  model.state_->weights = state_->weights;
  return model;
}

Program lower_model(const Model& model, std::span<const InputSpec> inputs, int planar_channel_limit) {
  auto& state = Internals::state(model);
  Program program = lower(state.graph, inputs, state.folded, {evaluate_reference, planar_channel_limit});
  if (state.second_model)
    pair_weights(program, lower_model(*state.second_model, inputs, planar_channel_limit));
  return program;
}

Program outline_model(const Model& model, std::span<const InputSpec> inputs) {
  auto& state = Internals::state(model);
  return lower(state.graph, inputs, state.folded, {.evaluate = evaluate_reference, .folding = Folding::None});
}

}  // namespace impasto
