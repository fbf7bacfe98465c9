#pragma once

#include "graph/program.h"

namespace impasto {

/// The same step, indexed as `view`, which covers the storage that the step writes.
std::optional<Elementwise> reindexed_as_output(const Elementwise& map, const View& view);

/// `reader`, computing for itself what `producer` writes.
std::optional<Elementwise> inlined(const Elementwise& producer, const Elementwise& reader,
                                   const Program& program);

}  // namespace impasto
