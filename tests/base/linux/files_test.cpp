// Tests files with Linux's links, permissions and signals.
#include <csignal>

#include "base/files_fixture.h"

namespace impasto {
namespace {

namespace fs = std::filesystem;

TEST_F(Files, LinksAndPermissionsSurviveTheCommit) {
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(file, kPrivate);
  fs::create_symlink("file", folder / "link");
  AtomicFile output(folder / "link");
  put(output, "new");
  output.commit();
  EXPECT_EQ(content(file), "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(fs::status(file).permissions(), kPrivate);
}

TEST_F(Files, AnInterruptedProgramLeavesNothingBehind) {
  if (!open_unnamed(folder)) GTEST_SKIP() << "this file system has no unnamed files";
  const auto write_until_interrupted = [&] {
    AtomicFile output(file);
    put(output, "new");
    std::raise(SIGTERM);
  };
  EXPECT_EXIT(write_until_interrupted(), testing::KilledBySignal(SIGTERM), "");
  EXPECT_EQ(content(file), "old");
  EXPECT_EQ(file_count(), 1);
}

}  // namespace
}  // namespace impasto
