#include <numeric>

#include "backends/conformance.h"

namespace impasto {
namespace {

/// Makes tokens [window, head, token, channel] that index random pixels of an image.
class Windows {
 public:
  Windows(Case& data, int head_dim)
      : data_(data), windows_(data.between(1, 5)), heads_(data.between(1, 3)), head_dim_(head_dim) {}

  Shape batch(std::initializer_list<std::int64_t> more = {}) const {
    Shape shape{windows_, heads_};
    shape.insert(shape.end(), more);
    return shape;
  }

  /// Returns input tokens, some of which are zero padding, as where a window overlaps the border.
  Tokens input(int tokens) {
    std::vector<std::int32_t> rows = shuffled_rows(tokens);
    for (std::int32_t& row : rows) row = data_.one_in(10) ? -1 : row;
    return picked(data_.input({std::ssize(rows), heads_ * head_dim_}, Arrangement::Aligned), rows);
  }

  Tokens output(int tokens) {
    const std::vector<std::int32_t> rows = shuffled_rows(tokens);
    return picked(data_.output({std::ssize(rows), heads_ * head_dim_}, Arrangement::Aligned), rows);
  }

 private:
  std::vector<std::int32_t> shuffled_rows(int tokens) {
    std::vector<std::int32_t> rows(windows_ * tokens);
    std::iota(rows.begin(), rows.end(), 0);
    data_.shuffle(rows);
    return rows;
  }

  Tokens picked(const View& pixels, const std::vector<std::int32_t>& rows) {
    const std::int64_t count = std::ssize(rows);
    Tokens tokens = broadcast(permuted(*reshaped(pixels, {count, heads_, head_dim_}), {1, 0, 2}),
                              batch({count, head_dim_}));
    tokens.indices =
        broadcast(data_.indices({windows_, 1, count / windows_}, rows), batch({count / windows_}));
    return tokens;
  }

  Case& data_;
  std::int64_t windows_;
  std::int64_t heads_;
  std::int64_t head_dim_;
};

Attention::Cosine any_cosine(Case& data, const Shape& batch) {
  const Shape heads = batch.empty() ? Shape{} : Shape{batch.back()};
  return {data.one_of({1e-12F, 2.0F}), broadcast(data.constant(heads, {2, 10}), batch)};
}

TEST_P(Conformance, Attention) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    Case data = start(seed);
    const Shape batch = data.any_shape(data.between(0, 3), 4);
    const auto matrices = [&](std::int64_t rows, std::int64_t columns) {
      Shape shape = batch;
      shape.insert(shape.end(), {rows, columns});
      return shape;
    };
    const int queries = data.one_of({1, 49, 64, data.between(2, 200)});
    const int keys = data.one_of({1, 49, 64, data.between(2, 300)});
    const int head_dim = data.one_of({4, 30, 32, 64, 72});
    const int width = data.one_in(3) ? data.between(1, 128) : head_dim;
    Attention attention{data.input(matrices(queries, head_dim), data.any_arrangement()),
                        data.input(matrices(keys, head_dim), data.any_arrangement()),
                        data.input(matrices(keys, width), data.any_arrangement()),
                        data.one_of({1.0F, 0.125F})};
    for (int left = data.between(0, Attention::kMaxBiases); left > 0; --left) {
      const Shape own = data.one_of({matrices(queries, keys), Shape{queries, keys}, Shape{keys}});
      attention.biases.push_back(
          broadcast(data.input(own, data.any_arrangement(), {-5, 5}), matrices(queries, keys)));
    }
    attention.output = data.output(matrices(queries, width), data.any_arrangement());
    if (seed % 4 == 1) attention.cosine = any_cosine(data, batch);
    if (accepts(attention)) check(data, attention, Agreement::Gemm);
  }
}

TEST_P(Conformance, AttentionInWindows) {
  for (unsigned seed = 0; seed < 45; ++seed) {
    Case data = start(seed);
    Windows windows(data, data.one_of({16, 30, 32, 64}));
    const int queries = data.one_of({49, 64, 96, 144, 256});
    const int keys = data.one_of({queries, 200});
    const Shape scores = windows.batch({queries, keys});
    Attention attention{windows.input(queries), windows.input(keys), windows.input(keys), 0.25F};
    const Shape table{scores[1], queries, keys};
    attention.biases = {
        broadcast(seed % 3 == 0 ? data.input(table, Arrangement::Dense, {-5, 5})
                                : data.constant(table, {-5, 5}, data.activation_type()),
                  scores),
        broadcast(data.input({scores[0], 1, queries, keys}, Arrangement::Dense, {-9, 0}), scores)};
    // The mask has no zeros, so the test shows that it is skipped exactly where the flags say.
    std::vector<std::int32_t> flags(scores[0]);
    for (std::int32_t& flag : flags) flag = data.one_of({0, std::bit_cast<std::int32_t>(1.0F)});
    attention.mask_flags = broadcast(data.indices({scores[0], 1}, flags), windows.batch());
    attention.mask_flags->type = DataType::Float32;
    attention.output = windows.output(queries);
    if (seed % 4 == 1) attention.cosine = any_cosine(data, windows.batch());
    if (accepts(attention)) check(data, attention, Agreement::Gemm);
  }
}

TEST_P(Conformance, AttentionUnderAHugeMask) {
  Case data = start(1);
  const auto tokens = [&] { return data.input({70, 32}); };
  // The mask swamps the scores, so all keys weigh the same.
  const View mask =
      broadcast(data.input({1}, Arrangement::Dense, {-3e38, -2e38}, DataType::Float32), {70, 70});
  const Attention attention{.queries = tokens(),
                            .keys = tokens(),
                            .values = tokens(),
                            .biases = {mask},
                            .output = data.output({70, 32})};
  if (accepts(attention)) check(data, attention, Agreement::Gemm);
}

TEST_P(Conformance, ChannelAttention) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    Case data = start(seed);
    const int head_dim = data.one_of({5, 16, 30, 48});
    const int count = data.one_of({64, data.between(1, 200), 1500});
    Windows windows(data, head_dim);
    const bool picks = data.one_in(2);
    const auto input = [&] {
      return picks ? windows.input(count)
                   : data.input(windows.batch({count, head_dim}), data.any_arrangement());
    };
    const ChannelAttention attention{
        input(),
        input(),
        input(),
        1e-12F,
        broadcast(data.input({windows.batch()[1]}, Arrangement::Dense, {1, 20}), windows.batch()),
        picks ? windows.output(count) : data.output(windows.batch({count, head_dim}), data.any_arrangement()),
        data.one_of({0, 0, 2})};
    if (accepts(attention)) check(data, attention, Agreement::Gemm);
  }
}

}  // namespace
}  // namespace impasto
