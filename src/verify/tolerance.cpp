#include "verify/tolerance.h"

#include <array>
#include <cmath>
#include <random>
#include <span>

#include "ir/replay.h"
#include "ops/composite.h"
#include "ops/conv.h"
#include "ops/lines.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/scatter.h"
#include "verify/difference.h"
#include "verify/quantization_error.h"

namespace tensorkiln::verification {
namespace {

/// Operands, weights and result are each rounded, and the largest of many errors is what counts.
constexpr double kUnitsPerOperator = 8;
constexpr double kUnitsPerModel = 16;
/// The project's bound for a whole model in FP32.
constexpr double kLeastPerModel = 1e-3;
/// Of the noise, so that it crosses any threshold that rounding may have crossed.
constexpr double kUnitsOfNoise = 4;
/// Over an error that was measured once.
constexpr double kMargin = 2;
constexpr int kTrials = 4;
/// Libraries' FP32 functions are as accurate as a sum of this many terms.
constexpr std::int64_t kShortestSum = 1024;

/// What only selects or moves elements is exact, and an argmax relies on that.
bool may_round(const Op& op) {
  using ops::Fn;
  constexpr std::array kExact{Fn::neg, Fn::abs, Fn::min, Fn::max, Fn::select, Fn::cast};
  if (const auto* elementwise = op.as<ops::Elementwise>())
    return !contains(kExact, elementwise->fn);
  if (const auto* reduce = op.as<ops::Reduce>()) {
    return reduce->kind != ops::Reduction::min && reduce->kind != ops::Reduction::max;
  }
  if (const auto* pool = op.as<ops::Pool>()) return pool->kind != ops::Pooling::max;
  if (const auto* scan = op.as<ops::Scan>()) {
    return scan->kind != ops::Reduction::min && scan->kind != ops::Reduction::max;
  }
  if (const auto* scatter = op.as<ops::Scatter>()) {
    return scatter->update == ops::Update::add || scatter->update == ops::Update::mul;
  }
  return op.is<Constant>() || op.is<ops::Conv>() || op.is<ops::MatMul>() ||
         op.is<ops::Normalize>() || op.is<ops::Attention>() || op.is<ops::Dequantize>();
}

/// Trials come in pairs with opposite noise.
Tensor replay_with_noise(const Graph& graph, const Tensors& inputs, double amplitude, int trial) {
  std::minstd_rand generator(trial / 2 + 1);
  std::uniform_real_distribution<double> noise(-amplitude, amplitude);
  const double sign = trial % 2 == 0 ? 1 : -1;
  const auto disturb = [&](Value value, Tensor& tensor) {
    const Node* node = graph.producer(value);
    if (!is_float(tensor.dtype) || graph.literal(value) ||
        (node != nullptr && !may_round(node->op))) {
      return;
    }
    const Tensor wide = Tensor::empty(DType::float64, tensor.sizes);
    copy(tensor, wide);
    for (double& element : std::span(wide.as<double>(), wide.elements())) {
      const double factor = 1 + sign * noise(generator);
      // Small whole numbers, such as counts and masks, are exact in every precision.
      if (element != std::trunc(element) || std::abs(element) > 256) element *= factor;
    }
    tensor = wide.dense(tensor.dtype);
  };
  return replay(graph, inputs, {}, disturb).front();
}

}  // namespace

Tolerance::Tolerance(const Piece& source, const Piece& optimised, bool tf32,
                     double framework_rounding)
    : source_(source),
      optimised_(optimised),
      precision_(coarser(source.precision(), optimised.precision())),
      tf32_(tf32),
      framework_rounding_(framework_rounding) {}

Tolerance& Tolerance::for_whole_model() {
  is_whole_model_ = true;
  return *this;
}

Tolerance& Tolerance::with_quantization(const Piece& unrounded) {
  unrounded_ = &unrounded;
  return *this;
}

Tolerance& Tolerance::with_budget(double work) {
  budget_ = work;
  return *this;
}

std::string_view Tolerance::precision() const {
  if (optimised_.quantizes()) return "int8";
  if (is_half(precision_)) return precision_ == DType::float16 ? "fp16" : "bf16";
  return tf32_ ? "tf32" : "fp32";
}

double Tolerance::unit() const {
  if (precision_ == DType::bfloat16) return 0x1p-8;
  if (precision_ == DType::float16 || tf32_) return 0x1p-11;
  return 0x1p-24 * std::sqrt(static_cast<double>(std::max(source_.longest_sum(), kShortestSum)));
}

double Tolerance::quantization_error(const Tensor& expected, double bound) const {
  const std::optional<Graph> exact = source_.extract();
  const std::optional<Graph> quantized = optimised_.extract();
  if (!exact || !quantized || optimised_.has_barrier()) return 0;
  // Against the source, and not the framework, so that a wrong converter is no excuse.
  const Tensor wanted = replay(*exact, source_.inputs(), {}, {}).front();
  if (relative_error(wanted, expected) > bound) return 0;
  // Nor is a wrong pass, or an engine of other weights.
  if (!differs_only_by_quantization(*unrounded_, wanted, bound)) return 0;
  return relative_error(replay(*quantized, optimised_.inputs(), {}, {}).front(), wanted);
}

double Tolerance::bound(const Tensor& expected, double error) const {
  const bool can_replay = !source_.has_barrier() && (!budget_ || source_.work() <= *budget_);
  const double for_model = std::max(kUnitsPerModel * unit(), kLeastPerModel);
  double least = is_whole_model_ || !can_replay ? for_model : kUnitsPerOperator * unit();
  if (!is_float(expected.dtype) && can_replay) least = 0;
  least += kMargin * framework_rounding_;
  if (error <= least || !std::isfinite(error) || !can_replay) return least;

  double bound = least;
  const auto allow = [&](double explained) {
    if (std::isfinite(explained)) bound = std::max(bound, least + kMargin * explained);
  };
  if (unrounded_ != nullptr && optimised_.quantizes() && !source_.quantizes()) {
    allow(quantization_error(expected, least));
  }
  const std::optional<Graph> graph = error > bound ? source_.extract() : std::nullopt;
  if (!graph) return bound;
  const Tensor exact = replay(*graph, source_.inputs(), {}, {}).front();
  for (int trial = 0; trial < kTrials && error > bound; ++trial) {
    try {
      allow(relative_error(
          replay_with_noise(*graph, source_.inputs(), kUnitsOfNoise * unit(), trial), exact));
    } catch (const InputError&) {
      continue;  // The noise has moved an index out of range.
    }
  }
  return bound;
}

}  // namespace tensorkiln::verification
