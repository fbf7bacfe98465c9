// Helpers for property-based tests. Tests draw random values from `between`, so that RapidCheck can shrink a
// failing case.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

namespace impasto {

/// Returns a random integer from `low` to `high`, inclusive.
inline int between(int low, int high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

}  // namespace impasto
