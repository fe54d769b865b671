#include <gtest/gtest.h>

#include <fstream>

#include "helpers.h"
#include "tensorkiln/tensorkiln.h"

namespace tensorkiln::test {
namespace {

TEST(ModelFile, CompilesThroughThePublicInterface) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "net-symbol.json";
  std::ofstream(path) << R"({"nodes": [
      {"op": "null", "name": "data", "inputs": []},
      {"op": "_mul_scalar", "name": "twice", "attrs": {"scalar": "2"}, "inputs": [[0, 0, 0]]}],
    "heads": [[1, 0, 0]]})";
  BuildOptions options;
  options.target = "cpu";
  EXPECT_THROW(compile(path, options), InputError);

  options.shapes["data"] = "1..8";
  options.types["data"] = DType::int32;
  options.output_names = {"y"};
  Context context = compile(path, options).context();
  std::vector<int> x{1, -2, 3};
  std::vector<int> y(3);
  context.bind("data", {x.data(), DType::int32, {3}});
  context.bind("y", {y.data(), DType::int32, {3}});
  context.run();
  EXPECT_EQ(y, (std::vector<int>{2, -4, 6}));
}

/// MXNet's oldest layout, with one vector named "w".
void write_params(const std::filesystem::path& path, const std::vector<float>& values) {
  std::ofstream file(path, std::ios::binary);
  const auto put = [&](auto... numbers) {
    (file.write(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  };
  put(std::uint64_t{0x112}, std::uint64_t{0}, std::uint64_t{1});
  put(1, static_cast<int>(values.size()), 1, 0, 0);  // Rank, size, device, its index and type.
  for (const float value : values) put(value);
  put(std::uint64_t{1}, std::uint64_t{1}, 'w');
}

TEST(ModelFile, RefitGivesAnotherEngine) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "net-symbol.json";
  std::ofstream(path) << R"({"nodes": [
      {"op": "null", "name": "data", "inputs": []}, {"op": "null", "name": "w", "inputs": []},
      {"op": "elemwise_mul", "name": "y", "inputs": [[0, 0, 0], [1, 0, 0]]}],
    "heads": [[2, 0, 0]]})";
  write_params(folder.path() / "net-0000.params", {1, 1});
  BuildOptions options;
  options.target = "cpu";
  options.shapes["data"] = "2";
  options.output_names = {"y"};
  const Engine old = compile(path, options);
  const auto run = [](const Engine& engine) {
    std::vector<float> x{1, -2};
    std::vector<float> y(2);
    Context context = engine.context();
    context.bind("data", {x.data(), DType::float32, {2}});
    context.bind("y", {y.data(), DType::float32, {2}});
    context.run();
    return y;
  };

  const std::filesystem::path tuned = folder.path() / "tuned.params";
  write_params(tuned, {3, 4});
  EXPECT_EQ(run(refitted(old, tuned)), (std::vector<float>{3, -8}));
  EXPECT_EQ(run(old), (std::vector<float>{1, -2}));
  write_params(tuned, {3, 4, 5});
  EXPECT_THROW(refitted(old, tuned), InputError);
}

}  // namespace
}  // namespace tensorkiln::test
