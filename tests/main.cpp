// The entry point of all test programs. It checks for a GPU first, since most tests use the device "auto",
// which would hide a missing one.
#include <gmock/gmock.h>

#include <cstdlib>
#include <iostream>
#include <string>
#include <utility>

#include "impasto/device.h"
#include "impasto/error.h"

namespace {

/// Fails each test before its body runs.
class MissingDevice final : public testing::EmptyTestEventListener {
 public:
  explicit MissingDevice(std::string reason) : reason_(std::move(reason)) {}

  void OnTestStart(const testing::TestInfo& /*test*/) override {
    FAIL() << "IMPASTO_REQUIRE_CUDA is set, but " << reason_;
  }

 private:
  std::string reason_;
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  try {
    const impasto::Device gpu("cuda");
  } catch (const impasto::Error& error) {
    if (std::getenv("IMPASTO_REQUIRE_CUDA") != nullptr) {
      testing::UnitTest::GetInstance()->listeners().Append(new MissingDevice(error.what()));
    } else {
      std::cout << "GPU tests are skipped, and the others use the CPU: " << error.what() << '\n';
    }
  }
  return RUN_ALL_TESTS();
}
