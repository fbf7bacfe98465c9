// Token attention and channel attention.
#include "backends/reference/kernels.h"
#include "backends/reference/rows.h"

namespace impasto::reference {
namespace {

using Vector = std::vector<double>;
using Matrix = std::vector<Vector>;

Index extended(Index index, std::initializer_list<std::int64_t> more) {
  index.insert(index.end(), more);
  return index;
}

std::int64_t row_of(const Tokens& tokens, const Index& matrix, std::int64_t token, Memory memory) {
  return tokens.indices ? Array(*tokens.indices, memory).get<std::int64_t>(extended(matrix, {token})) : token;
}

Matrix read(const Tokens& tokens, const Index& matrix, Memory memory) {
  Matrix rows;
  for (std::int64_t token = 0; token < tokens.token_count(); ++token) {
    const std::int64_t row = row_of(tokens, matrix, token, memory);
    rows.push_back(row < 0 ? Vector(tokens.shape.back())
                           : read_row(tokens, extended(matrix, {row, 0}), memory));
  }
  return rows;
}

void write(const Tokens& tokens, const Index& matrix, const Matrix& rows, Memory memory) {
  const Array output(tokens, memory);
  for (std::int64_t token = 0; token < tokens.token_count(); ++token) {
    Index index = extended(matrix, {row_of(tokens, matrix, token, memory), 0});
    for (; index.back() < tokens.shape.back(); ++index.back()) output.set(index, rows[token][index.back()]);
  }
}

Matrix transposed(const Matrix& rows) {
  Matrix columns(rows[0].size());
  for (const Vector& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) columns[column].push_back(row[column]);
  }
  return columns;
}

/// Returns the dot product of `vector` with each row, times `scale`.
Vector matvec(const Vector& vector, const Matrix& rows, double scale = 1) {
  Vector result;
  for (const Vector& row : rows) result.push_back(scale * dot(vector, row));
  return result;
}

Matrix with_unit_rows(Matrix rows, double min_length) {
  for (Vector& row : rows) {
    const double length = std::max(std::sqrt(dot(row, row)), min_length);
    for (double& value : row) value /= length;
  }
  return rows;
}

}  // namespace

void run(const Attention& attention, Memory memory) {
  for_each_index(attention.output.batch_shape(), [&](const Index& matrix) {
    const auto factors = [&](const Tokens& tokens) {
      const Matrix rows = read(tokens, matrix, memory);
      return attention.cosine ? with_unit_rows(rows, attention.cosine->min_length) : rows;
    };
    const double temperature =
        attention.cosine ? Array(attention.cosine->temperature, memory).get(matrix) : 1;
    const Matrix keys = factors(attention.keys);
    const Matrix channels = transposed(read(attention.values, matrix, memory));
    const bool skips_mask = attention.mask_flags && Array(*attention.mask_flags, memory).get(matrix) == 0;
    Matrix results;
    for (const Vector& query : factors(attention.queries)) {
      Vector scores = matvec(query, keys, attention.scale * temperature);
      for (const View& bias : std::span(attention.biases).first(attention.biases.size() - int{skips_mask})) {
        std::ranges::transform(scores, read_row(bias, extended(matrix, {std::ssize(results), 0}), memory),
                               scores.begin(), std::plus{});
      }
      const Vector probabilities = softmax_of(scores);
      const bool is_zero = attention.zeroes_nan && std::isnan(probabilities[0]);
      results.push_back(is_zero ? Vector(channels.size()) : matvec(probabilities, channels));
    }
    write(attention.output, matrix, results, memory);
  });
}

void run(const ChannelAttention& attention, Memory memory) {
  for_each_index(attention.output.batch_shape(), [&](const Index& matrix) {
    const auto unit_channels = [&](const Tokens& tokens) {
      return with_unit_rows(transposed(read(tokens, matrix, memory)), attention.min_length);
    };
    Matrix keys = unit_channels(attention.keys);
    keys.resize(keys.size() - attention.padding_channels);
    const double temperature = Array(attention.temperature, memory).get(matrix);
    Matrix probabilities;
    for (const Vector& query : unit_channels(attention.queries))
      probabilities.push_back(softmax_of(matvec(query, keys, temperature)));
    Matrix results;
    for (Vector& token : read(attention.values, matrix, memory)) {
      token.resize(keys.size());
      results.push_back(matvec(token, probabilities));
    }
    write(attention.output, matrix, results, memory);
  });
}

}  // namespace impasto::reference
