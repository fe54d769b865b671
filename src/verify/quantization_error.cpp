#include "verify/quantization_error.h"

#include <map>
#include <random>
#include <span>

#include "ir/replay.h"
#include "ops/quantize.h"
#include "verify/difference.h"

namespace tensorkiln::verification {
namespace {

constexpr double kNoiseMargin = 3;
/// One is nearly always enough, but a result of few elements may escape the noise by chance.
constexpr int kMostTrials = 12;

/// Moves each weight by up to half a step, as its rounding did.
Tensor with_noise(const Tensor& weights, const Tensor& scale, std::minstd_rand& generator) {
  std::uniform_real_distribution<float> noise(-0.5F, 0.5F);
  const Tensor result = Tensor::empty(DType::float32, weights.sizes);
  copy(weights, result);
  const Tensor steps = scale.broadcast_to(weights.sizes).dense(DType::float32);
  const float* step = steps.as<float>();
  for (float& weight : std::span(result.as<float>(), result.elements())) {
    weight += *step++ * noise(generator);
  }
  return result;
}

Tensor replay_unrounded(const Graph& graph, const Tensors& inputs, std::minstd_rand* generator) {
  std::map<Value, std::optional<Tensor>> unrounded;
  for (const Node& node : graph.nodes()) {
    if (node.op.is<ops::Quantize>()) unrounded[node.inputs[0]];
  }
  const auto visit = [&](Value value, Tensor& tensor) {
    const Node* node = graph.producer(value);
    if (node != nullptr && node->op.is<ops::Dequantize>()) {
      const Node* before = graph.producer(node->inputs[0]);
      const Tensor* scale = graph.data(node->inputs[1]);
      if (before != nullptr && before->op.is<ops::Quantize>()) {
        tensor = unrounded.at(before->inputs[0]).value();
      } else if (generator != nullptr && scale != nullptr) {
        tensor = with_noise(tensor, *scale, *generator);
      }
    }
    if (unrounded.contains(value)) unrounded[value] = tensor;
  };
  return replay(graph, inputs, {}, visit).front();
}

}  // namespace

bool differs_only_by_quantization(const Piece& quantized, const Tensor& wanted, double bound) {
  const std::optional<Graph> graph = quantized.extract();
  if (!graph) return false;
  const Tensor plain = replay_unrounded(*graph, quantized.inputs(), nullptr);
  const double error = relative_error(plain, wanted);
  if (error <= bound) return true;
  std::minstd_rand generator;
  for (int trial = 0; trial < kMostTrials; ++trial) {
    try {
      const Tensor noisy = replay_unrounded(*graph, quantized.inputs(), &generator);
      if (error <= bound + kNoiseMargin * relative_error(noisy, plain)) return true;
    } catch (const InputError&) {
      continue;  // The noise has moved an index out of range.
    }
  }
  return false;
}

}  // namespace tensorkiln::verification
