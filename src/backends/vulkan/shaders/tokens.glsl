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
