// Checks a graph against the operator table, before any size is known.
#include <algorithm>
#include <set>

#include "graph/onnx_types.h"
#include "passes/lowering/lower.h"
#include "passes/lowering/operator_table.h"

namespace impasto {
namespace {

using lowering::Operator;
using FeatureSet = std::set<std::string>;

void check_attribute(const Operator& row, const std::string& name, const Attribute& value,
                     FeatureSet& found) {
  const std::vector<lowering::AttributeRule> rules = attribute_rules(row);
  const auto rule = std::ranges::find(rules, name, &lowering::AttributeRule::name);
  const auto* code = std::get_if<std::int64_t>(&value);
  const auto* text = std::get_if<std::string>(&value);
  if (rule == rules.end()) {
    found.insert(fmt::format("{} with the attribute {}", row.name, name));
  } else if (rule->is_type) {
    if (code != nullptr && *code != 0 && !from_onnx_type(*code)) found.insert(unsupported_type(*code));
  } else if (text != nullptr && !rule->values.empty() && std::ranges::count(rule->values, *text) == 0) {
    found.insert(fmt::format("{} with {} {:?}", row.name, name, *text));
  }
}

/// Counts the names up to the last one that is not omitted.
int used_count(const std::vector<std::string>& names) {
  auto count = static_cast<int>(names.size());
  while (count > 0 && names[count - 1].empty()) --count;
  return count;
}

void check_node(const Node& node, FeatureSet& found) {
  const Operator* row = lowering::find_operator(node.op, node.opset);
  if (row == nullptr) {
    const bool has_later_form = lowering::find_operator(node.op, lowering::kNewestOpset) != nullptr;
    found.insert(has_later_form ? fmt::format("{} of opset {}", node.op, node.opset) : node.op);
    return;
  }
  for (const auto& [name, value] : node.attributes) check_attribute(*row, name, value, found);
  if (const int count = used_count(node.inputs); count > row->inputs) {
    found.insert(fmt::format("{} with {} inputs", node.op, count));
  }
  if (const int count = used_count(node.outputs); count > row->outputs) {
    found.insert(fmt::format("{} with {} outputs", node.op, count));
  }
}

void check_graph(const Graph& graph, FeatureSet& found) {
  found.insert(graph.unrepresented.begin(), graph.unrepresented.end());
  for (const Node& node : graph.nodes) {
    check_node(node, found);
    for (const auto& [name, value] : node.attributes) {
      if (const auto* branch = std::get_if<Subgraph>(&value)) check_graph(**branch, found);
    }
  }
}

}  // namespace

std::vector<std::string> unsupported_features(const Graph& graph) {
  FeatureSet found;
  check_graph(graph, found);
  return {found.begin(), found.end()};
}

}  // namespace impasto
