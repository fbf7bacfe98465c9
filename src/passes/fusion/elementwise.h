#pragma once

#include "graph/program.h"

namespace impasto {

/// Whether the step writes enough neighbouring elements at a time to fill vectors. Else two steps may be
/// faster.
bool has_long_runs(const Elementwise& map);

/// The same step, indexed as `view`, which covers the storage that the step writes.
std::optional<Elementwise> reindexed_as_output(const Elementwise& map, const View& view);

/// A step that reads all of another's result, indexed as that result is.
struct Follower {
  Elementwise map;
  int leader = 0;  ///< Which input that result is.
};

/// `written` covers a storage that `map` reads.
std::optional<Follower> as_follower(const View& written, const Elementwise& map, const Program& program);

/// The input with the most different elements.
int main_input(const Elementwise& map);

/// `reader`, computing for itself what `producer` writes.
std::optional<Elementwise> inlined(const Elementwise& producer, const Elementwise& reader,
                                   const Program& program);

}  // namespace impasto
