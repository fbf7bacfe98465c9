// Scaled dot-product attention, in the steps that fusion joins into the `Attention` primitive.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "passes/lowering/call.h"

namespace impasto::lowering {

/// The bias that hides a key from a query.
constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();

/// All are [batch, head, position, channel]. Several heads of the queries may share one of the keys and
/// values.
struct AttentionInputs {
  Value queries;
  Value keys;
  Value values;
  std::optional<double> scale;  ///< By default, one over the root of the queries' channels.
  double softcap = 0;
  std::vector<Value> biases;   ///< Each broadcasts to [batch, head, query, key].
  bool may_hide_rows = false;  ///< Whether a query may see no key. Its result is then zero.
};

struct AttentionResult {
  Value output;  ///< [batch, head, query, channel]
  /// The scores [batch, head, query, key] after the scale, the soft cap, the biases and the softmax.
  std::vector<Value> stages;
};

AttentionResult attend(const AttentionInputs& inputs);

/// Turns [batch, position, head * channel] into [batch, head, position, channel].
Value split_heads(const Value& x, std::int64_t heads);
/// The reverse of `split_heads`.
Value merge_heads(const Value& x);

/// The bias that is 0 where `is_visible`, and `hidden` elsewhere.
Value mask_bias(const Value& is_visible, double hidden);
/// The int64 matrix [query, key] of how far each key lies after each query.
Value key_distances(ProgramBuilder& builder, std::int64_t queries, std::int64_t keys);

}  // namespace impasto::lowering
