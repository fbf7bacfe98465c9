#include "effects/filters.h"

#include <array>

namespace impasto::effects {

Planes find_edges(GraphWriter& writer, const Planes& colour, const std::string& limit,
                  const std::string& ink) {
  const Size size = colour.size;
  const Planes padded = writer.pad(colour, 1, {size.width + 2, size.height + 2}, "edge");
  const auto cell = [&](int right, int up) { return writer.crop(padded, {1 + right, 1 - up}, size); };
  const auto squared_step = [&](int right) {
    const Planes step =
        writer.affine(writer.apply("Sub", cell(right, 1), {cell(1 - right, 0).name}), kEdgeUnit / kWhite);
    return writer.apply("Mul", step, {step.name});
  };
  const Planes squares = writer.apply("Add", squared_step(0), {squared_step(1).name});
  const Planes sum =
      squares.channels == 1 ? writer.affine(squares, 3) : writer.mix(squares, std::array{1.0, 1.0, 1.0});
  return writer.apply("Where", writer.apply("Less", sum, {limit}), {writer.number(kWhite), ink});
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
