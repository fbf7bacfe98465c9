#pragma once

#include "runtime/runner.h"
#include "runtime/tiles/schedule.h"

namespace impasto::tiles {

/// Copies each tile's pieces into the arena, runs it, and copies its results out. The totals of folds stay on
/// the device, so a frame in tiles is queued like any other.
std::unique_ptr<Runner> make_tiled_runner(Schedule schedule, Precision precision);

}  // namespace impasto::tiles
