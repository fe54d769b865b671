#include "frontends/onnx/call.h"

namespace tensorkiln::frontends::onnx {
namespace {

Operand constant(Builder& b, Call& call) {
  for (const char* name : {"value", "sparse_value"}) {
    if (call.has(name))
      return call.surroundings.constant(call.stored(name), call.node.outputs.at(0));
  }
  if (call.has("value_int")) return {size_value(b, call.integer("value_int"))};
  if (call.has("value_ints")) return {call.sizes.vector(to_shape(call.integers("value_ints")))};
  if (call.has("value_float")) return {b.scalar(call.number("value_float"), DType::float32)};
  TK_REQUIRE(UnsupportedError, call.has("value_floats"), "it must hold numbers");
  const std::vector<double> numbers = call.numbers("value_floats");
  const Tensor data = Tensor::empty(DType::float32, {std::ssize(numbers)});
  std::copy(numbers.begin(), numbers.end(), data.as<float>());
  return {b.constant(data)};
}

Operand fill(Builder& b, Call& call) {
  const Shape shape = call.sizes.read(call.operand(0, DType::int64), call.likely_sizes());
  for (const Dim& size : shape)
    call.sizes.require(size, fmt::format("{} not to be negative", size));
  Operand result = call.has("value") ? call.surroundings.constant(call.stored("value"), "")
                                     : Operand{b.scalar(0, DType::float32)};
  result.tensor = b.broadcast(b.reshape(result.tensor.value(), {}), shape);
  return result;
}

Value shape_of(Builder& b, Call& call) {
  const Shape& shape = b.shape(call.tensor(0));
  const auto rank = std::ssize(shape);
  const auto place = [&](std::string_view name, std::int64_t otherwise) {
    const std::int64_t given = call.opset < 15 ? otherwise : call.integer(name, otherwise);
    return std::clamp<std::int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  const std::int64_t start = place("start", 0);
  return call.sizes.vector(pick(shape, iota(start, place("end", rank))));
}

Value range(Builder& b, Call& call) {
  const Values given = map(
      iota(0, 3), [&](std::int64_t i) { return b.reshape(call.operand(static_cast<int>(i)), {}); });
  const DType dtype = b.dtype(given[0]);
  const auto known = map(given, [&](Value value) { return call.sizes.known(value); });
  if (known[0] && known[1] && known[2] && is_static(*known[2])) {
    const Dim start = known[0]->at(0);
    const Dim step = known[2]->at(0);
    TK_RULE(step != 0, "its step is 0");
    const std::int64_t direction = step.value() < 0 ? -1 : 1;
    const Dim span = at_least((known[1]->at(0) - start) * direction, 0);
    return b.cast(counting(b, ceil_div(span, step * direction), start, step), dtype);
  }
  call.sizes.require_true(logical_not(b, b.equal(given[2], 0.0)), "the step of Range not to be 0");
  const DType wide = is_float(dtype) ? dtype : DType::int64;
  const Value span = b.cast(b.sub(b.cast(given[1], wide), b.cast(given[0], wide)), DType::float64);
  const Value steps = b.apply(ops::Fn::ceil, {b.div(span, b.cast(given[2], DType::float64))});
  const Ints likely = call.likely_sizes();
  const Dim count =
      call.sizes.read_one(b.cast(b.max(steps, 0.0), DType::int64), likely.empty() ? 1 : likely[0]);
  return b.add(given[0], b.mul(b.cast(counting(b, count), dtype), given[2]));
}

Value identity_matrix(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  TK_RULE(b.rank(x) == 2, "it needs a matrix, and gets {}", b.type(x).text());
  const Value rows = b.unsqueeze(counting(b, b.size(x, 0), call.integer("k", 0)), 1);
  return b.cast(b.equal(rows, counting(b, b.size(x, 1))), call.type("dtype", b.dtype(x)));
}

Value one_hot(Builder& b, Call& call) {
  const Value given = b.unsqueeze(call.operand(0, DType::int64), call.integer("axis", -1));
  const std::int64_t axis = b.wrap_axis(given, call.integer("axis", -1));
  const Dim depth = call.sizes.read_one(call.scalar(1), 1);
  const Value places =
      call.opset < 11 ? given
                      : b.select(b.less(given, 0.0), b.add(given, size_value(b, depth)), given);
  const Value classes =
      by_channel(b, counting(b, depth), b.rank(given) - static_cast<int>(axis) + 1);
  const Value values = b.reshape(call.operand(2), {2});
  return b.select(b.equal(places, classes), b.slice(values, 0, 1, 1), b.slice(values, 0, 0, 1));
}

const AtLoad kConverters([] {
  define({"Constant"}, ">=1", constant);
  define({"ConstantOfShape"}, ">=9", fill);
  define({"Shape"}, ">=1", shape_of);
  define({"Size"}, ">=1",
         [](Builder& b, Call& call) { return size_value(b, b.type(call.tensor(0)).elements()); });
  define({"Range"}, ">=11", range);
  define({"EyeLike"}, ">=9", identity_matrix);
  define({"OneHot"}, ">=9", one_hot);
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
