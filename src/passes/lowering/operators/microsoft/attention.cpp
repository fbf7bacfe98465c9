// ONNX Runtime's attention operators, without the KV caches and rotary embeddings of language models.
#include "passes/lowering/operators/attention.h"

#include <algorithm>
#include <array>

#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/axes.h"
#include "passes/lowering/operators/quantized.h"

namespace impasto::lowering {
namespace {

/// Returns which keys a mask leaves visible, in a shape that broadcasts to [batch, head, query, key]. A mask
/// is [batch, key] or [batch, query, key], or a vector with the end of each sequence, optionally followed by
/// the start of each.
Value unmasked_keys(const Value& mask, std::int64_t batch, std::int64_t keys) {
  if (mask.rank() == 2 || mask.rank() == 3) {
    const Value shown = insert_axis(map(Op::Less, 0, mask), 1);
    return mask.rank() == 2 ? insert_axis(shown, 1) : shown;
  }
  if (mask.shape != Shape{batch} && mask.shape != Shape{2 * batch})
    fail("a mask of shape {} is not supported", to_string(mask.shape));
  const auto bounds = [&](std::int64_t first) {
    return along_axis(cast(slice(mask, 0, first, batch), DataType::Int64), 0, 4);
  };
  const Value positions = iota(*mask.builder, keys);
  const Value before_end = map(Op::Less, positions, bounds(0));
  return mask.count() == batch ? before_end
                               : map(Op::Min, before_end, map(Op::LessEqual, bounds(batch), positions));
}

/// Applies the attributes that all these operators share, and returns the attention's result as [batch,
/// query, head * channel].
Value masked_attention(const Call& call, AttentionInputs inputs, const std::optional<Value>& mask,
                       const std::optional<Value>& bias) {
  if (call.flag("do_rotary")) fail("its rotary embedding is not supported");
  if (const float scale = call.float32("scale", 0); scale != 0) inputs.scale = scale;
  const std::int64_t keys = inputs.keys.shape[2];
  if (bias) inputs.biases.push_back(to_float32(*bias));
  if (mask) {
    inputs.biases.push_back(mask_bias(unmasked_keys(*mask, inputs.queries.shape[0], keys),
                                      call.float32("mask_filter_value", -10000)));
  }
  if (call.flag("unidirectional")) {
    const Value distances = key_distances(call.builder(), inputs.queries.shape[2], keys);
    inputs.biases.push_back(mask_bias(map(Op::LessEqual, distances, 0), kHiddenScore));
  }
  return merge_heads(attend(inputs).output);
}

/// Returns the queries, keys and values of self-attention, from one packed QKV projection by `weights`.
AttentionInputs projected(const Call& call, const Value& x, const Value& weights) {
  Value packed = matmul(x, weights);
  if (call.has_input(2)) packed = packed + call.input(2);
  require_rank(packed, 3);
  const std::int64_t channels = packed.shape[2];
  const Shape sizes = call.integers("qkv_hidden_sizes", Shape(3, channels / 3));
  if (sizes.size() != 3 || std::ranges::min(sizes) < 1 || std::ranges::max(sizes) > channels ||
      sizes[0] + sizes[1] + sizes[2] != channels)
    fail("its {} channels do not make queries, keys and values of {}", channels, to_string(sizes));
  const auto part = [&](std::int64_t first, std::int64_t count) {
    return split_heads(slice(packed, 2, first, count), call.integer("num_heads"));
  };
  return {part(0, sizes[0]), part(sizes[0], sizes[1]), part(sizes[0] + sizes[1], sizes[2])};
}

Value packed_attention(const Call& call) {
  if (call.has_input(4)) fail("its cache of past keys is not supported");
  return masked_attention(call, projected(call, call.input(0), call.weights(1)), call.optional_input(3),
                          call.optional_input(5));
}

Value quantized_attention(const Call& call) {
  const AttentionInputs inputs =
      projected(call, dequantized_input(call, {0, 3, 6}), dequantized_input(call, {1, 4, 7}, -1));
  return masked_attention(call, inputs, call.optional_input(5), std::nullopt);
}

/// Returns the queries, keys or values (`part` is 0, 1 or 2) of a MultiHeadAttention, as [batch, head,
/// position, channel]. The first input may pack all three, or the second the last two, as [batch, position,
/// head, part, channel].
Value attention_part(const Call& call, int part) {
  const int index = call.has_input(part) ? part : call.has_input(1) ? 1 : 0;
  const Value& x = call.input(index);
  if (index == part && x.rank() != 5) return x.rank() == 4 ? x : split_heads(x, call.integer("num_heads"));
  if (x.rank() != 5 || x.shape[3] != 3 - index)
    fail("an input of shape {} does not pack its parts", to_string(x.shape));
  return transpose(pick(x, 3, part - index), {0, 2, 1, 3});
}

Value multi_head_attention(const Call& call) {
  std::array<Value, 3> parts;
  std::int64_t first = 0;  // The bias concatenates the channels of all three parts.
  for (int index = 0; index < 3; ++index) {
    Value& part = parts[index] = attention_part(call, index);
    const std::int64_t channels = part.shape[1] * part.shape[3];
    // Keys and values that arrive with their heads split already include their bias.
    if (call.has_input(3) && !(call.has_input(index) && call.input(index).rank() == 4)) {
      const Value& bias = call.input(3);
      if (bias.rank() != 1 || bias.count() < first + channels)
        fail("its bias has the shape {}", to_string(bias.shape));
      const Value biased = merge_heads(part) + slice(bias, 0, first, channels);
      part = split_heads(biased, part.shape[1]);
    }
    first += channels;
  }
  return masked_attention(call, {parts[0], parts[1], parts[2]}, call.optional_input(4),
                          call.optional_input(5));
}

constexpr auto kMicrosoftAttentionOperators = std::to_array<Operator>({
    {"com.microsoft.Attention", 1, 6,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim "
     "scale unidirectional",
     packed_attention},
    {"com.microsoft.MultiHeadAttention", 1, 6, "mask_filter_value num_heads scale unidirectional",
     multi_head_attention},
    {"com.microsoft.QAttention", 1, 8,
     "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
     quantized_attention},
});

}  // namespace

Operators microsoft_attention_operators() { return kMicrosoftAttentionOperators; }

}  // namespace impasto::lowering
