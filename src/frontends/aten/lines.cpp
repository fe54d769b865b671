#include "ops/lines.h"

#include "frontends/aten/call.h"
#include "frontends/common/indexing.h"

namespace tensorkiln::frontends::aten {
namespace {

auto running(ops::Reduction kind) {
  return [kind](Builder& b, Call& call) {
    call.ignore({"dtype"});
    const Type& result = call.result();
    const Value x = b.widen(b.cast(call.with_axes("self"), result.dtype));
    const ops::Scan scan{kind, b.wrap_axis(x, call.integer("dim"))};
    return b.reshape(b.emit(scan, {x}), result.shape);
  };
}

/// The first elements in sorted order, as many as the result holds, and their places.
Values sorted(Builder& b, Call& call, std::string_view descending) {
  call.ignore({"stable", "sorted", "k"});  // The order is always the stable one.
  const Value x = call.with_axes("self");
  const Shape& shape = call.result().shape;
  const std::int64_t axis = b.wrap_axis(x, call.integer("dim"));
  const Value order = b.emit(ops::Sort{axis, call.flag(descending)}, {x});
  const Value places = shape.empty() ? order : b.slice(order, axis, 0, shape[axis]);
  return {b.reshape(take_along(b, x, axis, places, Negative::is_error), shape),
          b.reshape(places, shape)};
}

const AtLoad kConverters([] {
  define({"cumsum"}, running(ops::Reduction::sum));
  define({"cumprod"}, running(ops::Reduction::product));
  define({"sort"}, [](Builder& b, Call& call) { return sorted(b, call, "descending"); });
  define({"argsort"}, [](Builder& b, Call& call) { return sorted(b, call, "descending")[1]; });
  define({"topk"}, [](Builder& b, Call& call) { return sorted(b, call, "largest"); });
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
