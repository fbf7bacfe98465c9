#include "effects/weight_matching.h"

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

void fail_for_mismatch(const std::string& cause) { fail("the two models are not of one shape: {}", cause); }

NamedTensors matched_weights(const Graph& own, const Graph& other) {
  if (own.nodes.size() != other.nodes.size() || own.inputs.size() != other.inputs.size())
    fail_for_mismatch(fmt::format("one has {} nodes and {} inputs, and the other {} and {}", own.nodes.size(),
                                  own.inputs.size(), other.nodes.size(), other.inputs.size()));
  std::map<std::string, std::string> other_names{{"", ""}};
  for (std::size_t i = 0; i < own.inputs.size(); ++i) other_names[own.inputs[i].name] = other.inputs[i].name;
  NamedTensors weights;
  for (std::size_t index = 0; index < own.nodes.size(); ++index) {
    const Node& node = own.nodes[index];
    const Node& other_node = other.nodes[index];
    if (!are_alike(node, other_node))
      fail_for_mismatch(fmt::format("{} differs from {}", describe(node), describe(other_node)));
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const std::string& name = node.inputs[i];
      const auto constant = own.constants.find(name);
      const auto found = other.constants.find(other_node.inputs[i]);
      if (constant == own.constants.end() || found == other.constants.end()) {
        if (other_names[name] != other_node.inputs[i] || constant != own.constants.end())
          fail_for_mismatch(fmt::format("{} reads other values", describe(node)));
        continue;
      }
      const Tensor& tensor = constant->second;
      if (found->second.shape() != tensor.shape())
        fail_for_mismatch(fmt::format("the weight {:?} is {} and {}", name, to_string(tensor.shape()),
                                      to_string(found->second.shape())));
      const Tensor given =
          found->second.type() == tensor.type() ? found->second : found->second.converted(tensor.type());
      if (const auto [entry, is_new] = weights.emplace(name, given);
          !is_new && !are_equal(entry->second, given))
        fail_for_mismatch(fmt::format("only one shares the weight {:?} among its nodes", name));
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i)
      other_names[node.outputs[i]] = other_node.outputs[i];
    other_names[""] = "";
  }
  return weights;
}

}  // namespace impasto::effects
