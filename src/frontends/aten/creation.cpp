#include "frontends/aten/call.h"
#include "frontends/common/reals.h"

namespace tensorkiln::frontends::aten {
namespace {

/// What only decides the result's type and shape, or where PyTorch would put it.
void ignore_placement(Call& call) {
  call.ignore(
      {"self", "size", "dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"});
}

auto filled_from(std::string_view name) {
  return [name](Builder& b, Call& call) {
    ignore_placement(call);
    return b.broadcast(call.operand(name, call.result().dtype), call.result().shape);
  };
}

auto filled_with(double number) {
  return [number](Builder& b, Call& call) {
    ignore_placement(call);
    return b.full(call.result().shape, number, call.result().dtype);
  };
}

Value arange(Builder& b, Call& call) {
  ignore_placement(call);
  call.ignore({"end"});
  const Type& result = call.result();
  const DType exact = is_float(result.dtype) ? DType::float64 : DType::int64;
  Value numbers = b.cast(counting(b, result.shape[0]), exact);
  if (call.has("step")) numbers = b.mul(numbers, call.operand("step", exact));
  if (call.has("start")) numbers = b.add(numbers, call.operand("start", exact));
  return b.cast(numbers, result.dtype);
}

/// Each half is counted from its own end, so that both ends are exact.
Value linspace(Builder& b, Call& call) {
  ignore_placement(call);
  const DType dtype = call.result().dtype;
  const Value start = b.cast(call.operand("start", dtype), DType::float64);
  const Value end = b.cast(call.operand("end", dtype), DType::float64);
  const Dim count = call.size("steps");
  const Value gaps = real(b, max(count - 1, 1));
  const Value step = b.div(b.sub(end, start), gaps);
  const Value places = reals(b, count);
  const Value early = b.less(places, real(b, max(floor_div(count, Dim(2)), 1)));
  const Value from_start = b.add(start, b.mul(step, places));
  return b.cast(b.select(early, from_start, b.sub(end, b.mul(step, b.sub(gaps, places)))), dtype);
}

auto triangle_places(bool lower) {
  return [lower](Builder& b, Call& call) {
    ignore_placement(call);
    const std::int64_t rows = call.integer("row");
    const std::int64_t columns = call.integer("col");
    const std::int64_t offset = call.integer("offset");
    const Tensor places = Tensor::empty(DType::int64, static_sizes(call.result().shape));
    auto* next = places.as<std::int64_t>();
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t first = lower ? 0 : std::max<std::int64_t>(row + offset, 0);
      const std::int64_t end = lower ? std::min(row + offset + 1, columns) : columns;
      for (std::int64_t column = first; column < end; ++column, ++next) {
        next[0] = row;
        next[places.sizes[1]] = column;
      }
    }
    return b.cast(b.constant(places), call.result().dtype);
  };
}

const AtLoad kConverters([] {
  define({"full", "full_like", "new_full"}, filled_from("fill_value"));
  define({"fill"}, filled_from("value"));
  define({"copy"}, filled_from("src"));
  define({"scalar_tensor"}, filled_from("s"));
  define({"ones", "ones_like", "new_ones"}, filled_with(1));
  // Zeros are as good as any contents for memory that is said to be uninitialised.
  define({"zeros", "zeros_like", "new_zeros", "empty", "empty_like", "new_empty"}, filled_with(0));
  define({"empty_strided", "new_empty_strided", "empty_permuted"}, [](Builder& b, Call& call) {
    call.ignore({"stride", "physical_layout"});
    return filled_with(0)(b, call);
  });
  define({"tril_indices"}, triangle_places(true));
  define({"triu_indices"}, triangle_places(false));
  define({"arange"}, arange);
  define({"linspace"}, linspace);
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
