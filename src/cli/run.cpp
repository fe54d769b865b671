#include <cmath>

#include "arrays/array_files.h"
#include "cli/command.h"
#include "cli/inputs.h"
#include "compiler/compiler.h"

namespace tensorkiln::cli {
namespace {

constexpr std::int64_t kValuesShown = 8;

/// Over the elements that are not NaN.
struct Statistics {
  explicit Statistics(const Tensor& tensor) {
    const Tensor values = tensor.dense(DType::float64);
    const std::int64_t count = values.elements();
    double sum = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const double value = values.as<double>()[i];
      min = std::fmin(min, value);
      max = std::fmax(max, value);
      sum += std::isnan(value) ? 0 : value;
      nans += std::isnan(value) ? 1 : 0;
    }
    if (count > nans) mean = sum / static_cast<double>(count - nans);
  }

  double min = NAN;
  double max = NAN;
  double mean = NAN;
  std::int64_t nans = 0;
};

template <class T>
void add_first_values(const Tensor& dense, Json& json, std::string& text) {
  const std::vector<T> values(dense.as<T>(),
                              dense.as<T>() + std::min(dense.elements(), kValuesShown));
  json["first"] = values;
  text += fmt::format(fmt::runtime(std::is_integral_v<T> ? "  [{}{}]\n" : "  [{:.6g}{}]\n"),
                      fmt::join(values, ", "), dense.elements() > kValuesShown ? ", ..." : "");
}

void summarise(const NamedArray& result, Report& report) {
  const Tensor& tensor = result.tensor;
  const Statistics found(tensor);
  Json json{{"name", result.name},   {"dtype", name_of(tensor.dtype)},
            {"shape", tensor.sizes}, {"min", found.min},
            {"max", found.max},      {"mean", found.mean},
            {"nans", found.nans}};
  report.text += fmt::format("{}: {}", result.name, tensor.type().text());
  if (tensor.elements() > found.nans) {
    report.text +=
        fmt::format(", min {:.6g}, max {:.6g}, mean {:.6g}", found.min, found.max, found.mean);
  }
  report.text += found.nans > 0 ? fmt::format(", {} NaN\n", found.nans) : "\n";
  if (is_float(tensor.dtype)) {
    add_first_values<double>(tensor.dense(DType::float64), json, report.text);
  } else if (is_signed(tensor.dtype)) {
    add_first_values<std::int64_t>(tensor.dense(DType::int64), json, report.text);
  } else {
    add_first_values<std::uint64_t>(tensor.dense(DType::uint64), json, report.text);
  }
  report.json["outputs"].push_back(json);
}

NamedArrays run_once(const std::shared_ptr<const CompiledModel>& model,
                     const std::vector<std::optional<Tensor>>& inputs) {
  Context context = Engine(model).context();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& info = model->inputs()[i];
    TK_REQUIRE(InputError, inputs[i], "no array was given for input '{}', {}", info.name,
               type_text(info));
    context.bind(info.name, inputs[i]->view());
  }
  NamedArrays results;
  for (const TensorInfo& info : model->outputs()) {
    results.push_back({info.name, Tensor::empty(info.dtype, context.shape(info.name))});
    context.bind(info.name, results.back().tensor.view());
  }
  context.run();
  // One whose size depends on data has filled the beginning of its array.
  for (NamedArray& result : results) {
    result.tensor.sizes = context.shape(result.name);
    result.tensor.strides = dense_strides(result.tensor.sizes);
  }
  // What the model writes into an input is a result too.
  for (const Port& output : model->graph().outputs) {
    if (output.overwrites < 0) continue;
    results.push_back({model->inputs()[output.overwrites].name, *inputs[output.overwrites]});
  }
  return results;
}

}  // namespace

Report run(const Arguments& arguments) {
  const std::filesystem::path output = arguments.output;
  const bool one_array = output.extension() == ".npy";
  TK_REQUIRE(UsageError, output.empty() || one_array || output.extension() == ".npz",
             "--output must end in .npy or .npz; got '{}'", arguments.output);
  const auto model = load(arguments.engine, arguments.options);
  const std::size_t count = model->graph().outputs.size();
  TK_REQUIRE(UsageError, !one_array || count == 1,
             "the engine has {} results, and a .npy file holds one; write to a .npz file", count);

  const NamedArrays results = run_once(model, read_inputs(model->inputs(), arguments.inputs));
  if (!output.empty()) write_arrays(output, results);
  Report report{"", {{"device", to_string(model->device())}, {"outputs", Json::array()}}};
  for (const NamedArray& result : results) summarise(result, report);
  return report;
}

}  // namespace tensorkiln::cli
