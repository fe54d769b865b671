// Files that are written while something goes wrong.

#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "helpers.h"
#include "support/disk_cache.h"

namespace tensorkiln::test {
namespace {

std::vector<std::filesystem::path> files_under(const std::filesystem::path& folder) {
  return {std::filesystem::directory_iterator(folder), {}};
}

TEST(Save, AKillAtAnyPointLeavesTheOldFileWhole) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "net.kiln";
  Model model;
  model.output(model.b.add(model.input({5000}), model.weight(Random(0).tensor({5000}))));
  write_engine_file(path, {model.graph, "cpu"});
  const std::string old = read_file(path);

  // The kernel kills a process that writes past this limit, and no destructor runs.
  const auto save_up_to = [&](rlim_t bytes) {
    const rlimit no_core{0, 0};
    const rlimit limit{bytes, bytes};
    ::setrlimit(RLIMIT_CORE, &no_core);
    ::setrlimit(RLIMIT_FSIZE, &limit);
    write_engine_file(path, {model.graph, "gpu"});
  };
  for (const rlim_t bytes : {0UL, 20UL, 100UL, old.size() / 2, old.size() - 1}) {
    EXPECT_EXIT(save_up_to(bytes), testing::KilledBySignal(SIGXFSZ), "");
    EXPECT_TRUE(read_file(path) == old) << "killed after " << bytes << " bytes";
  }
  for (const std::filesystem::path& file : files_under(folder.path())) {
    EXPECT_TRUE(file == path || file.extension() == ".part") << file;
  }
}

class BoundedCache : public testing::Test {
 protected:
  void SetUp() override { ::setenv("TENSORKILN_CACHE_MB", "1", 1); }
  void TearDown() override { ::unsetenv("TENSORKILN_CACHE_MB"); }

  TemporaryFolder folder;
  DiskCache cache{folder.path(), "section"};
};

TEST_F(BoundedCache, DropsWhatWasUsedLongestAgoAndNoFileOfTheUsers) {
  const std::string value(50'000, 'v');
  cache.put("often", value);
  const std::filesystem::path notes = folder.path() / "section" / "notes.txt";
  write_file(notes, "mine");
  for (int i = 0; i < 100; ++i) {
    cache.put(std::to_string(i), value);
    ASSERT_TRUE(cache.get("often") == value) << "after " << i;
    std::uintmax_t total = 0;
    for (const auto& file : files_under(notes.parent_path())) total += file_size(file);
    ASSERT_LE(total, 1U << 20);
  }
  EXPECT_FALSE(cache.get("0"));
  EXPECT_TRUE(cache.get("99") == value);
  EXPECT_EQ(read_file(notes), "mine");

  cache.put("huge", std::string(2 << 20, 'v'));
  EXPECT_FALSE(cache.get("huge"));
  EXPECT_TRUE(cache.get("99") == value);
}

TEST_F(BoundedCache, WritersThatRaceAndTrimGiveOnlyWholeValuesOfTheRightKey) {
  const auto value_for = [](int key, int writer) {
    return std::string(40'000 + 1000 * writer, static_cast<char>('0' + key));
  };
  constexpr int kWriters = 4;
  std::atomic<int> hits = 0;
  const auto work = [&](int writer) {
    Random random(writer);
    for (int round = 0; round < 150; ++round) {
      const auto key = static_cast<int>(random.between(0, 39));
      if (const std::optional<std::string> found = cache.get(std::to_string(key))) {
        ++hits;
        EXPECT_TRUE(any_of(iota(0, kWriters), [&](int w) { return *found == value_for(key, w); }));
      }
      cache.put(std::to_string(key), value_for(key, writer));
    }
  };
  {
    std::vector<std::jthread> writers(kWriters);
    for (int writer = 0; writer < kWriters; ++writer) writers[writer] = std::jthread(work, writer);
  }
  EXPECT_GT(hits, 0);
}

TEST_F(BoundedCache, AnEntryUnderAnotherKeysNameIsAMiss) {
  cache.put("a", "first");
  cache.put("b", "other");
  const auto files = files_under(folder.path() / "section");
  const std::string bytes = read_file(files.at(0));
  write_file(files[0], read_file(files.at(1)));
  write_file(files[1], bytes);
  EXPECT_FALSE(cache.get("a") || cache.get("b"));
}

}  // namespace
}  // namespace tensorkiln::test
