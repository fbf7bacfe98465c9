// The entry point of all test programs. It checks for the GPUs first, since tests skip a missing device, and
// most use the device "auto", which would hide one.
#include <gmock/gmock.h>

#include <cstdlib>
#include <iostream>
#include <string>
#include <utility>

#include "impasto/device.h"
#include "impasto/error.h"

namespace {

/// The exit status that CTest reports as a skip.
constexpr int kSkipped = 77;

/// Fails each test before its body runs.
class MissingDevice final : public testing::EmptyTestEventListener {
 public:
  explicit MissingDevice(std::string reason) : reason_(std::move(reason)) {}

  void OnTestStart(const testing::TestInfo& /*test*/) override { FAIL() << reason_; }

 private:
  std::string reason_;
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  for (const auto& [name, variable] :
       {std::pair("cuda", "IMPASTO_REQUIRE_CUDA"), {"vulkan", "IMPASTO_REQUIRE_VULKAN"}}) {
    try {
      const impasto::Device gpu(name);
    } catch (const impasto::Error& error) {
      std::cout << "The tests on " << name << " cannot run: " << error.what() << '\n';
      const char* automatic = std::getenv("IMPASTO_DEVICE");
      if (std::getenv(variable) == nullptr && automatic != nullptr && automatic == std::string(name))
        return kSkipped;
      if (std::getenv(variable) != nullptr)
        testing::UnitTest::GetInstance()->listeners().Append(
            new MissingDevice(std::string(variable) + " is set, but " + error.what()));
    }
  }
  return RUN_ALL_TESTS();
}
