#include "frontends/aten/call.h"
#include "frontends/common/indexing.h"
#include "frontends/common/patches.h"
#include "frontends/common/transposed_conv.h"
#include "ops/conv.h"

namespace tensorkiln::frontends::aten {
namespace {

using ops::Pooling;

/// Applies `body`, which needs a batch axis, to an input that may have none.
template <class Body>
Value batched(Builder& b, Value x, int spatial_rank, Body body) {
  if (b.rank(x) == spatial_rank + 2) return body(x);
  return b.squeeze(body(b.unsqueeze(x, 0)), {0});
}

ops::Window convolution_window(Call& call, const Ints& size) {
  const int rank = static_cast<int>(size.size());
  ops::Window window{size, call.per_axis("stride", rank), call.per_axis("dilation", rank),
                     Ints(rank, 0), Ints(rank, 0)};
  if (!call.is_text("padding")) {
    window.pad_before = window.pad_after = call.per_axis("padding", rank);
  } else if (call.text("padding") == "same") {
    for (int i = 0; i < rank; ++i) {
      const std::int64_t total = window.dilation[i] * (size[i] - 1);
      window.pad_before[i] = total / 2;
      window.pad_after[i] = total - total / 2;
    }
  }
  return window;
}

Value convolve(Builder& b, Call& call, bool transposed) {
  if (!transposed) call.ignore({"output_padding"});
  TK_SUPPORTED(is_float(call.result().dtype), "'input' must have a floating-point type");
  const Value weight = call.operand("weight");
  const ops::Conv conv{convolution_window(call, static_sizes(ops::spatial(b.shape(weight)))),
                       call.integer("groups")};
  return batched(b, call.operand("input"), conv.window.rank(), [&](Value x) {
    const Value sums = transposed
                           ? transposed_conv(b, x, weight, conv,
                                             call.per_axis("output_padding", conv.window.rank()))
                           : b.emit(conv, {x, weight});
    return call.has("bias") ? b.add(sums, by_channel(b, call.operand("bias"), b.rank(x))) : sums;
  });
}

ops::Pool read_pool(Call& call, Pooling kind, int rank) {
  const Ints size = call.per_axis("kernel_size", rank);
  const Ints padding = call.per_axis("padding", rank);
  const ops::Window window{
      size, call.sizes("stride").empty() ? size : call.per_axis("stride", rank),
      call.has("dilation") ? call.per_axis("dilation", rank) : Ints(rank, 1), padding, padding};
  return {kind, window, call.flag("ceil_mode")};
}

Value pool(Builder& b, Call& call, Pooling kind, int rank) {
  const ops::Pool op = read_pool(call, kind, rank);
  return batched(b, call.operand("self"), rank, [&](Value x) { return b.emit(op, {x}); });
}

/// The maxima, and if the operator gives them, their places. `maxima` only takes floats.
template <class Maxima>
Values pool_maxima(Builder& b, Call& call, const ops::Pool& op, int rank, Maxima maxima) {
  const Value given = call.operand("self");
  const Value x = b.rank(given) == rank + 2 ? given : b.unsqueeze(given, 0);
  const Shape& shape = call.result().shape;
  const bool takes_type = is_float(b.dtype(x));
  if (takes_type && call.results().size() == 1) return {b.reshape(maxima(x), shape)};

  const Value places = max_pool_indices(b, x, op);
  const auto as_planes = [&](Value v) {
    return b.reshape(v, {b.size(v, 0), b.size(v, 1), product(ops::spatial(b.shape(v)))});
  };
  const Value values = takes_type
                           ? maxima(x)
                           : take_along(b, as_planes(x), 2, as_planes(places), Negative::is_error);
  Values results{b.reshape(values, shape), b.reshape(places, shape)};
  results.resize(call.results().size());
  return results;
}

auto max_pool(int rank) {
  return [rank](Builder& b, Call& call) {
    const ops::Pool op = read_pool(call, Pooling::max, rank);
    return pool_maxima(b, call, op, rank, [&](Value x) { return b.emit(op, {x}); });
  };
}

auto average_pool(int rank) {
  return [rank](Builder& b, Call& call) {
    const Pooling mean = call.flag("count_include_pad") ? Pooling::padded_mean : Pooling::mean;
    if (!call.has("divisor_override")) return pool(b, call, mean, rank);
    return b.div(pool(b, call, Pooling::sum, rank), call.number("divisor_override"));
  };
}

Shape adapted_sizes(Call& call, int rank) {
  call.ignore({"output_size"});
  const Shape& shape = call.result().shape;
  return {shape.end() - rank, shape.end()};
}

auto adaptive_mean(int rank) {
  return [rank](Builder& b, Call& call) {
    return batched(b, call.operand("self"), rank, [&](Value x) {
      return adaptive_pool(b, Pooling::mean, x, adapted_sizes(call, rank));
    });
  };
}

auto adaptive_max(int rank) {
  return [rank](Builder& b, Call& call) {
    const ops::Pool op{Pooling::max, {}, false, adapted_sizes(call, rank)};
    return pool_maxima(b, call, op, rank,
                       [&](Value x) { return adaptive_pool(b, op.kind, x, op.adaptive); });
  };
}

const AtLoad kConverters([] {
  define({"conv1d", "conv2d", "conv3d", "convolution"}, [](Builder& b, Call& call) {
    return convolve(b, call, call.has("transposed") && call.flag("transposed"));
  });
  define({"conv_transpose1d", "conv_transpose2d", "conv_transpose3d"},
         [](Builder& b, Call& call) { return convolve(b, call, true); });
  define({"max_pool1d", "max_pool1d_with_indices"}, max_pool(1));
  define({"max_pool2d", "max_pool2d_with_indices"}, max_pool(2));
  define({"max_pool3d", "max_pool3d_with_indices"}, max_pool(3));
  define({"avg_pool1d"}, average_pool(1));
  define({"avg_pool2d"}, average_pool(2));
  define({"avg_pool3d"}, average_pool(3));
  define({"adaptive_avg_pool1d"}, adaptive_mean(1));
  define({"adaptive_avg_pool2d", "_adaptive_avg_pool2d"}, adaptive_mean(2));
  define({"adaptive_avg_pool3d", "_adaptive_avg_pool3d"}, adaptive_mean(3));
  define({"adaptive_max_pool1d"}, adaptive_max(1));
  define({"adaptive_max_pool2d"}, adaptive_max(2));
  define({"adaptive_max_pool3d"}, adaptive_max(3));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
