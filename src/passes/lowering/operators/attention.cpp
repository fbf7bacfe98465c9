// ONNX's Attention and RotaryEmbedding.
#include "passes/lowering/operators/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/operations/arithmetic.h"
#include "graph/operations/constants.h"
#include "graph/operations/indexing.h"
#include "graph/operations/movement.h"
#include "passes/lowering/operator_table.h"
#include "passes/lowering/operators/axes.h"

namespace impasto::lowering {
namespace {

/// Returns an input as [batch, head, position, channel]. One with three axes has its heads packed into the
/// last, and `attribute` gives their number.
Value heads_of(const Call& call, int index, std::string_view attribute) {
  const Value& x = call.input(index);
  return x.rank() == 4 ? x : split_heads(x, call.integer(attribute));
}

/// Returns the keys or the values, appended to those in the KV cache.
Value with_cache(const Call& call, int index, int cache_index) {
  Value x = heads_of(call, index, "kv_num_heads");
  if (call.has_input(cache_index)) {
    require_rank(call.input(cache_index), 4);
    x = concat({call.input(cache_index), x}, 2);
  }
  call.set_output(index, x);
  return x;
}

/// Turns the node's mask into a bias. A mask that is shorter than the keys hides the remaining ones.
Value given_mask(const Value& mask, std::int64_t keys) {
  Value bias = mask.type == DataType::Bool ? mask_bias(mask, kHiddenScore) : cast(mask, DataType::Float32);
  if (bias.rank() == 0 || bias.shape.back() >= keys) return bias;
  return pad_axis(bias, bias.rank() - 1, 0, keys - bias.shape.back(), kHiddenScore);
}

/// Returns which keys each query sees under the causal mask, the sliding window and the sequence lengths.
/// Returns nullopt if the node has none of these.
std::optional<Value> visible_keys(const Call& call, std::int64_t queries, std::int64_t keys) {
  std::optional<Value> visible;
  const auto restrict_to = [&](const Value& more) {
    visible = visible ? map(Op::Min, *visible, more) : more;
  };
  // `first` is the position of the first query among the keys.
  Value first = filled(call.builder(), DataType::Int64, {},
                       call.has_input(4) ? static_cast<double>(call.input(4).shape[2]) : 0);
  if (call.has_input(6)) {
    const Value lengths = along_axis(call.input(6), 0, 4);
    restrict_to(map(Op::Less, iota(call.builder(), keys), lengths));
    if (!call.has_input(4)) first = lengths - static_cast<double>(queries);
  }
  const auto behind = static_cast<double>(call.integer("left_window_size", -1));
  const auto ahead = static_cast<double>(call.flag("is_causal") ? 0 : call.integer("right_window_size", -1));
  if (behind < 0 && ahead < 0) return visible;
  const Value distances = key_distances(call.builder(), queries, keys) - first;
  if (behind >= 0) restrict_to(map(Op::LessEqual, -behind, distances));
  if (ahead >= 0) restrict_to(map(Op::LessEqual, distances, ahead));
  return visible;
}

Value attention(const Call& call) {
  if (call.has_input(4) != call.has_input(5)) fail("it needs both past_key and past_value, or neither");
  AttentionInputs inputs{.queries = heads_of(call, 0, "q_num_heads"),
                         .keys = with_cache(call, 1, 4),
                         .values = with_cache(call, 2, 5),
                         .softcap = call.float32("softcap", 0)};
  if (call.has("scale")) inputs.scale = call.float32("scale", 1);
  const std::int64_t keys = inputs.keys.shape[2];
  if (call.has_input(3)) inputs.biases.push_back(given_mask(call.input(3), keys));
  if (const std::optional<Value> visible = visible_keys(call, inputs.queries.shape[2], keys))
    inputs.biases.push_back(mask_bias(*visible, kHiddenScore));
  inputs.may_hide_rows = !inputs.biases.empty();

  const auto [output, stages] = attend(inputs);
  const DataType type = inputs.queries.type;
  if (call.has_output(3)) {
    const std::int64_t stage = call.integer("qk_matmul_output_mode", 0);
    if (stage < 0 || stage >= std::ssize(stages)) fail("its qk_matmul_output_mode is {}", stage);
    call.set_output(3, cast(stages[stage], type));
  }
  return cast(call.input(0).rank() == 4 ? output : merge_heads(output), type);
}

/// Applies a rotary position embedding (RoPE), which rotates pairs of channels by an angle for each position.
/// A pair is two neighbours if `interleaved`, and else one channel from each half.
Value rotary_embedding(const Call& call) {
  const Value x = heads_of(call, 0, "num_heads");
  const std::int64_t channels = x.shape[3];
  const std::int64_t given = call.integer("rotary_embedding_dim", 0);
  const std::int64_t rotary_channels = given == 0 ? channels : given;
  if (rotary_channels < 0 || rotary_channels > channels || rotary_channels % 2 != 0)
    fail("it cannot turn {} of {} channels", rotary_channels, channels);
  const auto factors = [&](int index) {
    require_rank(call.input(index), 2);
    const Value table = call.has_input(3) ? gather(call.input(index), call.input(3), 0) : call.input(index);
    return reshape(expand(table, {x.shape[0], x.shape[2], rotary_channels / 2}),
                   {x.shape[0], 1, x.shape[2], rotary_channels / 2});
  };
  const Value cosine = factors(1);
  const Value sine = factors(2);

  const int pair_axis = call.flag("interleaved") ? 4 : 3;
  const Value front = slice(x, 3, 0, rotary_channels);
  const Value pairs = pair_axis == 4 ? split_axis(front, 3, rotary_channels / 2, 2)
                                     : split_axis(front, 3, 2, rotary_channels / 2);
  const Value real = pick(pairs, pair_axis, 0);
  const Value imaginary = pick(pairs, pair_axis, 1);
  const Value rotated = concat({insert_axis(real * cosine - imaginary * sine, pair_axis),
                                insert_axis(real * sine + imaginary * cosine, pair_axis)},
                               pair_axis);
  const Value result =
      concat({merge_with_next(rotated, 3), slice(x, 3, rotary_channels, channels - rotary_channels)}, 3);
  return call.input(0).rank() == 4 ? result : merge_heads(result);
}

// The softmax is computed in float32, whatever `softmax_precision` asks for.
constexpr auto kAttentionOperators = std::to_array<Operator>({
    {"Attention", 23, 7,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale "
     "softcap "
     "softmax_precision=<type>",
     attention, 4},
    {"RotaryEmbedding", 23, 4, "interleaved num_heads rotary_embedding_dim", rotary_embedding},
});

}  // namespace

AttentionResult attend(const AttentionInputs& inputs) {
  const Shape& queries = inputs.queries.shape;
  const Shape& keys = inputs.keys.shape;
  const Shape& values = inputs.values.shape;
  if (keys[1] == 0 || queries[1] % keys[1] != 0 || queries[0] != keys[0] || queries[3] != keys[3] ||
      !std::equal(keys.begin(), keys.end() - 1, values.begin())) {
    fail("queries of shape {}, keys of {} and values of {} do not fit each other", to_string(queries),
         to_string(keys), to_string(values));
  }
  // The query heads that share keys get an axis of their own, along which the keys and values broadcast.
  const auto grouped = [&](const Value& x) { return split_axis(x, 1, keys[1], queries[1] / keys[1]); };
  const auto shared = [](const Value& x) { return insert_axis(to_float32(x), 2); };
  const Shape shape{queries[0], queries[1], queries[2], keys[2]};

  AttentionResult result;
  Value scores = matmul(grouped(to_float32(inputs.queries)), move_axis(shared(inputs.keys), 3, 4)) *
                 inputs.scale.value_or(1 / std::sqrt(static_cast<double>(queries[3])));
  const auto end_stage = [&] { result.stages.push_back(reshape(scores, shape)); };
  end_stage();
  if (inputs.softcap > 0) scores = map(Op::Tanh, scores / inputs.softcap) * inputs.softcap;
  end_stage();
  for (const Value& bias : inputs.biases) scores = scores + grouped(expand(bias, shape));
  end_stage();
  scores = softmax(scores, 4);
  if (inputs.may_hide_rows) scores = map(Op::NanToZero, scores);
  end_stage();
  result.output = merge_with_next(matmul(scores, shared(inputs.values)), 1);
  return result;
}

Value split_heads(const Value& x, std::int64_t heads) {
  if (x.rank() != 3 || heads < 1 || x.shape[2] % heads != 0)
    fail("an input of shape {} does not hold {} heads", to_string(x.shape), heads);
  return transpose(split_axis(x, 2, heads, x.shape[2] / heads), {0, 2, 1, 3});
}

Value merge_heads(const Value& x) { return merge_with_next(contiguous(transpose(x, {0, 2, 1, 3})), 2); }

Value mask_bias(const Value& is_visible, double hidden) {
  return compute(Op::Select, {is_visible, 0, hidden}, DataType::Float32, DataType::Float32);
}

Value key_distances(ProgramBuilder& builder, std::int64_t queries, std::int64_t keys) {
  return iota(builder, keys) - insert_axis(iota(builder, queries), 1);
}

Operators attention_operators() { return kAttentionOperators; }

}  // namespace impasto::lowering
