// Operators that draw random numbers.
#include <array>
#include <bit>
#include <cmath>

#include "base/elements.h"
#include "graph/operations/arithmetic.h"
#include "passes/lowering/operator_table.h"

namespace impasto::lowering {
namespace {

/// Returns the node's seed. A node without one hashes the name of its output with FNV-1a, so that no two
/// nodes draw the same numbers.
std::uint64_t seed_of(const Call& call) {
  if (call.has("seed")) return std::bit_cast<std::uint32_t>(call.float32("seed", 0));
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char letter : call.output_name()) hash = (hash ^ letter) * 0x100000001B3;
  return hash;
}

Value draw(const Call& call, Random random, const Shape& shape) {
  ProgramBuilder& builder = call.builder();
  // A node in a loop draws new numbers in each iteration.
  random.seed = seed_of(call) + (static_cast<std::uint64_t>(call.plan().iterations) << 32);
  random.run = builder.run_number();
  Value output = builder.allocate(DataType::Float32, shape);
  random.output = output;
  builder.emit(random);
  return output;
}

Random uniform(const Call& call) {
  const float low = call.float32("low", 0);
  const float high = call.float32("high", 1);
  if (!(low <= high) || !std::isfinite(high - low)) fail("its range is from {} to {}", low, high);
  return {.scale = high - low, .shift = low, .ceiling = std::nextafter(high, low)};
}

Random normal(const Call& call) {
  return {.is_normal = true, .scale = call.float32("scale", 1), .shift = call.float32("mean", 0)};
}

/// Draws a tensor, with the shape and the default type of the input if the node has one.
template <Random (*distribution)(const Call&)>
Value random_fill(const Call& call) {
  const bool is_like = call.has_input(0);
  const DataType type = call.type("dtype", is_like ? call.weights(0).type : DataType::Float32);
  if (!is_float(type)) fail("it gives floats, not {}", name_of(type));
  return cast(draw(call, distribution(call), is_like ? call.weights(0).shape : call.integers("shape")), type);
}

Value bernoulli(const Call& call) {
  const Value& chances = call.input(0);
  const Value hits = map(Op::Less, draw(call, {}, chances.shape), to_float32(chances));
  return cast(hits, call.type("dtype", chances.type));
}

constexpr auto kRandomOperators = std::to_array<Operator>({
    {"Bernoulli", 15, 1, "dtype=<type> seed", bernoulli},
    {"RandomNormal", 1, 0, "dtype=<type> mean scale seed shape", random_fill<normal>},
    {"RandomNormalLike", 1, 1, "dtype=<type> mean scale seed", random_fill<normal>},
    {"RandomUniform", 1, 0, "dtype=<type> high low seed shape", random_fill<uniform>},
    {"RandomUniformLike", 1, 1, "dtype=<type> high low seed", random_fill<uniform>},
});

}  // namespace

Operators random_operators() { return kRandomOperators; }

}  // namespace impasto::lowering
