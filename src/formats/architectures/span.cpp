// SPAN, the Swift Parameter-free Attention Network (Wan et al., 2024).
#include <algorithm>

#include "base/fail.h"
#include "formats/architectures/architectures.h"

namespace impasto::architectures {
namespace {

constexpr std::int64_t kTaps = 9;

/// Adds the product of the matrices `a` and `b` to `sum`. Each row of `a` has `inner` elements.
void add_product(std::span<const float> a, std::span<const float> b, std::span<float> sum,
                 std::size_t inner) {
  const std::size_t columns = b.size() / inner;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const std::span from = b.subspan(i % inner * columns, columns);
    const std::span to = sum.subspan(i / inner * columns, columns);
    for (std::size_t column = 0; column < columns; ++column) to[column] += a[i] * from[column];
  }
}

Tensor load_as(const Module& tensor, const Shape& shape) {
  const Tensor loaded = tensor.load();
  if (loaded.shape() != shape || loaded.type() != DataType::Float32)
    fail("a tensor of {} stands where one of {} belongs", to_string(loaded.shape()), to_string(shape));
  return loaded;
}

/// A layer is trained as 1x1, 3x3 and 1x1 convolutions beside a 1x1 shortcut. All are linear, so they merge
/// into one. The file has a merged copy too, which is stale unless the trainer has just validated.
Value reparameterized_conv(const Module& layer, const Value& x) {
  if (!layer.has("sk")) return layer["eval_conv"].conv(x);
  layer.ignore("eval_conv");
  const Module chain = layer["conv"];
  const std::int64_t inputs = x.channels();
  const std::int64_t expanded = chain["0.weight"].extent(0);
  const std::int64_t hidden = chain["1.weight"].extent(0);
  const std::int64_t outputs = chain["2.weight"].extent(0);
  const Tensor expand = load_as(chain["0.weight"], {expanded, inputs, 1, 1});
  const Tensor expand_bias = load_as(chain["0.bias"], {expanded});
  const Tensor spatial = load_as(chain["1.weight"], {hidden, expanded, 3, 3});
  const Tensor reduce = load_as(chain["2.weight"], {outputs, hidden, 1, 1});
  const Tensor shortcut = load_as(layer["sk.weight"], {outputs, inputs, 1, 1});
  const Tensor shortcut_bias = load_as(layer["sk.bias"], {outputs});

  Tensor bias = load_as(chain["2.bias"], {outputs});
  add_product(reduce.values<float>(), load_as(chain["1.bias"], {hidden}).values<float>(),
              bias.values<float>(), hidden);
  std::vector<float> reduced(outputs * expanded * kTaps);
  add_product(reduce.values<float>(), spatial.values<float>(), reduced, hidden);

  Tensor weight(DataType::Float32, {outputs, inputs, 3, 3});
  std::vector<float> tap(expanded);
  for (std::int64_t o = 0; o < outputs; ++o) {
    bias.values<float>()[o] += shortcut_bias.values<float>()[o];
    for (std::int64_t t = 0; t < kTaps; ++t) {
      for (std::int64_t e = 0; e < expanded; ++e) tap[e] = reduced[(o * expanded + e) * kTaps + t];
      std::vector<float> row(inputs);
      if (t == kTaps / 2)
        std::ranges::copy(shortcut.values<float>().subspan(o * inputs, inputs), row.begin());
      add_product(tap, expand.values<float>(), row, expanded);
      add_product(tap, expand_bias.values<float>(), bias.values<float>().subspan(o, 1), expanded);
      for (std::int64_t i = 0; i < inputs; ++i) weight.values<float>()[(o * inputs + i) * kTaps + t] = row[i];
    }
  }
  return layer.conv(x, weight, bias);
}

struct SpanBlock {
  Value result;
  Value first_activation;
};

SpanBlock parameter_free_attention(const Module& block, const Value& x) {
  const Value first = reparameterized_conv(block["c1_r"], x).silu();
  const Value third = reparameterized_conv(block["c3_r"], reparameterized_conv(block["c2_r"], first).silu());
  return {(third + x) * (third.sigmoid() - 0.5), first};
}

}  // namespace

Value span(const Module& net) {
  const Value input = net[net.has("conv_1.sk") ? "conv_1.sk" : "conv_1.eval_conv"].input();
  net.ignore("no_norm");
  const Value shallow =
      reparameterized_conv(net["conv_1"], net.has("no_norm") ? input : (input - div2k_mean(input)) * 255);
  const SpanBlock first = parameter_free_attention(net["block_1"], shallow);
  SpanBlock last = first;
  for (int number = 2; number <= 6; ++number)
    last = parameter_free_attention(net[fmt::format("block_{}", number)], last.result);
  const Value deep = reparameterized_conv(net["conv_2"], last.result);
  const Value x = net["upsampler.0"].conv(
      net["conv_cat"].conv(concat({shallow, deep, first.result, last.first_activation}, 1)));
  return x.pixel_shuffle(shuffle_factor(x.channels(), input.channels()));
}

}  // namespace impasto::architectures
