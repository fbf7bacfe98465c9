// Tests what only Windows has: files that are locked while open, its named pipes, and job objects.
#include <gmock/gmock.h>

#include <condition_variable>
#include <thread>

#include "base/files_fixture.h"
#include "impasto/error.h"
#include "platform/memory.h"
#include "platform/pipes.h"
#include "platform/processor.h"
#include "platform/windows/job.h"

namespace impasto {
namespace {

/// Opens a file as most players and viewers do, so that it can be neither written nor replaced.
OwnedHandle hold(const std::filesystem::path& file) {
  return own_handle(
      CreateFileW(file.c_str(), GENERIC_READ, FILE_SHARE_READ, nullptr, OPEN_EXISTING, 0, nullptr));
}

TEST_F(Files, OneThatIsOpenElsewhereIsRefusedBeforeAnyWork) {
  const OwnedHandle player = hold(file);
  EXPECT_THROW(AtomicFile{file}, Error);
}

TEST_F(Files, OneThatIsOpenedMeanwhileCostsNoResult) {
  AtomicFile output(file);
  put(output, "new");
  const OwnedHandle player = hold(file);
  EXPECT_THAT([&] { output.commit(); }, testing::ThrowsMessage<Error>(testing::HasSubstr("file.new")));
  EXPECT_EQ(content(file), "old");
  EXPECT_EQ(content(folder / "file.new"), "new");
}

TEST_F(Files, TheCommitOutwaitsAVirusScanner) {
  AtomicFile output(file);
  put(output, "new");
  const std::jthread scanner([handle = hold(file)]() mutable {
    Sleep(20);
    handle.reset();
  });
  output.commit();
  EXPECT_EQ(content(file), "new");
}

TEST_F(Files, AnUnnamedOneVanishesWithItsHandle) {
  ASSERT_TRUE(open_unnamed(folder));
  EXPECT_EQ(file_count(), 1);
}

class NamedPipe : public testing::Test {
 protected:
  const std::filesystem::path name = LR"(\\.\pipe\impasto-)" + std::to_wstring(GetCurrentProcessId());
  FileHandle server{open_stream(own_handle(CreateNamedPipeW(name.c_str(), PIPE_ACCESS_OUTBOUND,
                                                            PIPE_TYPE_BYTE, 1, 4096, 4096, 0, nullptr)),
                                "wb"),
                    std::fclose};
};

TEST_F(NamedPipe, CarriesEveryByteUntilItsWriterCloses) {
  // The pipe takes one client, so these must not connect to it.
  EXPECT_TRUE(is_pipe(name));
  EXPECT_FALSE(file_id(name));
  const FileHandle client = open_file(name, OpenMode::Read);
  ASSERT_TRUE(client);
  EXPECT_FALSE(unread_bytes(client.get()));
  std::vector<std::byte> sent(100'000);
  for (std::size_t index = 0; index < sent.size(); ++index) sent[index] = static_cast<std::byte>(index);
  const std::jthread writer([&] {
    EXPECT_TRUE(write_unbuffered(server.get(), sent));
    FlushFileBuffers(handle_of(server.get()));
    server.reset();
  });
  std::vector<std::byte> received(sent.size() + 1);
  received.resize(read_unbuffered(client.get(), received, {}));
  EXPECT_EQ(received, sent);
}

TEST_F(NamedPipe, AStopEndsAReadThatWaits) {
  const FileHandle client = open_file(name, OpenMode::Read);
  ASSERT_TRUE(client);
  std::size_t count = 1;
  std::jthread reader([&](const std::stop_token& stop) {
    std::byte never[1];
    count = read_unbuffered(client.get(), never, stop);
  });
  Sleep(20);
  reader.request_stop();
  reader.join();
  EXPECT_EQ(count, 0);
}

// MinGW-w64's own condition variables hang within a few hundred of these rounds.
TEST(ConditionVariables, LoseNoWakeUp) {
  for (int round = 0; round < 1000; ++round) {
    std::mutex mutex;
    std::condition_variable_any changed;
    int jobs = 0;
    std::vector<std::jthread> workers(1 + round % 2);
    for (std::jthread& worker : workers) {
      worker = std::jthread([&](const std::stop_token& stop) {
        for (std::unique_lock lock(mutex); changed.wait(lock, stop, [&] { return jobs > 0; });) --jobs;
      });
    }
    for (int job = 0; job < round % 7; ++job) {
      {
        const std::scoped_lock lock(mutex);
        ++jobs;
      }
      changed.notify_one();
      if (round % 3 != 0) std::this_thread::yield();
    }
    workers.clear();
    ASSERT_EQ(jobs, 0);
  }
}

TEST(ConditionVariables, TimeOutAndNotBefore) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  EXPECT_FALSE(std::condition_variable().wait_until(lock, deadline, [] { return false; }));
  EXPECT_GE(std::chrono::steady_clock::now(), deadline);
}

TEST(NarrowPaths, AreUtf8BothWays) {
  const std::string name = "é 画像 🎨.png";
  EXPECT_EQ(std::filesystem::path(name).native(), L"é 画像 🎨.png");
  EXPECT_EQ(std::filesystem::path(name).string(), name);
  EXPECT_THROW(std::filesystem::path("\xE9.png"), std::filesystem::filesystem_error);
}

TEST(Job, TheTightestMemoryLimitCounts) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job{.ProcessMemoryLimit = 1000, .JobMemoryLimit = 700};
  EXPECT_EQ(job_free_memory(job, 100), SIZE_MAX);
  job.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_PROCESS_MEMORY;
  EXPECT_EQ(job_free_memory(job, 100), 900);
  job.BasicLimitInformation.LimitFlags |= JOB_OBJECT_LIMIT_JOB_MEMORY;
  EXPECT_EQ(job_free_memory(job, 100), 600);
  EXPECT_EQ(job_free_memory(job, 800), 0);
}

TEST(Job, OnlyAHardCapOnItsRateTakesCoresAway) {
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION job{};
  job.CpuRate = 2000;
  EXPECT_EQ(job_cores(job, 16), 16);
  job.ControlFlags = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE;
  EXPECT_EQ(job_cores(job, 16), 16);
  job.ControlFlags |= JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
  EXPECT_EQ(job_cores(job, 16), 4);
}

TEST(Machine, ReportsItsMemoryCacheAndCores) {
  MEMORYSTATUSEX system{.dwLength = sizeof(system)};
  GlobalMemoryStatusEx(&system);
  EXPECT_THAT(available_memory(), testing::AllOf(testing::Gt(0), testing::Le(system.ullTotalPageFile)));
  EXPECT_GE(l2_cache_bytes(), 128 << 10);

  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  SetProcessAffinityMask(GetCurrentProcess(), own & -own);
  EXPECT_EQ(available_cores(), 1);
  SetProcessAffinityMask(GetCurrentProcess(), own);
}

}  // namespace
}  // namespace impasto
