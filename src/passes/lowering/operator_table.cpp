#include "passes/lowering/operator_table.h"

#include <algorithm>
#include <unordered_map>

namespace impasto::lowering {
namespace {

using Index = std::unordered_multimap<std::string_view, const Operator*>;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
  }
  return parts;
}

Index index_operators() {
  Index index;
  for (const Family& family : operator_families()) {
    for (const Operator& row : family.rows) index.emplace(row.name, &row);
  }
  return index;
}

}  // namespace

std::string newer_opset_note(int opset) {
  return fmt::format("the model uses opset {}, which is newer than Impasto; its operators run as in opset {}",
                     opset, kNewestOpset);
}

std::vector<AttributeRule> attribute_rules(const Operator& row) {
  std::vector<AttributeRule> rules;
  for (const std::string_view text : split(row.attributes, ' ')) {
    const std::vector<std::string_view> sides = split(text, '=');
    AttributeRule& rule = rules.emplace_back(AttributeRule{sides[0], text.ends_with("=<type>")});
    if (sides.size() > 1 && !rule.is_type) rule.values = split(sides[1], '|');
  }
  return rules;
}

std::vector<Family> operator_families() {
  return {{"Convolution", convolution_operators()},
          {"Deformable convolution", deformable_operators()},
          {"Matrix multiplication", matmul_operators()},
          {"Attention", attention_operators()},
          {"Fourier transform", fourier_operators()},
          {"Activations", activation_operators()},
          {"Normalisation", normalization_operators()},
          {"Pooling", pooling_operators()},
          {"Unpooling", unpooling_operators()},
          {"Resizing", resize_operators()},
          {"Grid sampling", grid_sample_operators()},
          {"Arithmetic", math_operators()},
          {"Comparison, logic and bitwise", logic_operators()},
          {"Reductions and softmax", reduction_operators()},
          {"Data movement", movement_operators()},
          {"Indexing", indexing_operators()},
          {"Shapes", shape_operators()},
          {"Casts and QDQ", type_operators()},
          {"Quantised layers", quantized_operators()},
          {"Control flow", control_flow_operators()},
          {"Sequences and optionals", sequence_operators()},
          {"Random numbers", random_operators()},
          {"Retired from ONNX", retired_operators()},
          {"ONNX Runtime: fused layers", microsoft_fused_operators()},
          {"ONNX Runtime: attention", microsoft_attention_operators()},
          {"ONNX Runtime: quantised layers", microsoft_quantized_operators()},
          {"ONNX Runtime: layouts", microsoft_layout_operators()},
          {"Colour", colour_operators()},
          {"Resampling with filter tables", resample_operators()}};
}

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
