#include "frontends/mxnet/shapes.h"

#include "frontends/common/indexing.h"

namespace tensorkiln::frontends::mxnet {

void expect_shape(const Builder& b, Value weight, std::string_view name, const Shape& shape) {
  TK_SUPPORTED(b.shape(weight) == shape, "its {} has the shape [{}], where its input needs [{}]",
               name, fmt::join(b.shape(weight), ", "), fmt::join(shape, ", "));
}

void expect_rank(const Builder& b, Value x, int rank) {
  TK_SUPPORTED(b.rank(x) == rank, "it needs an input with {} axes; got {}", rank, b.type(x).text());
}

Value assume_sizes(Builder& b, Value x, const Shape& shape) {
  for (std::int64_t axis = -std::min<std::int64_t>(b.rank(x), std::ssize(shape)); axis < 0;
       ++axis) {
    const Dim own = b.size(x, axis);
    const Dim& other = shape.end()[axis];
    if (own == other || own.is_static() || other.is_static() || own.opt() != other.opt()) continue;
    b.assume_equal(own, other, fmt::format("the sizes {} and {} to be equal", own, other));
    x = b.slice(x, axis, 0, other);
  }
  return x;
}

Values with_one_shape(Builder& b, Values operands) {
  Shape shape = b.shape(operands.at(0));
  for (Value& x : operands) {
    x = assume_sizes(b, x, shape);
    TK_SUPPORTED(b.rank(x) == std::ssize(shape), "its inputs must have one number of axes");
    shape = ops::broadcast_shapes(shape, b.shape(x));
  }
  return map(operands, [&](Value x) {
    TK_SUPPORTED(b.shape(x) == shape || b.graph().is_constant(x),
                 "its inputs must have one shape; got [{}] and [{}]", fmt::join(b.shape(x), ", "),
                 fmt::join(shape, ", "));
    return b.broadcast(x, shape);
  });
}

Value checked_reshape(Builder& b, Value x, const Shape& to) {
  const Type from = b.type(x);
  const Value result = b.reshape(x, to);
  b.assume_equal(product(to), from.elements(),
                 fmt::format("to reshape {} to [{}]", from.text(), fmt::join(to, ", ")));
  return result;
}

Value checked_slice(Builder& b, Value x, std::int64_t axis, const Dim& start, const Dim& count) {
  const Dim size = b.size(x, axis);
  const Value result = b.slice(x, axis, start, count);
  const std::string text =
      fmt::format("{} elements from {} of an axis of size {}", count, start, size);
  for (const Dim& margin : {start, count, size - start - count}) b.assume(margin, text);
  return result;
}

Value as_matrix(Builder& b, Value x, std::int64_t axis) {
  const Shape shape = b.shape(x);
  TK_SUPPORTED(axis >= 0 && axis <= b.rank(x), "its input has too few axes");
  return b.reshape(x, {product(Shape(shape.begin(), shape.begin() + axis)),
                       product(Shape(shape.begin() + axis, shape.end()))});
}

Value as_vector(Builder& b, Value x) { return b.reshape(x, {b.type(x).elements()}); }

Value repeat_elements(Builder& b, Value x, std::int64_t axis, std::int64_t repeats) {
  TK_SUPPORTED(repeats >= 1, "each element must appear at least once; got {}", repeats);
  if (repeats == 1) return x;
  const Value places = b.div(counting(b, b.size(x, axis) * repeats), static_cast<double>(repeats));
  return remap(b, x, {{b.wrap_axis(x, axis), places}});
}

}  // namespace tensorkiln::frontends::mxnet
