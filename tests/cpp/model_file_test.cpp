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

}  // namespace
}  // namespace tensorkiln::test
