#include "ops/movement.h"

#include "ops/elementwise.h"

namespace tensorkiln::ops {
namespace {

const AtLoad kDefinitions(define_ops<Reshape, Transpose, Slice, Broadcast, Concat, Pad>);

template <class View>
Tensor evaluate_view(const View& op, const Tensor& input) {
  const Type type = input.type();
  const std::optional<Layout> layout = op.view(type.shape, {to_shape(input.strides)});
  if (!layout) return evaluate_view(op, input.dense(input.dtype));
  return input.restrided(static_sizes(op.infer({type}).shape), *layout);
}

Tensor window_of(const Tensor& tensor, std::int64_t axis, const Dim& start, std::int64_t count) {
  return Slice{axis, start, count}.evaluate({tensor});
}

}  // namespace

Type Reshape::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  // Some equal products have no common normal form, so compare their values instead.
  TK_RULE(product(shape).opt() == inputs[0].elements().opt(), "[{}] has another number of elements",
          fmt::join(shape, ", "));
  return {inputs[0].dtype, shape};
}

Tensor Reshape::evaluate(const Tensors& inputs) const { return evaluate_view(*this, inputs[0]); }

std::optional<Layout> Reshape::view(const Shape& input, const Layout& layout) const {
  const AxisOrder order = iota(0, std::ssize(shape));
  if (product(input) == 0) return Layout{dense_strides(shape, order), layout.offset};

  // Each evenly strided stretch of the input must be exactly a run of the new axes.
  const Loops stretches = coalesce(input, {layout.strides}, iota(0, std::ssize(input)));
  Shape strides(shape.size(), 0);
  auto stretch = std::ssize(stretches.sizes) - 1;
  Dim covered = 1;
  for (auto axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (stretch > 0 && covered == stretches.sizes[stretch]) {
      --stretch;
      covered = 1;
    }
    strides[axis] = stretches.strides[0][stretch] * covered;
    covered = covered * shape[axis];
  }
  if (stretch > 0) return std::nullopt;
  return Layout{strides, layout.offset};
}

Type Transpose::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  const AxisOrder all = row_major(inputs[0].rank());
  TK_RULE(std::is_permutation(axes.begin(), axes.end(), all.begin(), all.end()),
          "{} is not an order of its axes", axes);
  return {inputs[0].dtype, pick(inputs[0].shape, axes)};
}

Tensor Transpose::evaluate(const Tensors& inputs) const { return evaluate_view(*this, inputs[0]); }

std::optional<Layout> Transpose::view(const Shape&, const Layout& layout) const {
  return Layout{pick(layout.strides, axes), layout.offset};
}

Type Slice::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  expect_axis(inputs[0], axis);
  Type result = inputs[0];
  const Dim last = start + (count - 1) * step;
  TK_RULE(
      step > 0 && start.opt() >= 0 && (count.opt() == 0 || last.opt() < result.shape[axis].opt()),
      "{} elements from {} in steps of {} do not fit axis {}", count, start, step, axis);
  result.shape[axis] = count;
  return result;
}

Tensor Slice::evaluate(const Tensors& inputs) const { return evaluate_view(*this, inputs[0]); }

std::optional<Layout> Slice::view(const Shape&, const Layout& layout) const {
  Layout result{layout.strides, layout.offset + start * layout.strides[axis]};
  if (count != 1) result.strides[axis] = result.strides[axis] * step;
  return result;
}

Type Broadcast::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  TK_RULE(broadcast_shapes(inputs[0].shape, shape) == shape, "it does not stretch to [{}]",
          fmt::join(shape, ", "));
  return {inputs[0].dtype, shape};
}

Tensor Broadcast::evaluate(const Tensors& inputs) const { return evaluate_view(*this, inputs[0]); }

std::optional<Layout> Broadcast::view(const Shape& input, const Layout& layout) const {
  return Layout{broadcast_strides(input, layout.strides, shape), layout.offset};
}

Type Concat::infer(const Types& inputs) const {
  TK_RULE(!inputs.empty(), "there is nothing to join");
  const auto others = [&](Type type) {
    expect_axis(type, axis);
    type.shape[axis] = 0;
    return type;
  };
  Type result = others(inputs[0]);
  for (const Type& input : inputs) {
    TK_RULE(others(input) == others(inputs[0]), "they differ in more than axis {}", axis);
    result.shape[axis] = result.shape[axis] + input.shape[axis];
  }
  return result;
}

Tensor Concat::evaluate(const Tensors& inputs) const {
  const Type type = infer(map(inputs, [](const Tensor& input) { return input.type(); }));
  Tensor result = Tensor::empty(type.dtype, static_sizes(type.shape));
  std::int64_t start = 0;
  for (const Tensor& input : inputs) {
    copy(input, window_of(result, axis, start, input.sizes[axis]));
    start += input.sizes[axis];
  }
  return result;
}

Type Pad::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  Type result = inputs[0];
  TK_RULE(before.size() == result.shape.size() && after.size() == result.shape.size(),
          "each axis needs its amounts");
  for (int axis = 0; axis < result.rank(); ++axis) {
    TK_RULE(before[axis].opt() >= 0 && after[axis].opt() >= 0, "an amount is negative");
    result.shape[axis] = before[axis] + result.shape[axis] + after[axis];
  }
  return result;
}

Tensor Pad::evaluate(const Tensors& inputs) const {
  const Tensor& input = inputs[0];
  Tensor result = Tensor::empty(input.dtype, static_sizes(infer({input.type()}).shape));
  copy(Tensor::scalar(input.dtype, fill).broadcast_to(result.sizes), result);
  Tensor inside = result;
  for (int axis = 0; axis < input.rank(); ++axis) {
    inside = window_of(inside, axis, before[axis], input.sizes[axis]);
  }
  copy(input, inside);
  return result;
}

}  // namespace tensorkiln::ops
