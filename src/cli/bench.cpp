#include <charconv>
#include <chrono>
#include <random>

#include "cli/command.h"
#include "cli/inputs.h"
#include "cli/report_files.h"
#include "compiler/compiler.h"
#include "profile/profile.h"
#include "report/chrome_trace.h"
#include "runtime/resident.h"
#include "support/file.h"
#include "support/progress.h"

namespace tensorkiln::cli {
namespace {

/// Reads "x=8,3,224,224".
std::pair<std::string, Ints> parse_shape(const std::string& argument) {
  const std::size_t equals = argument.rfind('=');
  bool valid = equals != std::string::npos;
  Ints sizes;
  const char* end = argument.data() + argument.size();
  for (const char* at = argument.data() + equals + 1; valid && at != end;) {
    at = std::from_chars(at, end, sizes.emplace_back(-1)).ptr;
    valid = sizes.back() >= 0 && (at == end || *at++ == ',');
  }
  TK_REQUIRE(UsageError, valid, "--shape must look like x=8,3,224,224; got '{}'", argument);
  return {argument.substr(0, equals), sizes};
}

/// Floats are normally distributed. The rest are 0 or 1, which suits masks and indices alike.
Tensor random_tensor(const TensorInfo& info, const Ints& sizes) {
  bool fits = sizes.size() == info.shape.size();
  for (std::size_t i = 0; fits && i < sizes.size(); ++i) {
    fits = info.shape[i].min <= sizes[i] && sizes[i] <= info.shape[i].max;
  }
  TK_REQUIRE(InputError, fits, "input '{}' is {}; got the shape {}", info.name, type_text(info),
             sizes);
  std::mt19937 generator(std::hash<std::string>()(info.name));
  std::normal_distribution<float> normal;
  const Tensor values = Tensor::empty(DType::float32, sizes);
  std::generate_n(values.as<float>(), values.elements(), [&] {
    return is_float(info.dtype) ? normal(generator) : static_cast<float>(generator() % 2);
  });
  return values.dense(info.dtype);
}

Tensors choose_inputs(const std::vector<TensorInfo>& infos, const Arguments& arguments) {
  std::vector<std::optional<Tensor>> given = read_inputs(infos, arguments.inputs);
  for (const auto& [name, sizes] : map(arguments.shapes, parse_shape)) {
    const std::size_t place = find_input(infos, name);
    TK_REQUIRE(InputError, !given[place], "input '{}' is given twice", name);
    given[place] = random_tensor(infos[place], sizes);
  }
  Tensors inputs;
  for (std::size_t i = 0; i < infos.size(); ++i) {
    const Ints tuned = map(infos[i].shape, [](const AxisRange& axis) { return axis.opt; });
    inputs.push_back(given[i] ? *given[i] : random_tensor(infos[i], tuned));
  }
  return inputs;
}

/// From the call until the device has finished.
double milliseconds_for_one_run(ResidentExecution& resident) {
  const auto start = std::chrono::steady_clock::now();
  resident.run();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

}  // namespace

Report bench(const Arguments& arguments) {
  const auto model = load(arguments.engine, arguments.options);
  const Tensors inputs = choose_inputs(model->inputs(), arguments);
  ResidentExecution resident(model, inputs);
  for (int i = 0; i < arguments.warmup; ++i) resident.run();
  std::vector<double> times(arguments.runs);
  for (int i = 0; i < arguments.runs; ++i) {
    report_progress("timing runs", i, arguments.runs);
    times[i] = milliseconds_for_one_run(resident);
  }

  std::sort(times.begin(), times.end());
  const auto percentile = [&](int p) { return times[ceil_div(p * std::ssize(times), 100) - 1]; };
  const double mean = std::accumulate(times.begin(), times.end(), 0.0) / arguments.runs;
  const Json latency{{"min", times.front()},  {"p50", percentile(50)}, {"p90", percentile(90)},
                     {"p99", percentile(99)}, {"max", times.back()},   {"mean", mean}};

  const std::string device = to_string(model->device());
  Report report{fmt::format("{} runs on {}\n", arguments.runs, device),
                {{"device", device},
                 {"runs", arguments.runs},
                 {"shapes", Json::object()},
                 {"latency_ms", latency},
                 {"runs_per_second", 1000 / mean}}};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    report.text += fmt::format("input {}: {}\n", model->inputs()[i].name, inputs[i].type().text());
    report.json["shapes"][model->inputs()[i].name] = inputs[i].sizes;
  }
  report.text += "latency in ms:";
  for (const auto& item : latency.items()) {
    report.text += fmt::format("  {} {:.3f}", item.key(), item.value().get<double>());
  }
  report.text += fmt::format("\nthroughput: {:.1f} runs a second\n", 1000 / mean);
  if (!arguments.profile && arguments.html.empty() && arguments.chrome_trace.empty()) return report;

  constexpr int kMostCalls = 15;
  const Profile kernels = profile(
      resident.execution(), [&] { resident.run(); }, std::min(arguments.runs, kMostCalls));
  const report::Findings findings{.profile = to_json(kernels),
                                  .benchmark = {{"median_ms", percentile(50)},
                                                {"p90_ms", percentile(90)},
                                                {"p99_ms", percentile(99)},
                                                {"throughput", 1000 / mean},
                                                {"calls", arguments.runs},
                                                {"concurrency", 1}}};
  if (arguments.profile) {
    report.text += "\n" + to_text(kernels) + "\n";
    report.json["kernels"] = findings.profile;
  }
  report.write_files = [=] {
    write_page(arguments, model, findings);
    if (arguments.chrome_trace.empty()) return;
    write_atomically(arguments.chrome_trace, {report::make_chrome_trace(*model, findings.profile)});
  };
  return report;
}

}  // namespace tensorkiln::cli
