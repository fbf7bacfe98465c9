// Arithmetic on the elements along a view's last axis.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "backends/reference/array.h"
#include "graph/convolution.h"

namespace impasto::reference {

/// Returns the elements along the last axis, from `start` on.
template <class T = double>
std::vector<T> read_row(const View& view, Index start, Memory memory) {
  const Array array(view, memory);
  std::vector<T> row;
  for (; start.back() < view.shape.back(); ++start.back()) row.push_back(array.get<T>(start));
  return row;
}

inline double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

inline std::vector<double> softmax_of(std::vector<double> row) {
  const double maximum = std::ranges::max(row);
  double sum = 0;
  for (double& value : row) sum += value = std::exp(value - maximum);
  for (double& value : row) value /= sum;
  return row;
}

inline std::vector<double> normalized(std::vector<double> row, const FusedLayerNorm& norm, Memory memory) {
  const auto length = static_cast<double>(row.size());
  const double mean = norm.centers ? std::reduce(row.begin(), row.end()) / length : 0;
  for (double& value : row) value -= mean;
  const double deviation = std::sqrt(dot(row, row) / length + norm.epsilon);
  for (std::int64_t i = 0; i < std::ssize(row); ++i) {
    row[i] = (norm.keeps_mean ? row[i] + mean : row[i]) / deviation;
    if (norm.gain) row[i] *= Array(*norm.gain, memory).get({i});
    if (norm.bias) row[i] += Array(*norm.bias, memory).get({i});
  }
  return row;
}

}  // namespace impasto::reference
