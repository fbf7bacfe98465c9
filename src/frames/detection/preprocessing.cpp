#include "frames/detection/preprocessing.h"

#include <algorithm>
#include <cmath>

namespace impasto::detection {
namespace {

/// The map `input * gain + offset` from the model's input to a later value, averaged over the channels.
struct Rescaling {
  double gain = 1;
  double offset = 0;

  Rescaling then(double next_gain, double next_offset) const {
    return {gain * next_gain, offset * next_gain + next_offset};
  }
  ValueRange of(ValueRange range) const { return {range.low * gain + offset, range.high * gain + offset}; }
};

/// Returns whether a range has about the width and the centre of a normalisation's. The means and deviations
/// of data sets differ by less than this tolerance, and the standard normalisations by more.
bool is_near(ValueRange range, const Normalization& normalization) {
  const ValueRange other = normalization.extremes();
  const double width = other.high - other.low;
  const double ratio = (range.high - range.low) / width;
  return ratio > 0.7 && ratio < 1.4 &&
         std::abs(range.low + range.high - other.low - other.high) < 0.3 * width;
}

/// Propagates a rescaling through a 1x1 convolution with a diagonal matrix, which is the MeanShift layer of
/// EDSR and its successors.
std::optional<Rescaling> propagate_mean_shift(const GraphIndex& index, const Node& node, Rescaling before) {
  const Tensor* weights = index.constant(node, 1);
  if (weights == nullptr || weights->shape() != Shape{3, 3, 1, 1}) return std::nullopt;
  const std::vector<double> matrix = index.numbers(node, 1);
  if (std::ranges::count(matrix, 0) != 6 || matrix[0] * matrix[4] * matrix[8] == 0) return std::nullopt;
  const std::vector<double> bias = index.numbers(node, 2);
  return before.then(3 * mean_of(matrix), bias.empty() ? 0 : mean_of(bias));
}

/// Propagates a rescaling through a node that reads it as input number `input_index`. Returns nothing if the
/// node's output is no longer a rescaled image.
std::optional<Rescaling> propagate(const GraphIndex& index, const Node& node, std::size_t input_index,
                                   Rescaling before) {
  const std::string& op = node.op;
  if (op == "Concat" || (input_index == 0 && preserves_range(node))) return before;
  if (op == "Conv") return propagate_mean_shift(index, node, before);
  if (op == "Affine")
    return before.then(float_attribute(node, "alpha").value_or(1), float_attribute(node, "beta").value_or(0));
  if (op == "ImageScaler") {
    const auto found = node.attributes.find("bias");
    const auto* bias =
        found == node.attributes.end() ? nullptr : std::get_if<std::vector<float>>(&found->second);
    const std::vector<double> offsets =
        bias != nullptr ? std::vector<double>(bias->begin(), bias->end()) : std::vector<double>();
    return before.then(float_attribute(node, "scale").value_or(1), offsets.empty() ? 0 : mean_of(offsets));
  }
  const std::vector<double> numbers =
      input_index < 2 ? index.numbers(node, 1 - input_index) : std::vector<double>();
  if (numbers.empty()) return std::nullopt;
  const double number = mean_of(numbers);
  if (op == "Add") return before.then(1, number);
  if (op == "Mul") return before.then(number, 0);
  if (op == "Sub" && input_index == 0) return before.then(1, -number);
  if (op == "Div" && input_index == 0) return before.then(1 / number, 0);
  return std::nullopt;
}

/// Returns the range that an 8-bit `QuantizeLinear` can represent, which calibration has fitted to real
/// images.
std::optional<ValueRange> quantised_range(const GraphIndex& index, const Node& node) {
  const std::vector<double> scale = index.numbers(node, 1);
  const Tensor* zero = index.constant(node, 2);
  if (scale.size() != 1 || (zero != nullptr && (zero->count() != 1 || size_of(zero->type()) != 1)))
    return std::nullopt;
  const double lowest_code = zero != nullptr && zero->type() == DataType::Int8 ? -128 : 0;
  const double zero_point = zero != nullptr ? index.numbers(node, 2)[0] : 0;
  // A symmetric quantiser has negative codes even for images without negative values.
  if (zero_point == lowest_code + 128 && lowest_code < 0) return std::nullopt;
  return ValueRange{(lowest_code - zero_point) * scale[0], (lowest_code + 255 - zero_point) * scale[0]};
}

/// Returns the input range that `map` converts to a different standard normalisation, if there is one.
std::optional<Normalization> normalization_before(Rescaling map, const Normalization& imagenet) {
  const std::array normalised{Normalization::unit(),          Normalization::symmetric(),
                              Normalization{{-0.5, 0.5}},     Normalization::bytes(),
                              Normalization::centred_bytes(), imagenet};
  for (const Normalization& raw :
       {Normalization::unit(), Normalization::bytes(), Normalization::symmetric()}) {
    const ValueRange range = map.of(raw.range);
    if (is_near(range, raw)) return std::nullopt;  // The graph does not normalise its input.
    if (std::ranges::any_of(normalised, [&](const Normalization& each) { return is_near(range, each); }))
      return raw;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Normalization> normalization_from_preprocessing(const GraphIndex& index,
                                                              const std::string& input,
                                                              const Normalization& imagenet) {
  std::unordered_map<std::string_view, Rescaling> rescaled{{input, {}}};
  for (const Node& node : index.graph().nodes) {
    const auto read =
        std::ranges::find_if(node.inputs, [&](const std::string& name) { return rescaled.contains(name); });
    if (read == node.inputs.end()) continue;
    const Rescaling before = rescaled[*read];
    if (const auto after = propagate(index, node, read - node.inputs.begin(), before)) {
      for (const std::string& output : node.outputs) rescaled[output] = *after;
    } else if (node.op == "QuantizeLinear") {
      const std::optional<ValueRange> range = quantised_range(index, node);
      for (const Normalization& each :
           {Normalization::unit(), Normalization::bytes(), Normalization::symmetric(), imagenet}) {
        if (range && is_near(*range, {before.of(each.extremes())})) return each;
      }
      return normalization_before(before, imagenet);
    } else if (is_linear_layer(node) || node.op == "DynamicQuantizeLinear") {
      return normalization_before(before, imagenet);
    }
  }
  return std::nullopt;
}

}  // namespace impasto::detection
