// How the CPU target settles on its threads and its methods.

#include <sched.h>

#include <thread>

#include "helpers.h"
#include "ops/conv.h"
#include "support/cpu_quota.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::test {
namespace {

std::optional<double> quota_with(const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    write_file(root.path() / name, text);
  }
  return cpu_quota(root.path());
}

TEST(CpuQuota, IsTheLeastOfAGroupAndThoseAboveIt) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pod/box\n"},
                        {"sys/fs/cgroup/pod/box/cpu.max", "max 100000\n"},
                        {"sys/fs/cgroup/pod/cpu.max", "250000 100000\n"},
                        {"sys/fs/cgroup/cpu.max", "800000 100000\n"}}),
            2.5);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}),
            std::nullopt);
  EXPECT_EQ(quota_with({}), std::nullopt);
}

TEST(CpuQuota, IsFoundAtTheTopInAContainerWithVersionOne) {
  for (const auto& [quota, cores] : {std::pair("300000\n", std::optional(3.0)), {"-1\n", {}}}) {
    EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n0::/\n"},
                          {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", quota},
                          {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}}),
              cores);
  }
}

TEST(CpuThreads, FollowTheAffinityOfTheThreadThatCalls) {
  if (cpu::ThreadScope(0).threads() == 1) GTEST_SKIP() << "there is only one core";
  const std::jthread pinned([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(cpu::ThreadScope(0).threads(), 1);
  });
}

TEST(CpuTuner, RemembersItsChoiceInTheCacheAndInTheEngine) {
  Model model;
  const Value weights = model.weight(Random(1).tensor({64, 64, 3, 3}));
  model.output(
      model.b.emit(ops::Conv{square_window(2, 3, 1, 1)}, {model.input({1, 64, 40, 40}), weights}));
  const TemporaryFolder cache;
  CompileOptions options;
  options.target = "cpu";
  options.cache_dir = cache.path();
  options.tune = Tune::none;
  EXPECT_TRUE(compile(model.graph, options)->built().choices().empty());
  options.tune = Tune::automatic;
  const Choices timed = compile(model.graph, options)->built().choices();
  ASSERT_EQ(timed.size(), 1);
  options.tune = Tune::none;
  const auto recalled = compile(model.graph, options);
  EXPECT_EQ(recalled->built().choices(), timed);

  const auto kernel_if_stored = [&](const std::string& method) {
    EngineData data = recalled->data();
    data.choices = {{timed.begin()->first, method}};
    const CompiledModel loaded(data, recalled->routines(), recalled->target(), options);
    return fmt::format("{}", loaded.built().kernels());
  };
  EXPECT_NE(kernel_if_stored("tiled").find("tiled"), std::string::npos);
  EXPECT_NE(kernel_if_stored("of a later release").find("winograd"), std::string::npos);
}

}  // namespace
}  // namespace tensorkiln::test
