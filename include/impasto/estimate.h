#pragma once

#include "impasto/session.h"

namespace impasto {

/// Returns the plan that `Session::prepare` would return for these inputs, as a dry run that keeps no
/// session. On the CPU it skips weight packing, which takes most of the time and memory of planning.
PlanInfo estimate_plan(const Model& model, const Device& device, const NamedTensors& inputs,
                       const SessionOptions& options = {});

}  // namespace impasto
