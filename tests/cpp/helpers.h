#pragma once

#include <gtest/gtest.h>

#include <random>

#include "compiler/compiler.h"
#include "ops/builder.h"
#include "ops/window.h"

namespace tensorkiln::test {

/// The same numbers for the same seed, with any standard library.
class Random {
 public:
  explicit Random(int seed) : generator_(seed) {}

  /// Both ends included.
  std::int64_t between(std::int64_t low, std::int64_t high);
  bool one_in(int count) { return between(1, count) == 1; }
  template <class T>
  T among(const std::vector<T>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }
  Ints permutation(int size);
  Tensor tensor(const Ints& sizes, double low = -1, double high = 1, DType dtype = DType::float32);
  Tensors inputs(const Graph& graph, const Bindings& bindings = {});

 private:
  std::mt19937_64 generator_;
};

/// How many of a test's seeds to try. TENSORKILN_TEST_ONE_IN thins them out for slow builds.
int seeds_of(int count);

/// A graph under construction.
struct Model {
  Model() = default;
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  Dim symbol(const std::string& name, std::int64_t min, std::int64_t max, std::int64_t opt);
  Value input(const Shape& shape, DType dtype = DType::float32);
  Value weight(const Tensor& data);
  void output(Value value);

  Graph graph;
  Builder b{graph};
};

/// A folder that is removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

Tensor tensor_of(const std::vector<double>& values, DType dtype = DType::float32);
std::vector<double> values_of(const Tensor& tensor);
ops::Window square_window(int rank, std::int64_t size, std::int64_t stride, std::int64_t padding);

/// How a test's graph is planned and run. It always runs on the CPU.
struct BuildSetup {
  Abilities abilities = {};
  std::optional<DType> precision = {};
  bool onednn = true;
  bool strict_nan = false;
  int threads = 2;
};

std::shared_ptr<const CompiledModel> build(const Graph& graph, const BuildSetup& setup = {});
Tensors run(const Engine& engine, Context& context, const Tensors& inputs);
Tensors run(const std::shared_ptr<const CompiledModel>& model, const Tensors& inputs);

/// Types, shapes and the places of NaN and infinity must be equal. Other elements may differ by
/// `tolerance` times the largest expected one, or times `least_scale` if that is more.
testing::AssertionResult agree(const Tensors& actual, const Tensors& expected, double tolerance,
                               double least_scale = 0);

/// Whether `action` throws `E` with all of `parts` in the message.
template <class E, class Action>
testing::AssertionResult throws(const std::vector<std::string>& parts, Action action) {
  try {
    action();
  } catch (const E& error) {
    const std::string message = error.what();
    const auto is_said = [&](const std::string& part) {
      return message.find(part) != message.npos;
    };
    return testing::AssertionResult(all_of(parts, is_said)) << "the message is: " << message;
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace tensorkiln::test
