// Tests the parsing of /proc and /sys on mock directory trees.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "platform/linux/cgroup.h"
#include "platform/linux/hardware.h"
#include "scratch_folder.h"

namespace impasto {
namespace {

class MachineFiles : public testing::Test {
 protected:
  void put(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text << '\n';
  }

  void join_v2(const std::string& group) const {
    put("proc/self/cgroup", "0::" + group);
    put("proc/self/mountinfo",
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 20 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  }

  /// Puts the controllers on cgroup v1, next to an empty v2 hierarchy. `mounted` is the group at their mount
  /// points.
  void join_v1(const std::string& group, const std::string& mounted) const {
    put("proc/self/cgroup", "5:cpuset:/\n4:memory:" + group + "\n3:cpu,cpuacct:" + group + "\n0::/");
    put("proc/self/mountinfo",
        "29 20 0:25 / /unified rw - cgroup2 cgroup2 rw\n30 20 0:26 / /cpuset rw - cgroup cgroup rw,cpuset\n"
        "31 20 0:27 " +
            mounted +
            " /my\\040memory rw - cgroup cgroup rw,memory\n"
            "32 20 0:28 " +
            mounted + " /cpu rw - cgroup cgroup rw,cpu,cpuacct");
  }

  const ScratchFolder scratch;
  const std::filesystem::path& root = scratch.path();
};

TEST_F(MachineFiles, WithoutLimitsThereAreNone) {
  EXPECT_EQ(cgroup_free_memory(root), std::nullopt);
  join_v2("/job");
  put("cg/job/memory.max", "max");
  put("cg/job/cpu.max", "max 100000");
  EXPECT_EQ(cgroup_free_memory(root), std::nullopt);
  EXPECT_EQ(cgroup_cpu_quota(root), std::nullopt);
  join_v1("/", "/");
  put("my memory/memory.limit_in_bytes", "9223372036854771712");
  put("cpu/cpu.cfs_quota_us", "-1");
  put("cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(cgroup_free_memory(root), std::nullopt);
  EXPECT_EQ(cgroup_cpu_quota(root), std::nullopt);
}

TEST_F(MachineFiles, UseCountsAgainstALimitButCachedFilesDoNot) {
  join_v2("/");
  put("cg/memory.max", "1000");
  put("cg/memory.current", "900");
  put("cg/memory.stat", "anon 600\nfile 300\ninactive_file 200\nactive_file 50");
  EXPECT_EQ(cgroup_free_memory(root), 350);
  put("cg/memory.high", "600");
  EXPECT_EQ(cgroup_free_memory(root), 0);
}

TEST_F(MachineFiles, TheTightestAncestorDecides) {
  join_v2("/user/job");
  put("cg/user/job/memory.max", "500");
  put("cg/user/job/memory.current", "100");
  put("cg/user/memory.max", "2000");
  put("cg/user/memory.current", "1900");
  put("cg/user/job/cpu.max", "400000 100000");
  put("cg/user/cpu.max", "75000 50000");
  EXPECT_EQ(cgroup_free_memory(root), 100);
  EXPECT_EQ(cgroup_cpu_quota(root), 1.5);
}

TEST_F(MachineFiles, Version1IsReadWhereAContainerMountsIt) {
  join_v1("/docker/abc/job", "/docker/abc");
  put("my memory/job/memory.limit_in_bytes", "1000");
  put("my memory/job/memory.usage_in_bytes", "700");
  put("my memory/job/memory.stat", "inactive_file 1\ntotal_inactive_file 100");
  put("cpu/cpu.cfs_quota_us", "200000");
  put("cpu/cpu.cfs_period_us", "100000");
  EXPECT_EQ(cgroup_free_memory(root), 400);
  EXPECT_EQ(cgroup_cpu_quota(root), 2);
  put("my memory/job/memory.stat", "hierarchical_memory_limit 800");
  EXPECT_EQ(cgroup_free_memory(root), 100);
}

TEST_F(MachineFiles, AGroupOutsideTheMountTakesTheMountsLimit) {
  join_v1("/", "/docker/abc");
  put("my memory/memory.limit_in_bytes", "1000");
  EXPECT_EQ(cgroup_free_memory(root), 1000);
}

TEST_F(MachineFiles, OnlyNvidiasDisplayControllersAreGpus) {
  const auto plug = [&](const std::string& slot, const std::string& vendor, const std::string& kind) {
    put("sys/bus/pci/devices/" + slot + "/vendor", vendor);
    put("sys/bus/pci/devices/" + slot + "/class", kind);
  };
  EXPECT_FALSE(has_nvidia_gpu(root));
  plug("0000:00:02.0", "0x8086", "0x030000");
  plug("0000:01:00.1", "0x10de", "0x040300");
  EXPECT_FALSE(has_nvidia_gpu(root));
  plug("0000:01:00.0", "0x10de", "0x030200");
  EXPECT_TRUE(has_nvidia_gpu(root));
}

}  // namespace
}  // namespace impasto
