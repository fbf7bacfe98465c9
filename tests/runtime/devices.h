#pragma once

#include <cstdlib>

#include "runtime/helpers.h"

namespace impasto {

/// The parameter is a device's name.
class OnEachDevice : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    try {
      queue_.emplace(Device(GetParam()));
    } catch (const Error& error) {
      if (std::getenv("IMPASTO_REQUIRE_CUDA") != nullptr) FAIL() << error.what();
      GTEST_SKIP() << error.what();
    }
  }

  const Queue& queue() const { return *queue_; }

 private:
  std::optional<Queue> queue_;
};

}  // namespace impasto
