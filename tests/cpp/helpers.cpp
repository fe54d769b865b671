#include "helpers.h"

#include <cmath>
#include <fstream>

#include "compiler/stages.h"
#include "passes/passes.h"
#include "targets/cpu/target.h"

namespace tensorkiln::test {

std::int64_t Random::between(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(generator_() % (high - low + 1));
}

Ints Random::permutation(int size) {
  Ints order = iota(0, size);
  for (int i = 1; i < size; ++i) std::swap(order[i], order[between(0, i)]);
  return order;
}

Tensor Random::tensor(const Ints& sizes, double low, double high, DType dtype) {
  const Tensor values = Tensor::empty(DType::float64, sizes);
  std::generate_n(values.as<double>(), values.elements(), [&] {
    return low + (high - low) * static_cast<double>(generator_() >> 11) * 0x1p-53;
  });
  return values.dense(dtype);
}

Tensors Random::inputs(const Graph& graph, const Bindings& bindings) {
  return map(graph.inputs(), [&](const Port& input) {
    const Type& type = graph.type(input.value);
    const Ints sizes = sizes_at(type.shape, bindings);
    return is_float(type.dtype) ? tensor(sizes, -1, 1, type.dtype)
                                : tensor(sizes, 0, 100, type.dtype);
  });
}

int seeds_of(int count) {
  const std::string one_in = environment_variable("TENSORKILN_TEST_ONE_IN");
  return one_in.empty() ? count : std::max(count / std::stoi(one_in), 1);
}

Dim Model::symbol(const std::string& name, std::int64_t min, std::int64_t max, std::int64_t opt) {
  return graph.add_symbol(name, min, max, opt);
}

Value Model::input(const Shape& shape, DType dtype) {
  return graph.add_input(fmt::format("x{}", graph.inputs().size()), {dtype, shape});
}

Value Model::weight(const Tensor& data) {
  return b.constant(data, fmt::format("w{}", graph.value_count()));
}

void Model::output(Value value) {
  graph.outputs.push_back({fmt::format("y{}", graph.outputs.size()), value});
}

TemporaryFolder::TemporaryFolder()
    : path_(std::filesystem::temp_directory_path() /
            fmt::format("tensorkiln-test-{:08x}", std::random_device()())) {
  TK_ASSERT(std::filesystem::create_directory(path_));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string read_file(const std::filesystem::path& path) {
  return std::string(MappedFile(path).bytes());
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  // A new file, because some file systems flush one that is truncated and written again.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

Tensor tensor_of(const std::vector<double>& values, DType dtype) {
  const Tensor result = Tensor::empty(DType::float64, {std::ssize(values)});
  std::copy(values.begin(), values.end(), result.as<double>());
  return result.dense(dtype);
}

std::vector<double> values_of(const Tensor& tensor) {
  const Tensor dense = tensor.dense(DType::float64);
  return {dense.as<double>(), dense.as<double>() + dense.elements()};
}

ops::Window square_window(int rank, std::int64_t size, std::int64_t stride, std::int64_t padding) {
  return {Ints(rank, size), Ints(rank, stride), Ints(rank, 1), Ints(rank, padding),
          Ints(rank, padding)};
}

std::shared_ptr<const CompiledModel> build(const Graph& graph, const BuildSetup& setup) {
  Options options;
  options.threads = setup.threads;
  options.log_level = LogLevel::error;
  const Log log(options);
  const EngineData data{optimize(graph, setup.precision, log), "cpu", {false, setup.strict_nan}};
  const auto plan = [&](const Graph& stretch) { return make_plan(stretch, setup.abilities, log); };
  return std::make_shared<const CompiledModel>(
      data, make_routines(data.graph, plan, log),
      setup.onednn ? cpu::target() : cpu::target_without_onednn(), options);
}

Tensors run(const Engine& engine, Context& context, const Tensors& inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    context.bind(engine.inputs()[i].name, inputs[i].view());
  }
  Tensors outputs;
  for (const TensorInfo& info : engine.outputs()) {
    const Tensor& output =
        outputs.emplace_back(Tensor::empty(info.dtype, context.shape(info.name)));
    // Fresh memory often still holds the right answer from the run before.
    std::fill_n(output.data, output.span_bytes(), std::byte{0x7b});
    context.bind(info.name, output.view());
  }
  context.run();
  return outputs;
}

Tensors run(const std::shared_ptr<const CompiledModel>& model, const Tensors& inputs) {
  const Engine engine(model);
  Context context = engine.context();
  return run(engine, context, inputs);
}

testing::AssertionResult agree(const Tensors& actual, const Tensors& expected, double tolerance,
                               double least_scale) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the counts differ";
  for (std::size_t k = 0; k < actual.size(); ++k) {
    if (actual[k].type() != expected[k].type()) {
      return testing::AssertionFailure() << fmt::format(
                 "tensor {} is {}, not {}", k, actual[k].type().text(), expected[k].type().text());
    }
    const std::vector<double> got = values_of(actual[k]);
    const std::vector<double> wanted = values_of(expected[k]);
    double scale = least_scale;
    for (const double value : wanted) {
      if (std::isfinite(value)) scale = std::max(scale, std::abs(value));
    }
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
      if (std::abs(got[i] - wanted[i]) <= tolerance * scale) continue;
      return testing::AssertionFailure()
             << fmt::format("element {} of tensor {} is {}, not {} (scale {})", i, k, got[i],
                            wanted[i], scale);
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace tensorkiln::test
