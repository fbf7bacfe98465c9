#include "effects/matching.h"

#include <algorithm>

#include "base/fail.h"
#include "base/shape.h"

namespace impasto::effects {
namespace {

bool are_alike(const Attribute& a, const Attribute& b) {
  return a.index() == b.index() &&
         std::visit(
             [&]<class T>(const T& value) {
               if constexpr (std::is_same_v<T, Tensor>) {
                 return are_equal(value, std::get<T>(b));
               } else if constexpr (std::is_same_v<T, Subgraph>) {
                 return std::ranges::all_of(
                     matched_weights(*value, *std::get<T>(b)), [&](const auto& weight) {
                       return are_equal(weight.second, value->constants.at(weight.first));
                     });
               } else {
                 return value == std::get<T>(b);
               }
             },
             a);
}

bool are_alike(const Node& a, const Node& b) {
  const auto agree = [](const auto& x, const auto& y) {
    return x.first == y.first && are_alike(x.second, y.second);
  };
  return a.op == b.op && a.inputs.size() == b.inputs.size() && a.outputs.size() == b.outputs.size() &&
         std::ranges::equal(a.attributes, b.attributes, agree);
}

}  // namespace

bool are_equal(const Tensor& a, const Tensor& b) {
  return a.type() == b.type() && a.shape() == b.shape() && std::ranges::equal(a.bytes(), b.bytes());
}

void refuse_shape(const std::string& cause) { fail("the two models are not of one shape: {}", cause); }

NamedTensors matched_weights(const Graph& own, const Graph& other) {
  if (own.nodes.size() != other.nodes.size() || own.inputs.size() != other.inputs.size())
    refuse_shape(fmt::format("one has {} nodes and {} inputs, and the other {} and {}", own.nodes.size(),
                             own.inputs.size(), other.nodes.size(), other.inputs.size()));
  std::map<std::string, std::string> twins{{"", ""}};
  for (std::size_t i = 0; i < own.inputs.size(); ++i) twins[own.inputs[i].name] = other.inputs[i].name;
  NamedTensors weights;
  for (std::size_t index = 0; index < own.nodes.size(); ++index) {
    const Node& node = own.nodes[index];
    const Node& twin = other.nodes[index];
    if (!are_alike(node, twin))
      refuse_shape(fmt::format("{} differs from {}", describe(node), describe(twin)));
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const std::string& name = node.inputs[i];
      const auto constant = own.constants.find(name);
      const auto found = other.constants.find(twin.inputs[i]);
      if (constant == own.constants.end() || found == other.constants.end()) {
        if (twins[name] != twin.inputs[i] || constant != own.constants.end())
          refuse_shape(fmt::format("{} reads other values", describe(node)));
        continue;
      }
      const Tensor& tensor = constant->second;
      if (found->second.shape() != tensor.shape())
        refuse_shape(fmt::format("the weight {:?} is {} and {}", name, to_string(tensor.shape()),
                                 to_string(found->second.shape())));
      const Tensor given =
          found->second.type() == tensor.type() ? found->second : found->second.converted(tensor.type());
      if (const auto [entry, is_new] = weights.emplace(name, given);
          !is_new && !are_equal(entry->second, given))
        refuse_shape(fmt::format("only one shares the weight {:?} among its nodes", name));
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) twins[node.outputs[i]] = twin.outputs[i];
    twins[""] = "";
  }
  return weights;
}

}  // namespace impasto::effects
