#include <utility>

#include "ops/conv.h"
#include "ops/movement.h"
#include "passes/passes.h"
#include "passes/quantization.h"
#include "passes/rewrite.h"

namespace tensorkiln {
namespace {

constexpr std::int64_t kAlignedBytes = 16;

/// Pads [N, C, ..., W] to `channels`, and along W, then makes each `run` of pixels one pixel.
Value regroup(Builder& builder, Value x, std::int64_t channels, std::int64_t run, const Dim& before,
              const Dim& width) {
  const int rank = builder.rank(x);
  const AxisOrder order = channels_last(rank);
  x = builder.transpose(x, order);
  ops::Pad pad{Shape(rank, 0), Shape(rank, 0)};
  pad.before[rank - 2] = before;
  pad.after[rank - 2] = width * run - before - builder.size(x, -2);
  pad.after[rank - 1] = Dim(channels) - builder.size(x, -1);
  x = builder.emit(pad, {x});
  Shape shape = builder.shape(x);
  shape[rank - 2] = width;
  shape[rank - 1] = channels * run;
  return builder.transpose(builder.reshape(x, shape), inverse_permutation(order));
}

/// Integers are padded as they are stored, before the cast through which a product reads them.
Value integers_of(Graph& graph, Value operand) {
  const Value integers = graph.producer(operand)->inputs[0];
  if (const Tensor* data = graph.data(operand)) graph.set_data(integers, *data);
  return integers;
}

}  // namespace

Graph align_channels(const Graph& graph) {
  return rewrite_computation(
      graph, [](Rewriter& builder, const Node& node) -> std::optional<Value> {
        const auto* original = node.op.as<ops::Conv>();
        const DType precision = node.provenance.precision;
        if (original == nullptr || original->groups != 1 || precision == DType::float32) return {};
        const std::int64_t multiple = kAlignedBytes / bytes_of(precision);
        const std::int64_t channels = builder.size(node.inputs[0], 1).value();
        if (channels % multiple == 0 || builder.dtype(node.inputs[0]) != DType::float32) return {};

        const bool in_int8 = precision == DType::int8;
        const Value x = in_int8 ? integers_of(builder.graph(), node.inputs[0]) : node.inputs[0];
        const Value weights =
            in_int8 ? integers_of(builder.graph(), node.inputs[1]) : node.inputs[1];
        const auto convolve = [&](const ops::Conv& conv, const Values& inputs) {
          return in_int8 ? apply_to_integers(builder, conv, inputs) : builder.emit(conv, inputs);
        };

        ops::Conv conv = *original;
        ops::Window& window = conv.window;
        const Dim& width = builder.size(x, -1);
        const bool in_pairs = channels <= multiple / 2 && window.stride.back() % 2 == 0 &&
                              window.dilation.back() == 1 && window.size.back() > 1;
        if (!in_pairs) {
          const std::int64_t padded = round_up(channels, multiple);
          return convolve(conv, {regroup(builder, x, padded, 1, 0, width),
                                 regroup(builder, weights, padded, 1, 0, window.size.back())});
        }

        // The padding along W is written out, so that every window starts on a pair.
        const Dim results = window.slide(builder.shape(x)).back();
        const std::int64_t before = std::exchange(window.pad_before.back(), 0);
        window.pad_after.back() = 0;
        window.size.back() = ceil_div(window.size.back(), 2);
        window.stride.back() /= 2;
        const Dim pairs = max((results - 1) * window.stride.back() + window.size.back(),
                              ceil_div(width + before, 2));
        const Value result =
            convolve(conv, {regroup(builder, x, multiple / 2, 2, before, pairs),
                            regroup(builder, weights, multiple / 2, 2, 0, window.size.back())});
        return builder.size(result, -1) == results ? result : builder.slice(result, -1, 0, results);
      });
}

}  // namespace tensorkiln
