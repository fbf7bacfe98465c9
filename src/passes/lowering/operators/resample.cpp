// `impasto.Resample`, which resamples with explicit filter tables, for filters that Resize does not have.
#include <algorithm>
#include <array>

#include "graph/operations/constants.h"
#include "graph/operations/images.h"
#include "passes/lowering/operator_table.h"

namespace impasto::lowering {
namespace {

/// Reads a filter table from two inputs of [output, tap]: the positions that each output reads, and their
/// weights.
Resample::Axis table_of(const Call& call, int first, std::int64_t extent) {
  const Value& positions = call.input(first);
  const Value& weights = call.input(first + 1);
  if (positions.rank() != 2 || positions.shape != weights.shape || positions.count() == 0)
    fail("{} and {} are not the shapes of a table", to_string(positions.shape), to_string(weights.shape));
  Resample::Axis table{.taps = static_cast<int>(positions.shape[1]), .weights = read<float>(weights)};
  for (const std::int64_t position : read<std::int64_t>(positions)) {
    if (position < 0 || position >= extent)
      fail("the position {} is outside an axis of extent {}", position, extent);
    table.positions.push_back(static_cast<std::int32_t>(position));
  }
  return table;
}

Value resample_by_tables(const Call& call) {
  const Value& x = call.input(0);
  if (x.rank() != 4) fail("it takes 4 axes, not the shape {}", to_string(x.shape));
  const Value image =
      resample(to_image(to_float32(x)), table_of(call, 1, x.shape[2]), table_of(call, 3, x.shape[3]));
  return cast(from_image(image, 4), x.type);
}

constexpr auto kResampleOperators =
    std::to_array<Operator>({{"impasto.Resample", 1, 5, "", resample_by_tables}});

}  // namespace

Operators resample_operators() { return kResampleOperators; }

}  // namespace impasto::lowering
