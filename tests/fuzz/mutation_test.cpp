// A short, deterministic mutation test of the parsers that the fuzzer covers.
#include <gtest/gtest.h>

#include "base/rng.h"
#include "parsers.h"

namespace impasto::fuzz {
namespace {

std::string mutated(std::string bytes, Rng& rng) {
  // Beyond this offset, the seed files hold only weights.
  constexpr std::int64_t kMaxMutationOffset = 6000;
  const std::string extremes[] = {"\xff\xff\xff\xff\x07", "99999999999", "-1", "0", "nan",
                                  std::string(4, '\0')};
  for (std::int64_t changes = 1 + rng.uniform_index(3); changes > 0 && !bytes.empty(); --changes) {
    const std::int64_t offset = rng.uniform_index(std::min(std::ssize(bytes), kMaxMutationOffset));
    const std::string& extreme = extremes[rng.uniform_index(std::ssize(extremes))];
    switch (rng.uniform_index(8)) {
      case 0: bytes.resize(offset); break;
      case 1: bytes.erase(offset, 1 + rng.uniform_index(8)); break;
      case 2: bytes.insert(offset, extreme); break;
      case 3: bytes.replace(offset, extreme.size(), extreme); break;
      default: bytes[offset] = static_cast<char>(bytes[offset] ^ 1 << rng.uniform_index(8));
    }
  }
  return bytes;
}

using Mutation = testing::TestWithParam<std::size_t>;

TEST_P(Mutation, IsReadOrRefused) {
  constexpr int kRounds = 1500;
  const Parser& parser = parsers()[GetParam()];
  Rng rng(1);
  for (const std::string& sample : parser.seeds()) {
    ASSERT_NO_THROW(parser.read(sample));
    int refused = 0;
    for (int round = 0; round < kRounds; ++round) refused += parser.accepts(mutated(sample, rng)) ? 0 : 1;
    EXPECT_GT(refused, kRounds / 4);
  }
}

INSTANTIATE_TEST_SUITE_P(, Mutation, testing::Range<std::size_t>(0, parsers().size()),
                         [](const auto& each) { return std::string(parsers()[each.param].name); });

}  // namespace
}  // namespace impasto::fuzz
