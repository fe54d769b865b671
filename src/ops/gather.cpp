#include "ops/gather.h"

#include <cstring>

#include "ir/elements.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tensorkiln::ops {
namespace {

const AtLoad kDefinitions(define_ops<Gather, Iota>);

Ints result_sizes(const Gather& gather, const Tensors& inputs) {
  const Types types = map(inputs, [](const Tensor& input) { return input.type(); });
  return static_sizes(gather.infer(types).shape);
}

}  // namespace

Type Gather::infer(const Types& inputs) const {
  expect_inputs(inputs, axes.size() + 1);
  TK_RULE(!axes.empty(), "no axis is indexed");
  TK_RULE(std::adjacent_find(axes.begin(), axes.end(), std::greater_equal()) == axes.end(),
          "the axes {} repeat or are out of order", axes);
  Type result = inputs[0];
  for (const std::int64_t axis : axes) {
    expect_axis(result, axis);
    result.shape[axis] = 1;
  }
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    TK_RULE(inputs[i].dtype == DType::int64 && inputs[i].rank() == result.rank(),
            "indices must be int64 with {} axes", result.rank());
    result.shape = broadcast_shapes(result.shape, inputs[i].shape);
  }
  return result;
}

Shape Gather::walk(const Shape& source, const Shape& strides) const {
  return map(iota(0, std::ssize(source)), [&](std::int64_t axis) {
    return contains(axes, axis) || source[axis] == 1 ? Dim(0) : strides[axis];
  });
}

void Gather::for_each_offset(const Tensors& inputs,
                             const std::function<void(std::int64_t)>& visit) const {
  const Tensor& source = inputs[0];
  const Ints sizes = result_sizes(*this, inputs);
  const Ints steps = static_sizes(walk(to_shape(source.sizes), to_shape(source.strides)));
  const Tensors indices = map(iota(1, std::ssize(inputs)),
                              [&](std::int64_t i) { return inputs[i].broadcast_to(sizes); });
  for_each_index(sizes, [&](const Ints& at) {
    std::int64_t offset = offset_of(at, steps);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::int64_t index = indices[i].as<std::int64_t>()[offset_of(at, indices[i].strides)];
      const std::int64_t size = source.sizes[axes[i]];
      const std::int64_t place = place_of(index, size, wraps);
      TK_RULE(place >= 0, "{}", describe_bad_index(index, size));
      offset += place * source.strides[axes[i]];
    }
    visit(offset);
  });
}

Tensor Gather::evaluate(const Tensors& inputs) const {
  const Tensor& source = inputs[0];
  Tensor result = Tensor::empty(source.dtype, result_sizes(*this, inputs));
  const std::int64_t width = bytes_of(source.dtype);
  std::byte* next = result.data;
  for_each_offset(inputs, [&](std::int64_t offset) {
    std::memcpy(next, source.data + offset * width, width);
    next += width;
  });
  return result;
}

Type Iota::infer(const Types& inputs) const {
  expect_inputs(inputs, 1);
  TK_RULE(inputs[0].dtype == DType::int64 && inputs[0].rank() == 0,
          "the step must be an int64 of rank 0");
  return {DType::int64, {count}};
}

Tensor Iota::evaluate(const Tensors& inputs) const {
  Tensor result = Tensor::empty(DType::int64, {count.value()});
  const std::uint64_t step = *inputs[0].as<std::uint64_t>();  // Unsigned, so that overflow wraps.
  for (std::int64_t i = 0; i < result.sizes[0]; ++i) {
    result.as<std::uint64_t>()[i] = first.value() + i * step;
  }
  return result;
}

std::string describe_bad_index(std::int64_t index, std::int64_t size) {
  return fmt::format("the index {} is out of range for an axis of size {}", index, size);
}

}  // namespace tensorkiln::ops
