// Pooling, resampling and grid sampling.
#include <algorithm>
#include <limits>

#include "backends/reference/kernels.h"

namespace impasto::reference {
namespace {

/// Returns the input positions of output `index`'s taps that lie in `[begin, end)`.
std::vector<std::int64_t> taps_within(const Pool::Axis& axis, std::int64_t index, std::int64_t begin,
                                      std::int64_t end) {
  std::vector<std::int64_t> positions;
  for (std::int64_t tap = 0; tap < axis.taps; ++tap) {
    const std::int64_t position = index * axis.stride + axis.origin + tap * axis.dilation;
    if (position >= begin && position < end) positions.push_back(position);
  }
  return positions;
}

double counted_taps(const Pool::Axis& axis, std::int64_t index) {
  return static_cast<double>(taps_within(axis, index, axis.counted_begin, axis.counted_end).size());
}

}  // namespace

void run(const Pool& pool, Memory memory) {
  const Array input(pool.input, memory);
  const Array output(pool.output, memory);
  for_each_index({output.extent(Batch), output.extent(Row), output.extent(Column)}, [&](const Index& pixel) {
    const auto rows = taps_within(pool.rows, pixel[Row], 0, input.extent(Row));
    const auto columns = taps_within(pool.columns, pixel[Column], 0, input.extent(Column));
    const double count = counted_taps(pool.rows, pixel[Row]) * counted_taps(pool.columns, pixel[Column]);
    for (std::int64_t channel = 0; channel < output.extent(Channel); ++channel) {
      double sum = 0;
      double maximum = -std::numeric_limits<double>::infinity();
      for (const std::int64_t row : rows) {
        for (const std::int64_t column : columns) {
          const double value = input.get({pixel[Batch], row, column, channel});
          sum += value;
          maximum = std::max(maximum, value);
        }
      }
      output.set({pixel[Batch], pixel[Row], pixel[Column], channel},
                 pool.kind == Pool::Kind::Max ? maximum : sum / count);
    }
  });
}

void run(const Resample& resample, Memory memory) {
  const Array input(resample.input, memory);
  const Array output(resample.output, memory);
  const Resample::Axis& rows = resample.rows;
  const Resample::Axis& columns = resample.columns;
  const auto sample = [&](const Index& pixel, std::int64_t channel) {
    double sum = 0;
    for (std::int64_t y = pixel[Row] * rows.taps; y < (pixel[Row] + 1) * rows.taps; ++y) {
      for (std::int64_t x = pixel[Column] * columns.taps; x < (pixel[Column] + 1) * columns.taps; ++x) {
        const double value = input.get({pixel[Batch], rows.positions[y], columns.positions[x], channel});
        sum += value * rows.weights[y] * columns.weights[x];
      }
    }
    return sum;
  };
  for_each_index(resample.output.shape, [&](const Index& index) {
    const double value = sample(index, index[Channel]);
    if (!resample.shades) return output.set(index, value);
    output.set(index, std::nearbyint(value * sample(index, index[Channel] + output.extent(Channel))));
  });
}

void run(const GridSample& sample, Memory memory) {
  const Array input(sample.input, memory);
  const auto grid = [&] { return Array(sample.grid, memory); };
  const Array output(sample.output, memory);
  for_each_index(sample.output.shape, [&](const Index& index) {
    const auto coordinate = [&](int axis) {
      if (sample.coordinates.empty())
        return grid().get<float>({index[Batch], index[Row], index[Column], axis});
      const auto& [terms, factors, offset] = sample.coordinates[axis];
      double sum = offset;
      for (std::size_t i = 0; i < terms.size(); ++i)
        sum += factors[i] * Array(terms[i], memory).get({index[Batch], index[Row], index[Column]});
      return static_cast<float>(sum);
    };
    const SampleAxis::Taps across = sample.columns.taps(coordinate(0));
    const SampleAxis::Taps down = sample.rows.taps(coordinate(1));
    double sum = 0;
    for (const int y : {0, 1}) {
      for (const int x : {0, 1}) {
        sum += input.get({index[Batch], down.positions[y], across.positions[x], index[Channel]}) *
               down.weights[y] * across.weights[x];
      }
    }
    output.set(index, sum);
  });
}

}  // namespace impasto::reference
