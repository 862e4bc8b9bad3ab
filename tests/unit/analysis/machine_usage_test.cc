#include "analysis/machine_usage.h"

#include <gtest/gtest.h>

#include "analysis/cgroup_path.h"

namespace torchtrace {
namespace {

std::map<std::string_view, int64_t> Parts(const SystemMemory& system, const MemoryKinds& read) {
  std::map<std::string_view, int64_t> parts;
  for (const MachinePart& part : DivideMachine(system, read)) parts[part.key] = part.bytes;
  return parts;
}

ProcessReading Reading(int pid, int parent, const char* cgroup, int64_t bytes, Nanos time = 0) {
  return {.pid = pid,
          .parent = parent,
          .cgroup = cgroup,
          .kinds = MemoryKinds{.anonymous = bytes},
          .read_at = time};
}

TEST(MachineParts, CountNoPageTwice) {
  const SystemMemory system{.total = 2000,
                            .free = 900,
                            .anonymous = 400,
                            .cached = 500,
                            .shared = 100,
                            .swap_cached = 50,
                            .on_page_lists = 920,
                            .page_tables = 10,
                            .stacks = 8,
                            .vmalloc = 30,
                            .hugetlb = 64,
                            .free_lists = 70};
  auto parts = Parts(system, {.anonymous = 300, .shared = 40, .files = 150, .page_tables = 7});
  EXPECT_EQ(parts["processes"], 497);
  EXPECT_EQ(parts["other_processes"], 100);
  EXPECT_EQ(parts["page_cache"], 250);
  EXPECT_EQ(parts["tmpfs"], 60);
  EXPECT_EQ(parts["swap_cache"], 20);
  EXPECT_EQ(parts["vmalloc"], 22);
  EXPECT_EQ(parts["other_page_tables"], 3);
  EXPECT_EQ(parts["unexplained"], 6);
}

TEST(MachineParts, AnExcessIsNotHidden) {
  auto parts = Parts({.total = 100, .anonymous = 100}, {.anonymous = 130});
  EXPECT_EQ(parts["other_processes"], 0);
  EXPECT_EQ(parts["unexplained"], -30);
}

TEST(RateTracker, FollowsTheWindowAndForgets) {
  RateTracker rates;
  EXPECT_EQ(rates.Add("a", 0, 0), std::nullopt);
  EXPECT_EQ(rates.Add("a", 0, 5), std::nullopt);
  EXPECT_EQ(rates.Add("a", 60 * kSecond, 600), 10);
  for (int second = 61; second < 70; ++second) rates.Add("a", second * kSecond, 600);
  EXPECT_EQ(rates.Add("a", 70 * kSecond, 600), 0);
  rates.Sweep();
  rates.Sweep();
  EXPECT_EQ(rates.Add("a", 71 * kSecond, 0), std::nullopt);
}

TEST(MachineTracker, TreesEndAtTheirCgroup) {
  const MachineUsage usage = MachineTracker().Add(
      {.processes = {Reading(1, 0, "/", 1), Reading(2, 1, "/a/b", 10), Reading(3, 2, "/a/b", 100),
                     Reading(4, 1, "/a-b", 1000), ProcessReading{.pid = 5, .parent = 1}}});
  EXPECT_EQ(usage.processes[0].tree.kinds.resident(), 1);
  EXPECT_EQ(usage.processes[0].tree.unread, 1);
  EXPECT_EQ(usage.processes[1].tree.kinds.resident(), 110);
  std::map<std::string, int64_t> sums;
  for (const CgroupUsage& cgroup : usage.cgroups) sums[cgroup.path] = cgroup.tree.kinds.resident();
  EXPECT_EQ(sums, (decltype(sums){{"/", 1111}, {"/a", 110}, {"/a-b", 1000}, {"/a/b", 110}}));
}

TEST(MachineTracker, AReusedPidHasNoRate) {
  MachineTracker tracker;
  tracker.Add({.processes = {Reading(1, 0, "/", 10), Reading(2, 0, "/", 10)}});
  MachineReading next{
      .time = kSecond,
      .processes = {Reading(1, 0, "/", 30, kSecond), Reading(2, 0, "/", 90, kSecond)}};
  next.processes[1].started = 7;
  const MachineUsage usage = tracker.Add(next);
  EXPECT_EQ(usage.processes[0].rate, 20);
  EXPECT_EQ(usage.processes[1].rate, std::nullopt);
}

TEST(MachineTracker, TimeLeftIsThatOfTheFirstLimitToBeReached) {
  MachineTracker tracker;
  const auto at = [&](int64_t second) {
    // The job is still, but for its cache. Its siblings fill the pod.
    return tracker.Add({.time = second * kSecond,
                        .scope = "/pod/job",
                        .cgroups = {{"/pod", {1000, 500 + 100 * second, 1000}},
                                    {"/pod/job", {100 + 90 * second, 100, 200}}}});
  };
  EXPECT_EQ(at(0).cgroups[0].time_left, std::nullopt);
  const MachineUsage usage = at(1);
  ASSERT_EQ(usage.cgroups.size(), 1);
  EXPECT_EQ(usage.cgroups[0].limit, 200);
  EXPECT_EQ(usage.cgroups[0].time_left, 4 * kSecond);
  EXPECT_EQ(usage.cgroups[0].time_left_from, "/pod");
}

TEST(ContainerName, KnowsTheRuntimes) {
  const std::string id = "0123456789ab" + std::string(52, 'f');
  const std::string uid = "12345678-1234-1234-1234-123456789abc";
  const std::map<std::string, std::string> names = {
      {"/docker/" + id, "docker 0123456789ab"},
      {"/system.slice/docker-" + id + ".scope", "docker 0123456789ab"},
      {"/kubepods.slice/cri-containerd-" + id + ".scope", "containerd 0123456789ab"},
      {"/kubepods.slice/crio-" + id + ".scope", "cri-o 0123456789ab"},
      {"/machine.slice/libpod-" + id + ".scope", "podman 0123456789ab"},
      {"/machine.slice/libpod-conmon-" + id + ".scope", ""},
      {"/kubepods/burstable/pod" + uid + "/" + id, "container 0123456789ab"},
      {"/kubepods/burstable/pod" + uid, "pod " + uid},
      {"/kubepods.slice/kubepods-pod12345678_1234_1234_1234_123456789abc.slice", "pod " + uid},
      {"/kubepods.slice", ""},
      {"/slurm/uid_1000/job_42", "slurm job 42"},
      {"/system.slice/slurmstepd.scope/job_42", "slurm job 42"},
      {"/system.slice/docker.service", ""},
      {"/", ""}};
  for (const auto& [path, name] : names) EXPECT_EQ(ContainerName(path), name) << path;
}

}  // namespace
}  // namespace torchtrace
