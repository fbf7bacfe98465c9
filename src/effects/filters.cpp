#include "effects/filters.h"

#include <array>

namespace impasto::effects {

Planes find_edges(GraphWriter& writer, const Planes& colour, const std::string& threshold,
                  const std::string& intensity) {
  // In float64, which no precision rounds: a pixel that crosses the threshold changes the whole result.
  const auto wide = [&](const std::string& value) {
    return writer.cast(value, DataType::Float32, DataType::Float64);
  };
  const Size size = colour.size;
  Planes padded = writer.pad(colour, 1, {size.width + 2, size.height + 2}, "edge");
  padded.name = wide(padded.name);
  std::string sum;
  for (std::int64_t channel = 0; channel < 3; ++channel) {
    const Planes plane = writer.channels(padded, channel % padded.channels, 1);
    const auto cell = [&](int right, int up) { return writer.crop(plane, {1 + right, 1 - up}, size).name; };
    for (const int right : {0, 1}) {
      const std::string difference = writer.node("Sub", {cell(right, 1), cell(1 - right, 0)});
      const std::string square = writer.node("Mul", {difference, difference});
      sum = sum.empty() ? square : writer.node("Add", {sum, square});
    }
  }
  const std::string limit = writer.node("Mul", {wide(threshold), wide(writer.number(kWhite))});
  const std::string is_edge = writer.node("GreaterOrEqual", {writer.node("Sqrt", {sum}), limit});
  return {
      writer.node("Where", {is_edge, writer.node("Sub", {writer.number(1), intensity}), writer.number(1)}), 1,
      size};
}

Planes fed_back(GraphWriter& writer, const Planes& output, const std::string& rate, const Planes& noise) {
  constexpr double kGrey = kWhite / 2;
  constexpr double kLimit = 100;  // Holds a loop that runs away.
  const Planes next =
      writer.apply("Add", writer.apply("Mul", writer.affine(output, 1 / kGrey, -1), {rate}), {noise.name});
  return writer.affine(writer.clamp(next, -kLimit, kLimit), kGrey, kGrey);
}

Planes stillness(GraphWriter& writer, const Planes& now, const Planes& before) {
  using Numbers = std::vector<std::int64_t>;
  constexpr double kNoiseLevels = 10;
  constexpr double kPlainChange = 16;  // In those.
  const Planes change = writer.clamp(writer.affine(writer.apply("Sub", now, {before.name}), 1 / kNoiseLevels),
                                     -kPlainChange, kPlainChange);
  const Planes squares =
      writer.mix(writer.apply("Mul", change, {change.name}), std::array{1 / 3.0, 1 / 3.0, 1 / 3.0});
  const Planes nearby{writer.node("AveragePool", {squares.name},
                                  {{"kernel_shape", Numbers{5, 5}}, {"pads", Numbers{2, 2, 2, 2}}}),
                      1, now.size};
  return writer.apply("Exp", writer.apply("Neg", nearby));
}

Planes crossfade(GraphWriter& writer, const Planes& from, const Planes& to, const std::string& share) {
  const Planes way = writer.apply("Mul", writer.apply("Sub", to, {from.name}), {share});
  return {writer.node("Add", {way.name, from.name}), std::max(from.channels, to.channels), from.size};
}

}  // namespace impasto::effects
