// The built-in kernels, which are not part of a network: weight interpolation, feedback noise, optical flow
// and frame interpolation. Every back end implements them.
//
// Each kernel is a struct of plain parameters, whose pointers are device addresses. Its `operator()` defines
// what one work item does, and work items may run in any order. A back end that compiles C++ runs that code
// as it is, and any other supplies a shader for each struct.
#pragma once

#include <cstdint>
#include <variant>

#include "backends/builtins/frame_interpolation.h"
#include "backends/builtins/lerp_weights.h"
#include "backends/builtins/noise.h"
#include "backends/builtins/optical_flow.h"

namespace impasto {

struct BuiltinLaunch {
  std::variant<builtins::LerpWeights, builtins::FillNoise, builtins::Downsample, builtins::RefineFlow,
               builtins::MergeFlows, builtins::FollowFlow, builtins::PackGuides, builtins::DilateGuides,
               builtins::SearchGuides, builtins::InterpolatePlane>
      kernel;
  std::int64_t work_items = 0;
};

}  // namespace impasto
