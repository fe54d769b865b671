#include "frontends/aten/call.h"
#include "frontends/common/tiling.h"

namespace tensorkiln::frontends::aten {
namespace {

Value reshape(Builder& b, Call& call) {
  call.ignore({"size", "shape", "sizes", "dim", "start_dim", "end_dim"});
  return b.reshape(call.tensor("self"), call.result().shape);
}

Value squeeze(Builder& b, Call& call) {
  const Value x = call.tensor("self");
  const Ints axes = call.has("dim") ? call.integers("dim") : row_major(b.rank(x));
  if (b.rank(x) == 0) return x;
  for (const std::int64_t axis : axes) {
    const Dim& size = b.size(x, axis);
    TK_SUPPORTED(size.is_static() || size.bounds().min > 1,
                 "axis {} has the size {}, which is 1 for only some inputs", axis, size);
  }
  return b.reshape(x, call.result().shape);
}

Value swap_axes(Builder& b, Value x, std::int64_t first, std::int64_t second) {
  return b.rank(x) < 2 ? x : b.swap_axes(x, first, second);
}

Value repeat(Builder& b, Call& call) {
  return b.reshape(tile(b, call.tensor("self"), call.sizes("repeats")), call.result().shape);
}

/// Casts, and what gives back its input. An engine has one device and chooses its own layouts.
Value cast(Builder& b, Call& call) {
  call.ignore({"dtype", "other", "layout", "device", "pin_memory", "non_blocking", "copy",
               "memory_format"});
  return b.cast(call.tensor("self"), call.result().dtype);
}

Values dropout(Builder& b, Call& call) {
  const bool drops = call.number("p") != 0;
  const bool training = !call.has("train") || call.flag("train");
  TK_SUPPORTED(!drops || !training, "in 'train' mode it is random; call model.eval()");
  Values results{call.tensor(call.has("input") ? "input" : "self")};
  if (call.results().size() > 1) results.push_back(b.full(call.result().shape, 1, DType::boolean));
  return results;
}

const AtLoad kConverters([] {
  define({"view.default", "view_copy.default", "reshape", "_unsafe_view", "flatten.using_ints",
          "unflatten.int", "unsqueeze"},
         reshape);
  define({"squeeze"}, squeeze);
  define({"expand"}, [](Builder& b, Call& call) {
    call.ignore({"size", "implicit"});
    return b.broadcast(call.tensor("self"), call.result().shape);
  });
  define({"repeat"}, repeat);
  define({"permute", "permute_copy"}, [](Builder& b, Call& call) {
    return b.transpose(call.tensor("self"), call.integers("dims"));
  });
  define({"transpose.int"}, [](Builder& b, Call& call) {
    return swap_axes(b, call.tensor("self"), call.integer("dim0"), call.integer("dim1"));
  });
  define({"t"}, [](Builder& b, Call& call) { return swap_axes(b, call.tensor("self"), 0, 1); });
  define({"to", "_to_copy", "type_as", "clone", "contiguous", "detach", "alias", "lift_fresh_copy"},
         cast);
  define({"dropout", "feature_dropout", "alpha_dropout", "native_dropout"}, dropout);
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
