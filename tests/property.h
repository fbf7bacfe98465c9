// Property tests. They draw their choices from `between`, which lets RapidCheck shrink a failing case.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

namespace impasto {

/// From `low` to `high`, both included.
inline int between(int low, int high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

}  // namespace impasto
