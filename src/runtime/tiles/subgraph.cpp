#include "runtime/tiles/subgraph.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <string_view>

#include "backends/reference/reference_backend.h"
#include "runtime/weight_interpolation.h"

namespace impasto::tiles {

LoweredSubgraph lower_subgraph(const Model& model, std::span<const SubgraphInput> given,
                               const std::vector<TensorInfo>& outputs, int planar_channel_limit) {
  auto& state = Internals::state(model);
  std::map<std::string_view, std::size_t> index_of;
  for (std::size_t index = 0; index < given.size(); ++index) index_of[given[index].declared.name] = index;

  std::set<std::size_t> used;
  std::set<std::string_view> to_compute;
  const auto need = [&](const std::string& name) {
    if (const auto found = index_of.find(name); found != index_of.end()) {
      used.insert(found->second);
    } else if (!name.empty()) {
      to_compute.insert(name);
    }
  };
  Graph graph{.outputs = outputs, .constants = state.graph.constants, .opset = state.graph.opset};
  for (const TensorInfo& output : outputs) need(output.name);
  for (const Node& node : std::views::reverse(state.graph.nodes)) {
    if (std::ranges::none_of(node.outputs,
                             [&](const std::string& name) { return to_compute.contains(name); }))
      continue;
    std::ranges::for_each(node.inputs, need);
    graph.nodes.push_back(node);
  }
  std::ranges::reverse(graph.nodes);

  std::vector<InputSpec> specs;
  for (const std::size_t index : used) {
    graph.inputs.push_back(given[index].declared);
    specs.push_back(given[index].spec);
  }
  Program program = lower(graph, specs, state.folded, {evaluate_reference, planar_channel_limit});
  if (state.second_model)
    pair_weights(program, lower_subgraph(*state.second_model, given, outputs, planar_channel_limit).program);
  return {std::move(program), {used.begin(), used.end()}};
}

std::vector<std::string> values_read_from_earlier(const Graph& graph, std::size_t first, std::size_t end) {
  std::set<std::string_view> varying;
  for (const TensorInfo& input : graph.inputs) varying.insert(input.name);
  const auto varies = [&](const std::string& name) { return !name.empty() && varying.contains(name); };
  for (const Node& node : std::span(graph.nodes).first(first)) {
    if (std::ranges::any_of(node.inputs, varies)) varying.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const TensorInfo& input : graph.inputs) varying.erase(input.name);

  std::vector<std::string> names;
  for (const Node& node : std::span(graph.nodes).subspan(first, end - first)) {
    for (const std::string& name : node.inputs) {
      if (!name.empty() && varying.erase(name) > 0) names.push_back(name);
    }
  }
  return names;
}

}  // namespace impasto::tiles
