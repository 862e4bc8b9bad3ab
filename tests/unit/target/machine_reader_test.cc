#include "target/machine_reader.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace torchtrace {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// A /proc and a cgroup hierarchy, made of plain files.
class MachineReaderTest : public testing::Test {
 protected:
  void SetUp() override {
    Write("proc/meminfo", "MemTotal: 1000 kB\nMemFree: 400 kB\nActive: 7 kB\nActive(anon): 5 kB\n");
    Write("proc/zoneinfo", "  pagesets\n    cpu: 0\n      count: 3\n    cpu: 1\n      count: 4\n");
  }
  void TearDown() override { fs::remove_all(root_); }

  void Write(const std::string& name, const std::string& text) {
    fs::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }

  void Mount(const char* root, const char* type_and_options) {
    Write("proc/self/mountinfo", fmt::format("1 0 0:1 / /none rw - cgroup cgroup rw,cpu\n"
                                             "2 0 0:2 {} {}/c\\040g rw shared:4 - {}\n",
                                             root, root_.string(), type_and_options));
  }

  void AddProcess(int pid, const std::string& cgroups, int kib) {
    const std::string folder = fmt::format("proc/{}/", pid);
    Write(folder + "stat",
          fmt::format("{} (a) b) S 1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 77 4096 {} 0\n", pid, kib));
    Write(folder + "cgroup", cgroups);
    Write(folder + "status", "VmLib:\t 4 kB\nVmPTE:\t 8 kB\n");
    Write(folder + "smaps_rollup",
          fmt::format("Pss_Anon: {} kB\nPss_File: 2 kB\nPss_Shmem: 1 kB\nSwapPss: 5 kB\n", kib));
  }

  absl::StatusOr<MachineReader> Open(const std::string& cgroup = "") {
    return MachineReader::Open(cgroup, root_ / "proc");
  }

  const fs::path root_ = fs::canonical(testing::TempDir()) / fmt::format("machine-{}", getpid());
};

TEST_F(MachineReaderTest, ReadsTheTotalsAndAProcessWithNoCgroups) {
  AddProcess(9, "", 100);
  Write("proc/net/sockstat", "TCP: inuse 1 mem 30\nUDP: inuse 0 mem 2\nFRAG: memory 9\n");
  Write("proc/9/maps", "1-2 r-xp 0 0:0 1 /lib/libtorch_cpu.so\n");
  const MachineReading reading = *Open()->Read(std::nullopt);
  EXPECT_EQ(reading.system.used(), 600 * 1024);
  EXPECT_EQ(reading.system.on_page_lists, 7 * 1024);
  EXPECT_EQ(reading.system.free_lists, 7 * getpagesize());
  EXPECT_EQ(reading.system.sockets, 32 * getpagesize());
  ASSERT_EQ(reading.processes.size(), 1);
  const ProcessReading& process = reading.processes[0];
  EXPECT_EQ(process.command, "a) b");
  EXPECT_EQ(process.started, 77);
  EXPECT_EQ(process.kinds.value_or(MemoryKinds{}).resident(), 111 * 1024);
  EXPECT_TRUE(process.has_libtorch);
  EXPECT_THAT(reading.warnings,
              testing::ElementsAre(HasSubstr("/proc hides"), HasSubstr("no limits")));
  EXPECT_THAT(RemedyOf(Open("/a").status()), HasSubstr("leave out --cgroup"));
}

TEST_F(MachineReaderTest, Version2) {
  Mount("/", "cgroup2 cgroup2 rw");
  Write("c g/pod/memory.current", "900\n");
  Write("c g/pod/memory.max", "1000\n");
  Write("c g/pod/job/cgroup.procs", "");
  Write("c g/pod/job/memory.current", "800\n");
  Write("c g/pod/job/memory.max", "max\n");
  Write("c g/pod/job/memory.stat",
        "file 550\nshmem 50\ninactive_file 300\nactive_file 200\nslab_reclaimable 20\n");
  Write("c g/pod/job/plain/cgroup.procs", "");
  AddProcess(8, "0::/pod/jobless\n", 1);
  AddProcess(9, "1:cpu:/x\n0::/pod/job/plain\n", 1);
  for (const std::string& name : {std::string("pod/job/"), (root_ / "c g/pod/job").string()}) {
    const MachineReading reading = *Open(name)->Read(std::nullopt);
    EXPECT_EQ(reading.scope, "/pod/job");
    EXPECT_EQ(reading.cgroups.at("/pod").limit, 1000);
    EXPECT_EQ(reading.cgroups.at("/pod/job").limit, std::nullopt);
    EXPECT_EQ(reading.cgroups.at("/pod/job").held, 280);
    EXPECT_EQ(reading.cgroups.at("/pod/job/plain").charged, std::nullopt);
    ASSERT_EQ(reading.processes.size(), 1);
    EXPECT_EQ(reading.processes[0].pid, 9);
  }
  EXPECT_THAT(CauseOf(Open("/none").status()), HasSubstr("no such cgroup"));
}

TEST_F(MachineReaderTest, Version1FromInsideAContainer) {
  Mount("/docker/x", "cgroup cgroup rw,memory");
  Write("c g/memory.usage_in_bytes", "800\n");
  Write("c g/memory.stat",
        "hierarchical_memory_limit 1000\ntotal_active_anon 10\ntotal_inactive_anon 20\n"
        "total_active_file 700\ntotal_unevictable 3\n");
  Write("c g/in/memory.usage_in_bytes", "1\n");
  Write("c g/in/memory.limit_in_bytes", "9223372036854771712\n");
  AddProcess(9, "4:memory:/docker/x/in\n0::/\n", 1);
  const MachineReading reading = *Open()->Read(std::nullopt);
  EXPECT_EQ(reading.cgroups.at("/docker/x").limit, 1000);
  EXPECT_EQ(reading.cgroups.at("/docker/x").held, 33);
  EXPECT_EQ(reading.cgroups.at("/docker/x/in").limit, std::nullopt);
  EXPECT_EQ(reading.processes.at(0).cgroup, "/docker/x/in");
}

TEST_F(MachineReaderTest, OutOfBudgetItReadsWhatChangedAndTheRestInTurn) {
  constexpr int kCount = 10;
  for (int pid = 1; pid <= kCount; ++pid) AddProcess(pid, "", 1);
  MachineReader reader = *Open();
  const Nanos first = reader.Read(std::nullopt)->time;
  const auto read_since = [&](const MachineReading& reading) {
    return std::ranges::count_if(reading.processes,
                                 [&](const ProcessReading& read) { return read.read_at > first; });
  };
  AddProcess(7, "", 500);
  const MachineReading second = *reader.Read(0);
  EXPECT_EQ(second.processes.size(), kCount);
  EXPECT_GT(second.processes[6].read_at, first);
  EXPECT_LE(read_since(second), 2);
  for (int i = 0; i < kCount; ++i) ASSERT_TRUE(reader.Read(0).ok());
  EXPECT_EQ(read_since(*reader.Read(0)), kCount);
}

}  // namespace
}  // namespace torchtrace
