// Helpers for fusing element-wise steps with their producers.

#pragma once

#include "graph/program.h"

namespace impasto {

/// Whether the step's innermost merged axis is long enough to vectorise. If not, two steps may be faster.
bool has_long_runs(const Elementwise& map);

/// Returns the same step, indexed as `view`, which covers the storage that the step writes.
std::optional<Elementwise> reindexed_as_output(const Elementwise& map, const View& view);

/// An element-wise step that reads all of a producer's result, and is indexed as that result is.
struct Consumer {
  Elementwise map;
  int producer_input = 0;  ///< The index of the input that is the producer's result.
};

/// Reindexes `map` as a consumer of `written`, which covers a storage that `map` reads.
std::optional<Consumer> as_consumer(const View& written, const Elementwise& map, const Program& program);

/// Returns the index of the input with the most distinct elements.
int main_input(const Elementwise& map);

/// Returns `reader` with `producer` inlined into it.
std::optional<Elementwise> inlined(const Elementwise& producer, const Elementwise& reader,
                                   const Program& program);

}  // namespace impasto
