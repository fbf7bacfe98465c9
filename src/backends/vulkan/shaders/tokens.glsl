// The tokens of one matrix of a batch, for both kinds of attention.

FLAG(43, kHasIndices);
/// Whether all tokens are aligned vectors of the shader's operands.
FLAG(49, kHasWholeVectors);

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

/// A vector of a token's channels whose load may be in flight. It is masked only where it is used, since that
/// waits for the load.
struct FetchedVector {
  uvec4 words;
  bool exists;
};

/// Starts to load a vector. It will be zeros past the last channel, and for the tokens from `end` on.
FetchedVector fetch_vector(Tokens tokens, int token, int end, int vector, int channels, int access) {
  const Matrices view = tokens.values;
  const int row = row_of(tokens, min(token, end - 1));
  const int channel = vector * kVectorElements;
  const bool exists = (!kHasIndices || row >= 0) && token < end && channel < channels;
  const int offset = offset_of(view, max(row, 0), channel < channels ? channel : 0);
  return FetchedVector(
      kHasWholeVectors ? InWord4(element(view.batch.data, offset, 16 / kVectorElements)).v
                       : load_vector(view.batch.data, offset, view.column_stride, channels - channel, access),
      exists);
}

uvec4 masked(FetchedVector fetched) { return fetched.exists ? fetched.words : uvec4(0); }

#ifdef MATRICES
/// Stores a vector of fp16, which starts at one of the `channels` of a token.
void store_vector(Tokens tokens, int token, int channel, int channels, int access, uvec4 vector) {
  const Matrices view = tokens.values;
  const int offset = offset_of(view, row_of(tokens, token), channel);
  if (kHasWholeVectors) {
    OutWord4(element(view.batch.data, offset, 2)).v = vector;
    return;
  }
  store_halves(view.batch.data, offset, view.column_stride, channels - channel, access, vector.xy);
  if (channel + 4 < channels)
    store_halves(view.batch.data, offset + 4 * view.column_stride, view.column_stride, channels - channel - 4,
                 access, vector.zw);
}
#endif
