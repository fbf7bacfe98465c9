#include "passes/lowering/operator_table.h"

#include <unordered_map>

namespace impasto::lowering {
namespace {

using Index = std::unordered_multimap<std::string_view, const Operator*>;

Index index_operators() {
  Index index;
  for (const Operators family :
       {activation_operators(), convolution_operators(), grid_sample_operators(), indexing_operators(),
        logic_operators(), math_operators(), matrix_operators(), movement_operators(),
        normalization_operators(), pooling_operators(), reduction_operators(), resize_operators(),
        scatter_operators(), shape_operators(), type_operators()}) {
    for (const Operator& row : family) index.emplace(row.name, &row);
  }
  return index;
}

}  // namespace

const Operator* find_operator(std::string_view name, int opset) {
  static const Index index = index_operators();
  const Operator* newest = nullptr;
  for (auto [entry, end] = index.equal_range(name); entry != end; ++entry) {
    const Operator* row = entry->second;
    if (row->since <= opset && (newest == nullptr || row->since > newest->since)) newest = row;
  }
  return newest;
}

}  // namespace impasto::lowering
