// The tokens of one matrix of a batch, for both kinds of attention.

FLAG(43, kHasIndices);

/// The matrix's place in the batch, which the includer sets.
Position batch;

/// Returns the row of the view that holds a token. It is negative for a token of zeros.
int row_of(Tokens tokens, int token) {
  if (!kHasIndices || tokens.indices.batch.data == 0) return token;
  return int(InWord(element(tokens.indices.batch.data,
                            offset_of(batch, tokens.indices.batch) + token * tokens.indices.row_stride, 4))
                 .v);
}

int offset_of(Matrices view, int row, int channel) {
  return offset_of(batch, view.batch) + row * view.row_stride + channel * view.column_stride;
}

/// Returns a vector of a token's channels. It is zeros past the last channel, and for the tokens from `end`
/// on.
uvec4 load_token_vector(Tokens tokens, int token, int end, int vector, int channels, int access) {
  const Matrices view = tokens.values;
  const int row = row_of(tokens, min(token, end - 1));
  const int channel = vector * kVectorElements;
  const int offset = offset_of(view, max(row, 0), channel < channels ? channel : 0);
  return load_vector(view.batch.data, offset, view.column_stride,
                     row < 0 || token >= end ? 0 : channels - channel, access);
}
