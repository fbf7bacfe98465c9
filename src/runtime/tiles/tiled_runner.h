#pragma once

#include "runtime/runner.h"
#include "runtime/tiles/schedule.h"

namespace impasto::tiles {

/// Returns a runner that copies each tile's inputs into the arena, runs its plan, and copies its results out.
/// The accumulators of global reductions stay on the device, so a tiled frame is queued like any other.
std::unique_ptr<Runner> make_tiled_runner(Schedule schedule, Precision precision);

}  // namespace impasto::tiles
