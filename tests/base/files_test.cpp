// Tests what files do alike on every system.
#include <numeric>

#include "base/files_fixture.h"
#include "base/text.h"
#include "impasto/error.h"

namespace impasto {
namespace {

TEST_F(Files, TheOldFileStaysUntilTheCommit) {
  for (const bool commits : {false, true}) {
    AtomicFile output(file);
    put(output, "new");
    EXPECT_EQ(content(file), "old");
    if (commits) output.commit();
  }
  EXPECT_EQ(content(file), "new");
  EXPECT_EQ(file_count(), 1);
}

TEST_F(Files, ALargeReadKeepsItsChunksInOrder) {
  std::vector<std::uint32_t> numbers(5'000'001);
  std::iota(numbers.begin(), numbers.end(), 0);
  AtomicFile large(folder / "large");
  large.write(std::as_bytes(std::span(numbers)));
  large.commit();
  std::vector<std::uint32_t> rest(numbers.size() - 3);
  InputFile(folder / "large").read(3 * sizeof(std::uint32_t), std::as_writable_bytes(std::span(rest)));
  EXPECT_TRUE(std::ranges::equal(rest, std::span(numbers).subspan(3)));
}

TEST_F(Files, ReadingPastTheEndFails) {
  InputFile input(file);
  std::byte two[2];
  input.read(1, two);
  EXPECT_EQ(two[1], std::byte{'d'});
  EXPECT_THROW(input.read(2, two), Error);
  EXPECT_THROW(input.read(UINT64_MAX, two), Error);
}

TEST_F(Files, OffsetsHave64Bits) {
  constexpr std::int64_t kFar = (std::int64_t{1} << 32) + 5;
  AtomicFile sparse(folder / "sparse");
  ASSERT_EQ(seek(sparse.stream(), kFar, SEEK_SET), kFar);
  put(sparse, "z");
  sparse.commit();
  InputFile input(folder / "sparse");
  ASSERT_EQ(input.size(), kFar + 1);
  std::byte last[1];
  input.read(kFar, last);
  EXPECT_EQ(last[0], std::byte{'z'});
}

TEST_F(Files, AResultThatCannotTakeItsPlaceIsKeptBesideIt) {
  for (const auto if_blocked : {AtomicFile::IfBlocked::Discard, AtomicFile::IfBlocked::Keep}) {
    std::filesystem::remove_all(folder / "a.png");
    AtomicFile output(folder / "a.png");
    put(output, "new");
    std::filesystem::create_directories(folder / "a.png" / "in the way");
    EXPECT_THROW(output.commit(if_blocked), Error);
  }
  EXPECT_EQ(content(folder / "a.new.png"), "new");
  EXPECT_EQ(file_count(), 3);
}

TEST_F(Files, HaveOneIdentityUnderAnyPath) {
  std::filesystem::create_hard_link(file, folder / "twin");
  std::ofstream(folder / "other") << "old";
  EXPECT_TRUE(is_same_file(file, folder / "twin"));
  EXPECT_TRUE(is_same_file(folder, folder / "."));
  EXPECT_FALSE(is_same_file(file, folder / "other"));
  EXPECT_FALSE(is_same_file(folder / "missing", folder / "missing"));
  EXPECT_EQ(resolved(folder / "." / "missing" / "a"), resolved(folder) / "missing" / "a");
}

TEST(Paths, AreUtf8AsText) {
  EXPECT_EQ(utf8_path("caf\xC3\xA9"), std::filesystem::path(u8"café"));
  EXPECT_EQ(utf8(u8"café"), "caf\xC3\xA9");
}

}  // namespace
}  // namespace impasto
