#pragma once

#include <optional>

#include "runtime/helpers.h"

namespace impasto {

/// A fixture whose parameter is a device name. The CPU gets two threads on any machine, since the arena size
/// depends on the thread count.
class OnEachDevice : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    try {
      queue_.emplace(Device(GetParam(), /*threads=*/2));
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  const Queue& queue() const { return *queue_; }

 private:
  std::optional<Queue> queue_;
};

}  // namespace impasto
