#include "profile/limits.h"

#include <limits>
#include <map>
#include <mutex>
#include <random>

#include "compiler/compiler.h"
#include "ops/builder.h"
#include "ops/matmul.h"
#include "runtime/resident.h"

namespace tensorkiln {
namespace {

bool is_on_gpu(const CompiledModel& model) { return model.device() != Device{}; }

/// A product of zeros would draw less power, and run unrealistically fast.
Tensor random_matrix(DType dtype, std::int64_t rows, std::int64_t columns) {
  const Tensor values = Tensor::empty(DType::float32, {rows, columns});
  std::minstd_rand generator(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::generate_n(values.as<float>(), values.elements(), [&] { return uniform(generator); });
  return values.dense(dtype);
}

/// The best time of a one-step model on the same device as `like`.
double best_seconds(const CompiledModel& like, const Tensor& input,
                    const std::function<Value(Builder&, Value)>& body) {
  Graph graph;
  Builder b(graph);
  graph.outputs.push_back({"y", body(b, graph.add_input("x", input.type()))});
  CompileOptions options;
  static_cast<Options&>(options) = like.options();
  options.target = like.target().name();
  options.tune = Tune::automatic;
  options.log_level = LogLevel::error;
  if (like.data().numerics.tf32 && input.dtype == DType::float32)
    options.precision = Precision::tf32;

  ResidentExecution resident(compile(std::move(graph), options), {input});
  double best = std::numeric_limits<double>::infinity();
  resident.execution().executor().timer = [&](const Program&, const Bindings&,
                                              const std::vector<double>& seconds) {
    best = std::min(best, std::accumulate(seconds.begin(), seconds.end(), 0.0));
  };
  for (int run = 0; run < 5; ++run) resident.run();
  return best;
}

double remembered(const CompiledModel& model, std::string_view what,
                  const std::function<double()>& measure) {
  static std::mutex mutex;
  static std::map<std::string, double> known;
  const std::string key = fmt::format("{} {} {} {}", to_string(model.device()),
                                      model.options().threads, model.data().numerics.tf32, what);
  const std::lock_guard lock(mutex);
  if (!known.contains(key)) known.emplace(key, measure());
  return known.at(key);
}

}  // namespace

double bytes_per_second(const CompiledModel& model) {
  return remembered(model, "bytes", [&] {
    const Tensor input = random_matrix(DType::float32, is_on_gpu(model) ? 8192 : 4096, 4096);
    const auto negate = [](Builder& b, Value x) { return b.apply(ops::Fn::neg, {x}); };
    return 2 * static_cast<double>(input.span_bytes()) / best_seconds(model, input, negate);
  });
}

double operations_per_second(const CompiledModel& model, DType precision) {
  // Integer units do twice the multiply-adds of the narrowest floating-point ones.
  if (!is_float(precision)) {
    return 2 * operations_per_second(model, is_on_gpu(model) ? DType::float16 : DType::float32);
  }
  return remembered(model, name_of(precision), [&] {
    const std::int64_t size = is_on_gpu(model) ? 4096 : 768;
    const Tensor matrix = random_matrix(precision, size, size);
    const auto multiply = [&](Builder& b, Value x) {
      return b.emit(ops::MatMul{}, {x, b.constant(matrix, "weights")});
    };
    return 2 * static_cast<double>(size * size * size) / best_seconds(model, matrix, multiply);
  });
}

}  // namespace tensorkiln
