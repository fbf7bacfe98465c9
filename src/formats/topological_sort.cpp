#include "formats/topological_sort.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "base/fail.h"

namespace impasto {
namespace {

constexpr int kNoNode = -1;
using Writers = std::unordered_map<std::string_view, int>;

Writers find_writers(const Graph& graph, std::span<const std::string> opaque) {
  Writers writers;
  const auto define = [&](const std::string& name, int node) {
    if (!name.empty() && !writers.emplace(name, node).second) fail("the value {:?} is defined twice", name);
  };
  for (const TensorInfo& input : graph.inputs) define(input.name, kNoNode);
  for (const auto& [name, tensor] : graph.constants) define(name, kNoNode);
  for (const std::string& name : opaque) define(name, kNoNode);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) define(name, index);
  }
  return writers;
}

}  // namespace

std::set<std::string> free_names(const Graph& graph, std::span<const std::string> opaque) {
  const Writers writers = find_writers(graph, opaque);
  std::set<std::string> names;
  for (const TensorInfo& output : graph.outputs) names.insert(output.name);
  for (const Node& node : graph.nodes) names.insert(node.inputs.begin(), node.inputs.end());
  std::erase_if(names, [&](const std::string& name) { return name.empty() || writers.contains(name); });
  return names;
}

void sort_topologically(Graph& graph, std::span<const std::string> opaque) {
  const Writers writers = find_writers(graph, opaque);
  for (const TensorInfo& output : graph.outputs) {
    if (!writers.contains(output.name)) fail("nothing gives the output {:?}", output.name);
  }

  std::vector<std::vector<int>> readers(graph.nodes.size());
  std::vector<int> awaited(graph.nodes.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const std::string& name : graph.nodes[index].inputs) {
      if (name.empty()) continue;
      const auto writer = writers.find(name);
      if (writer == writers.end())
        fail("{} reads {:?}, which nothing gives", describe(graph.nodes[index]), name);
      if (writer->second == kNoNode) continue;
      readers[writer->second].push_back(index);
      ++awaited[index];
    }
    if (awaited[index] == 0) ready.push(index);
  }

  std::vector<Node> sorted;
  sorted.reserve(graph.nodes.size());
  while (!ready.empty()) {
    const int index = ready.top();
    ready.pop();
    sorted.push_back(std::move(graph.nodes[index]));
    for (const int reader : readers[index]) {
      if (--awaited[reader] == 0) ready.push(reader);
    }
  }
  const auto stuck = std::ranges::find_if(awaited, [](int count) { return count > 0; });
  if (stuck != awaited.end())
    fail("{} depends on a cycle of nodes", describe(graph.nodes[stuck - awaited.begin()]));
  graph.nodes = std::move(sorted);
}

}  // namespace impasto
