#include "frontends/common/patches.h"

#include "frontends/aten/call.h"
#include "frontends/common/scattering.h"

namespace tensorkiln::frontends::aten {
namespace {

Value unfold(Builder& b, Call& call) {
  const Value x = call.with_axes("self");
  const std::int64_t axis = b.wrap_axis(x, call.integer("dimension"));
  const Dim size = call.size("size");
  const Value windows = sliding_windows(b, x, axis, size, call.size("step"));
  Ints order = row_major(b.rank(windows));
  std::rotate(order.begin() + axis + 1, order.begin() + axis + 2, order.end());
  return b.reshape(b.transpose(windows, order), call.result().shape);
}

ops::Window read_window(Call& call) {
  const Ints padding = call.per_axis("padding", 2);
  return {call.per_axis("kernel_size", 2), call.per_axis("stride", 2), call.per_axis("dilation", 2),
          padding, padding};
}

Value with_batch(Builder& b, Value x, int rank) { return b.rank(x) < rank ? b.unsqueeze(x, 0) : x; }

Value im2col(Builder& b, Call& call) {
  const Value x = with_batch(b, call.tensor("self"), 4);
  return b.reshape(image_to_columns(b, x, read_window(call)), call.result().shape);
}

Value col2im(Builder& b, Call& call) {
  call.ignore({"output_size"});
  const Shape& shape = call.result().shape;
  const Value columns = with_batch(b, call.operand("self"), 3);
  return b.reshape(columns_to_image(b, columns, read_window(call), {shape.end() - 2, shape.end()}),
                   shape);
}

auto unpool(int rank) {
  return [rank](Builder& b, Call& call) {
    call.ignore({"output_size", "stride", "padding"});  // The last two are only checked.
    const Shape& shape = call.result().shape;
    const auto as_planes = [&](const Shape& whole) {
      return Shape{product(Shape(whole.begin(), whole.end() - rank)),
                   product(Shape(whole.end() - rank, whole.end()))};
    };
    const Value x = call.operand("self");
    const Shape given = as_planes(b.shape(x));
    const Value zeros = b.full(as_planes(shape), 0, b.dtype(x));
    const Value indices = b.reshape(call.tensor("indices"), given);
    return b.reshape(put_along(b, zeros, 1, indices, b.reshape(x, given), ops::Update::replace,
                               Negative::is_error),
                     shape);
  };
}

const AtLoad kConverters([] {
  define({"unfold"}, unfold);
  define({"im2col"}, im2col);
  define({"col2im"}, col2im);
  define({"max_unpool2d"}, unpool(2));
  define({"max_unpool3d"}, unpool(3));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
