// Lowers scaled dot-product attention to the steps that fusion merges into the `Attention` primitive.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "passes/lowering/call.h"

namespace impasto::lowering {

/// The bias that masks a key from a query.
constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();

/// The queries, keys and values are [batch, head, position, channel]. Several query heads may share one key
/// and value head (grouped-query attention).
struct AttentionInputs {
  Value queries;
  Value keys;
  Value values;
  std::optional<double> scale;  ///< The scale of the scores. The default is `1 / sqrt(head size)`.
  double softcap = 0;
  std::vector<Value> biases;  ///< The additive biases, each of which broadcasts to [batch, head, query, key].
  bool may_hide_rows = false;  ///< Whether all keys of a query may be masked. Its result is then zero.
};

struct AttentionResult {
  Value output;  ///< The result, as [batch, head, query, channel].
  /// The scores [batch, head, query, key] after each stage: the scale, the soft cap, the biases and the
  /// softmax.
  std::vector<Value> stages;
};

AttentionResult attend(const AttentionInputs& inputs);

/// Turns [batch, position, head * channel] into [batch, head, position, channel].
Value split_heads(const Value& x, std::int64_t heads);
/// Inverts `split_heads`.
Value merge_heads(const Value& x);

/// Returns the bias that is 0 where `is_visible`, and `hidden` elsewhere.
Value mask_bias(const Value& is_visible, double hidden);
/// Returns the int64 matrix [query, key] of each key's position minus each query's.
Value key_distances(ProgramBuilder& builder, std::int64_t queries, std::int64_t keys);

}  // namespace impasto::lowering
