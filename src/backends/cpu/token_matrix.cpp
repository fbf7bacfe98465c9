#include "backends/cpu/token_matrix.h"

namespace impasto::cpu {

void TokenMatrix::read(const Microkernels& simd, Rows<float> to, Index tokens, Index channels) const {
  if (rows.has_rows()) return simd.gather_rows(rows.rows(), indices, to, tokens, channels);
  if (indices == nullptr) return copy_2d(simd, rows, Box::of(to), tokens, channels);
  for (Index token = 0; token < tokens; ++token) {
    if (indices[token] < 0) {
      std::fill_n(to[token], channels, 0.0F);
    } else {
      copy_2d(simd, rows.from(0, indices[token], 0), Box::of(to).from(0, token, 0), 1, channels);
    }
  }
}

void TokenMatrix::write(const Microkernels& simd, Rows<float> from, Index tokens, Index channels) const {
  if (indices == nullptr) return copy_2d(simd, Box::of(from), rows, tokens, channels);
  if (rows.has_rows()) return simd.scatter_rows(from, indices, rows.rows(), tokens, channels);
  for (Index token = 0; token < tokens; ++token)
    copy_2d(simd, Box::of(from).from(0, token, 0), rows.from(0, indices[token], 0), 1, channels);
}

bool has_contiguous_indices(std::initializer_list<const Tokens*> operands) {
  return std::ranges::all_of(operands, [](const Tokens* tokens) {
    return !tokens->indices || tokens->token_count() == 1 || tokens->indices->strides.back() == 1;
  });
}

}  // namespace impasto::cpu
