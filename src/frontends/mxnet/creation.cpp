#include "frontends/mxnet/shapes.h"

namespace tensorkiln::frontends::mxnet {
namespace {

auto filled(std::optional<double> number) {
  return [number](Builder& b, Call& call) {
    call.ignore({"ctx"});
    // MXNet infers an unknown size from the array's use, which here broadcasts it.
    Ints sizes = call.integers("shape");
    std::replace(sizes.begin(), sizes.end(), std::int64_t{call.symbol().numpy_shapes ? -1 : 0},
                 std::int64_t{1});
    const DType dtype = call.set_result_type(call.dtype("dtype", DType::float32));
    return b.full(to_shape(sizes), number ? *number : call.number("value"), dtype);
  };
}

auto filled_like(double number) {
  return [number](Builder& b, Call& call) {
    const Type type = b.type(call.input(0));
    return b.full(type.shape, number, type.dtype);
  };
}

Value progression(Builder& b, Call& call, double start, const Dim& count) {
  call.ignore({"ctx"});
  const std::int64_t repeats = call.integer("repeat", 1);
  TK_SUPPORTED(repeats >= 1, "'repeat' must be 1 or more; got {}", repeats);
  Value steps = counting(b, count);
  if (repeats > 1) steps = b.div(steps, static_cast<double>(repeats));
  steps = b.cast(steps, compute_type(call.result_type()));
  return b.add(b.mul(steps, call.number("step", 1)), start);
}

Value range(Builder& b, Call& call) {
  TK_SUPPORTED(!call.flag("infer_range", false) || call.has("stop"),
               "'infer_range' is not supported; use arange_like");
  call.set_result_type(call.dtype("dtype", DType::float32));
  const double start = call.has("stop") ? call.number("start") : 0;
  const double stop = call.number(call.has("stop") ? "stop" : "start");
  const double count = std::ceil((stop - start) / call.number("step", 1));
  TK_SUPPORTED(count >= 0 && count <= std::numeric_limits<int>::max(),
               "its steps do not reach 'stop'");
  return progression(b, call, start,
                     Dim(static_cast<std::int64_t>(count)) * call.integer("repeat", 1));
}

Value range_like(Builder& b, Call& call) {
  const Value x = call.input(0);
  const Shape shape = call.has("axis") ? Shape{b.size(x, call.integer("axis"))} : b.shape(x);
  return b.reshape(progression(b, call, call.number("start", 0), product(shape)), shape);
}

Value sizes_as_vector(Builder& b, Call& call, const Shape& sizes) {
  call.set_result_type(DType::int64);
  return b.concat(map(sizes, [&](const Dim& size) { return counting(b, 1, size); }), 0);
}

const AtLoad kConverters([] {
  define({"_zeros"}, filled(0));
  define({"_ones"}, filled(1));
  define({"_full"}, filled(std::nullopt));
  define({"zeros_like"}, filled_like(0));
  define({"ones_like"}, filled_like(1));
  define({"_arange"}, range);
  define({"_contrib_arange_like"}, range_like);
  define({"shape_array"},
         [](Builder& b, Call& call) { return sizes_as_vector(b, call, b.shape(call.input(0))); });
  define({"size_array"}, [](Builder& b, Call& call) {
    return sizes_as_vector(b, call, {b.type(call.input(0)).elements()});
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::mxnet
