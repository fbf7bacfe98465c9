#include "backends/cuda/attention/arguments.h"

#include <cmath>

namespace impasto::cuda {

AttentionArguments::AttentionArguments(const Dispatch& dispatch, const Attention& attention)
    : bias_count(static_cast<int>(attention.biases.size())),
      scale(attention.scale),
      inverse_scale(1 / attention.scale),
      zeroes_nan(attention.zeroes_nan),
      overflow(dispatch) {
  const MatrixBatch views = batch_of(attention);
  batch = BatchSpace(views);
  output = views.tokens(dispatch, attention.output);
  queries = views.tokens(dispatch, attention.queries);
  keys = views.tokens(dispatch, attention.keys);
  values = views.tokens(dispatch, attention.values);
  std::ranges::transform(attention.biases, biases,
                         [&](const View& bias) { return views.matrices(dispatch, bias); });
  if (attention.mask_flags) mask_flags = views.first_elements(dispatch, *attention.mask_flags);
  if (attention.cosine) {
    temperature = views.first_elements(dispatch, attention.cosine->temperature);
    min_length = attention.cosine->min_length;
  }
}

int head_dim_of(const Attention& attention) {
  return static_cast<int>(std::max(attention.keys.shape.back(), attention.values.shape.back()));
}

MatrixBatch batch_of(const Attention& attention) {
  std::vector<MatrixBatch::Member> others;
  for (const View& bias : attention.biases) others.push_back({bias, 2});
  if (attention.mask_flags) others.push_back({*attention.mask_flags, 0});
  if (attention.cosine) others.push_back({attention.cosine->temperature, 0});
  return {{&attention.output, &attention.queries, &attention.keys, &attention.values}, std::move(others)};
}

bool has_table(const Attention& attention, const Program& program) {
  constexpr float kMaxFactor = 256;
  if (std::ssize(attention.biases) <= (attention.mask_flags ? 1 : 0)) return false;
  const View& bias = attention.biases[0];
  if (bias.type != DataType::Float16 || !program.is_constant(bias) || !has_runs(bias, kVectorWidth) ||
      !(attention.scale >= 1 / kMaxFactor && attention.scale <= kMaxFactor))
    return false;
  // The MMA's zeros would turn an infinite bias into NaN.
  return std::ranges::all_of(program.storages[bias.storage].constant->values<Half>(),
                             [](Half value) { return std::isfinite(static_cast<float>(value)); });
}

}  // namespace impasto::cuda
