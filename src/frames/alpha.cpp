#include "frames/alpha.h"

namespace impasto {
namespace {

/// In pixels. What lies farther off hardly shows in a restoring network's result.
constexpr std::int64_t kReach = 8;
/// Below the smallest alpha of 16 bits, and the smallest share of one pixel in the blur.
constexpr double kNearlyZero = 1e-3;

Planes box_blur(GraphWriter& writer, Planes planes) {
  using Integers = std::vector<std::int64_t>;
  for (const auto& [y, x] : {std::pair<std::int64_t, std::int64_t>{0, kReach}, {kReach, 0}}) {
    planes.name =
        writer.node("AveragePool", {planes.name},
                    {{"kernel_shape", Integers{2 * y + 1, 2 * x + 1}}, {"pads", Integers{y, x, y, x}}});
  }
  return planes;
}

std::string is_positive(GraphWriter& writer, const Planes& planes) {
  return writer.node("Greater", {planes.name, writer.number(kNearlyZero)});
}

}  // namespace

Planes spread_visible_colours(GraphWriter& writer, const Planes& colour, const Planes& alpha) {
  const std::string visible = is_positive(writer, alpha);
  const Planes weight = {writer.cast(visible, DataType::Bool, DataType::Float32), 1, alpha.size};
  const Planes share = box_blur(writer, weight);
  const Planes sum = box_blur(writer, writer.apply("Mul", colour, {weight.name}));
  const Planes mean = writer.apply("Div", sum, {share.name});
  const std::string hidden = writer.node("Where", {is_positive(writer, share), mean.name, colour.name});
  return {writer.node("Where", {visible, colour.name, hidden}), colour.channels, colour.size};
}

Planes restore_hidden_colours(GraphWriter& writer, const Planes& result, const Planes& change,
                              const Planes& alpha) {
  const Planes restored =
      writer.apply("Sub", result, {writer.resize(change, result.size, Interpolation::Linear).name});
  return {writer.node("Where", {is_positive(writer, alpha), result.name, restored.name}), result.channels,
          result.size};
}

}  // namespace impasto
