#include "frames/detection/structure.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/elements.h"
#include "frames/signature/ranges.h"

namespace impasto::detection {
namespace {

/// The mean square of each row of a layer's weights, where a row is one index of the first axis.
struct RowEnergies {
  explicit RowEnergies(const Tensor& weights) : length(weights.count() / weights.shape()[0]) {
    const Tensor floats = weights.converted(DataType::Float32);
    for (std::int64_t row = 0; row < weights.shape()[0]; ++row) {
      double energy = 0;
      for (const double weight : floats.values<float>().subspan(row * length, length)) {
        energy += weight * weight;
        fourth_moment += weight * weight * weight * weight / static_cast<double>(weights.count());
      }
      rows.push_back(energy / static_cast<double>(length));
    }
  }

  /// Returns the variance of the row energies, divided by the variance that i.i.d. weights would produce.
  double dispersion() const {
    const double mean = mean_of(rows);
    double variance = 0;
    for (const double energy : rows) variance += (energy - mean) * (energy - mean);
    variance /= static_cast<double>(rows.size() - 1);
    return variance * static_cast<double>(length) / (fourth_moment - mean * mean);
  }

  std::int64_t length;
  std::vector<double> rows;
  double fourth_moment = 0;
};

const Tensor* weights_of(const GraphIndex& index, const Node& node) {
  const Tensor* weights = is_linear_layer(node) ? index.constant(node, 1) : nullptr;
  const bool is_matrix =
      weights != nullptr && is_float(weights->type()) && weights->shape().size() >= 2 && weights->count() > 0;
  return is_matrix ? weights : nullptr;
}

}  // namespace

bool looks_untrained(const GraphIndex& index) {
  constexpr int kLayers = 12;
  constexpr std::int64_t kMinSide = 8;
  constexpr std::int64_t kMaxWeights = 1 << 20;
  int seen = 0;
  double chi_squared = 0;
  for (const Node& node : index.graph().nodes) {
    const Tensor* weights = weights_of(index, node);
    if (weights == nullptr || weights->count() > kMaxWeights) continue;
    const std::int64_t rows = weights->shape()[0];
    if (std::min(rows, weights->count() / rows) < kMinSide) continue;
    // The divisor is the sampling variance of the logarithm of a variance that is estimated from this many
    // rows.
    chi_squared +=
        std::pow(std::log(RowEnergies(*weights).dispersion()), 2) / (2.0 / static_cast<double>(rows - 1));
    if (++seen == kLayers) break;
  }
  return seen > 0 && chi_squared < seen + 4 * std::sqrt(2 * seen);
}

bool has_global_skip(const GraphIndex& index, const std::string& input, const std::string& output) {
  std::unordered_set<std::string_view> copies{input};
  const auto is_copy = [&](const std::string& name) { return copies.contains(name); };
  for (const Node& node : index.graph().nodes) {
    const bool is_pointwise = std::ranges::count(std::array{"Add", "Clip", "Concat", "Div", "Mul", "Sub"},
                                                 std::string_view(node.op)) > 0;
    if (is_pointwise ? std::ranges::any_of(node.inputs, is_copy)
                     : preserves_range(node) && is_copy(node.inputs[0]))
      copies.insert(node.outputs.begin(), node.outputs.end());
  }
  return is_copy(output);
}

bool ends_with_large_constants(const GraphIndex& index, const std::string& output) {
  constexpr double kLarge = 4;
  const auto has_large = [&](const Node& node, std::size_t input) {
    return std::ranges::any_of(index.numbers(node, input),
                               [](double each) { return std::abs(each) > kLarge; });
  };
  std::unordered_set<const Node*> visited{nullptr};
  for (std::vector pending{index.producer(output)}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!visited.insert(node).second) continue;
    if (is_linear_layer(*node)) {
      if (has_large(*node, 2)) return true;
      const Tensor* weights = weights_of(index, *node);
      if (weights == nullptr) continue;
      const RowEnergies energies(*weights);
      if (mean_of(energies.rows) * static_cast<double>(energies.length) > kLarge * kLarge) return true;
      continue;
    }
    const bool is_move = preserves_range(*node);
    for (std::size_t input = 0; input < (is_move ? 1 : node->inputs.size()); ++input) {
      if (has_large(*node, input)) return true;
      pending.push_back(index.producer(node->inputs[input]));
    }
  }
  return false;
}

bool has_bottleneck(const Program& lowered, std::int64_t side) {
  // Squeeze-and-excite also has layers of one pixel, but with no more values than a feature map has channels.
  constexpr int kMaxChannels = 2048;
  return std::ranges::any_of(lowered.steps, [&](const Step& step) {
    const auto* conv = std::get_if<Convolution>(&step.primitive);
    if (conv == nullptr) return false;
    const std::int64_t latent = std::max(conv->output.shape[Row], conv->output.shape[Column]);
    if (conv->rows.taps == 1 || conv->columns.taps == 1)
      return latent == 1 && std::max(conv->input_channels(), conv->output_channels()) > kMaxChannels;
    return side >= 32 * latent || (latent <= 4 && side >= 16 * latent);
  });
}

}  // namespace impasto::detection
