// Runs an engine file from C++, with no Python.
//
//     run_engine net.kiln [PLUGIN...]
//
// It fills each float32 input with a ramp from 0 to 1, and prints each output's first values.

#include <tensorkiln/tensorkiln.h>

#include <algorithm>
#include <functional>
#include <iostream>
#include <numeric>

namespace {

using Shape = std::vector<std::int64_t>;

/// Binds new host memory to an input or an output. A GPU engine copies to and from it.
std::vector<float> bind_floats(tensorkiln::Context& context, const tensorkiln::TensorInfo& info,
                               const Shape& shape) {
  std::vector<float> values(
      std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>()));
  context.bind(info.name, {values.data(), tensorkiln::DType::float32, shape});
  return values;
}

void run(const char* path, const std::vector<std::string>& plugins) {
  tensorkiln::Options options;
  options.plugins = plugins;  // Only an engine with custom kernels needs any.
  // An engine may be shared between threads. Each thread then makes a context of its own.
  const tensorkiln::Engine engine = tensorkiln::Engine::load(path, options);
  tensorkiln::Context context = engine.context();

  std::vector<std::vector<float>> inputs;
  for (const tensorkiln::TensorInfo& info : engine.inputs()) {
    Shape shape;
    for (const tensorkiln::AxisRange& axis : info.shape) shape.push_back(axis.opt);
    std::vector<float>& values = inputs.emplace_back(bind_floats(context, info, shape));
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(i) / static_cast<float>(values.size());
    }
  }

  // The outputs' shapes follow from the inputs that are bound.
  std::vector<std::vector<float>> outputs;
  for (const tensorkiln::TensorInfo& info : engine.outputs()) {
    outputs.push_back(bind_floats(context, info, context.shape(info.name)));
  }

  context.run();

  for (std::size_t i = 0; i < outputs.size(); ++i) {
    std::cout << engine.outputs()[i].name << ':';
    for (std::size_t k = 0; k < std::min<std::size_t>(outputs[i].size(), 10); ++k) {
      std::cout << ' ' << outputs[i][k];
    }
    std::cout << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: run_engine ENGINE_FILE [PLUGIN...]\n";
    return 2;
  }
  try {
    run(argv[1], {argv + 2, argv + argc});
  } catch (const tensorkiln::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
