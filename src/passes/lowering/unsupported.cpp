// Holds a graph against the operator table, before anything is known of sizes.
#include <algorithm>
#include <set>

#include "graph/onnx_types.h"
#include "passes/lowering/lower.h"
#include "passes/lowering/operator_table.h"

namespace impasto {
namespace {

using lowering::Operator;
using Findings = std::set<std::string>;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
  }
  return parts;
}

/// What follows the `=` in the row's rule for this attribute, if it has a rule.
std::optional<std::string_view> allowed_values(const Operator& row, std::string_view attribute) {
  for (const std::string_view rule : split(row.attributes, ' ')) {
    const std::vector<std::string_view> sides = split(rule, '=');
    if (sides[0] == attribute) return sides.size() > 1 ? sides[1] : "";
  }
  return std::nullopt;
}

void check_attribute(const Operator& row, const std::string& name, const Attribute& value, Findings& found) {
  const std::optional<std::string_view> allowed = allowed_values(row, name);
  const auto* code = std::get_if<std::int64_t>(&value);
  const auto* text = std::get_if<std::string>(&value);
  if (!allowed) {
    found.insert(fmt::format("{} with the attribute {}", row.name, name));
  } else if (*allowed == "<type>") {
    if (code != nullptr && *code != 0 && !from_onnx_type(*code)) found.insert(unsupported_type(*code));
  } else if (text != nullptr && !allowed->empty() && std::ranges::count(split(*allowed, '|'), *text) == 0) {
    found.insert(fmt::format("{} with {} {:?}", row.name, name, *text));
  }
}

/// Up to the last one that is not left out.
int used_count(const std::vector<std::string>& names) {
  auto count = static_cast<int>(names.size());
  while (count > 0 && names[count - 1].empty()) --count;
  return count;
}

void check_node(const Node& node, Findings& found) {
  const Operator* row = lowering::find_operator(node.op, node.opset);
  if (row == nullptr) {
    const bool has_later_form = lowering::find_operator(node.op, lowering::kNewestOpset) != nullptr;
    found.insert(has_later_form ? fmt::format("{} of opset {}", node.op, node.opset) : node.op);
    return;
  }
  if (node.opset > lowering::kNewestOpset) {
    found.insert(fmt::format("opset {} (the newest known is {})", node.opset, lowering::kNewestOpset));
  }
  for (const auto& [name, value] : node.attributes) check_attribute(*row, name, value, found);
  if (const int count = used_count(node.inputs); count > row->inputs) {
    found.insert(fmt::format("{} with {} inputs", node.op, count));
  }
  if (const int count = used_count(node.outputs); count > row->outputs) {
    found.insert(fmt::format("{} with {} outputs", node.op, count));
  }
}

void check_graph(const Graph& graph, Findings& found) {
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
  Findings found;
  check_graph(graph, found);
  return {found.begin(), found.end()};
}

}  // namespace impasto
