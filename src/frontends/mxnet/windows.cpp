#include "frontends/common/indexing.h"
#include "frontends/common/sampling.h"
#include "frontends/common/transposed_conv.h"
#include "frontends/mxnet/arithmetic.h"
#include "frontends/mxnet/shapes.h"
#include "ops/movement.h"

namespace tensorkiln::frontends::mxnet {
namespace {

using ops::Fn;
using ops::Pooling;

/// Moves between the node's `layout` and channels first. A weight has its data's layout.
class ChannelOrder {
 public:
  ChannelOrder(Builder& b, Call& call) : b_(b) {
    const std::string layout =
        call.choice("layout", {"NCHW", "NCW", "NCDHW", "NWC", "NHWC", "NDHWC"});
    is_last_ = layout.back() == 'C';
  }

  Value enter(Value x) const { return is_last_ ? b_.transpose(x, order(x)) : x; }
  Value leave(Value x) const {
    return is_last_ ? b_.transpose(x, inverse_permutation(order(x))) : x;
  }

 private:
  Ints order(Value x) const {
    TK_SUPPORTED(b_.rank(x) >= 3, "it needs at least 3 axes; got {}", b_.type(x).text());
    Ints axes = row_major(b_.rank(x));
    std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
    return axes;
  }

  Builder& b_;
  bool is_last_ = false;
};

ops::Window read_window(Builder& b, Call& call, Value x, bool dilates) {
  const Ints size = call.integers("kernel");
  const std::size_t rank = size.size();
  TK_SUPPORTED(rank >= 1 && rank <= 3, "the attribute 'kernel' must have 1 to 3 sizes");
  expect_rank(b, x, static_cast<int>(rank) + 2);
  const Ints pad = call.per_axis("pad", rank, 0);
  const ops::Window window{size, call.per_axis("stride", rank, 1),
                           dilates ? call.per_axis("dilate", rank, 1) : Ints(rank, 1), pad, pad};
  for (std::size_t i = 0; i < rank; ++i) {
    TK_SUPPORTED(size[i] > 0 && window.stride[i] > 0 && window.dilation[i] > 0 && pad[i] >= 0,
                 "its kernel, stride and dilation must be positive, and its padding not negative");
  }
  return window;
}

/// Reads the attributes of a convolution, and checks its weight against them.
ops::Conv read_conv(Builder& b, Call& call, Value x, Value weight, bool transposed) {
  const ops::Conv conv{read_window(b, call, x, true), call.integer("num_group", 1)};
  const Dim filters = call.integer("num_filter");
  const Dim channels = b.size(x, 1);
  TK_SUPPORTED(
      conv.groups > 0 && filters.divisible_by(conv.groups) && channels.divisible_by(conv.groups),
      "{} groups do not divide {} channels and {} filters", conv.groups, channels, filters);
  Shape shape = to_shape(conv.window.size);
  shape.insert(shape.begin(), {transposed ? channels : filters,
                               floor_div(transposed ? filters : channels, conv.groups)});
  expect_shape(b, weight, "weight", shape);
  return conv;
}

Value add_bias(Builder& b, Call& call, Value sums, std::size_t input, bool no_bias) {
  if (call.flag("no_bias", no_bias)) return sums;
  const Value bias = call.operand(input);
  expect_shape(b, bias, "bias", {b.size(sums, 1)});
  return b.add(sums, by_channel(b, bias, b.rank(sums)));
}

Value convolve(Builder& b, Call& call) {
  const ChannelOrder order(b, call);
  const Value x = order.enter(call.input(0));
  const Value weight = order.enter(call.operand(1));
  const Value sums = b.emit(read_conv(b, call, x, weight, false), {x, weight});
  return order.leave(add_bias(b, call, sums, 2, false));
}

Value deconvolve(Builder& b, Call& call) {
  const ChannelOrder order(b, call);
  const Value x = order.enter(call.input(0));
  const Value weight = order.enter(call.operand(1));
  ops::Conv conv = read_conv(b, call, x, weight, true);
  ops::Window& window = conv.window;
  Ints extra = call.per_axis("adj", window.rank(), 0);
  const Ints target = call.per_axis("target_shape", window.rank(), 0);
  for (int i = 0; i < window.rank() && !all_equal(target, 0); ++i) {
    TK_SUPPORTED(b.size(x, i + 2).is_static(), "with 'target_shape' its input's size cannot vary");
    const std::int64_t excess = (b.size(x, i + 2).value() - 1) * window.stride[i] +
                                (window.size[i] - 1) * window.dilation[i] + 1 - target[i];
    TK_SUPPORTED(excess >= 0, "'target_shape' is larger than its input can fill");
    window.pad_before[i] = window.pad_after[i] = ceil_div(excess, 2);
    extra[i] = excess % 2;
  }
  TK_SUPPORTED(all_of(extra, [](std::int64_t size) { return size >= 0; }), "'adj' is negative");
  return order.leave(add_bias(b, call, transposed_conv(b, x, weight, conv, extra), 2, true));
}

/// The first, unmodulated form has a border of its own: a tap before the first element or a whole
/// step past the last reads nothing, and one in between reads the last. Gives offsets and a mask.
std::pair<Value, Value> confine_taps(Builder& b, Value x, Value offsets,
                                     const ops::Window& window) {
  expect_rank(b, x, 4);
  const Shape shape = b.shape(offsets);
  const Dim taps = floor_div(shape[1], 2);
  const Dim groups = floor_div(taps, product(window.size));
  const Value pairs =
      b.reshape(offsets, {shape[0], groups, window.size[0], window.size[1], 2, shape[2], shape[3]});
  Values moves;
  Value inside = b.scalar(1, DType::boolean);
  for (const int i : {0, 1}) {
    const Value tap = along(b, counting(b, window.size[i], 0, window.dilation[i]), 2 + i, 7);
    const Value start =
        along(b, counting(b, shape[2 + i], -window.pad_before[i], window.stride[i]), 5 + i, 7);
    const Value base = b.cast(b.add(tap, start), b.dtype(x));
    const Value size = b.cast(size_value(b, b.size(x, 2 + i)), b.dtype(x));
    const Value move = b.slice(pairs, 4, i, 1);
    const Value place = b.add(base, move);
    inside = b.apply(Fn::bit_and, {inside, b.apply(Fn::less_equal, {0.0, place})});
    inside = b.apply(Fn::bit_and, {inside, b.less(place, size)});
    moves.push_back(b.min(move, b.sub(b.sub(size, 1.0), base)));
  }
  return {b.reshape(b.concat(moves, 4), shape),
          b.reshape(b.cast(inside, b.dtype(x)), {shape[0], taps, shape[2], shape[3]})};
}

auto deform(bool has_mask) {
  return [has_mask](Builder& b, Call& call) {
    call.ignore({"im2col_step"});
    call.choice("layout", {"NCHW"});
    const Value x = call.input(0);
    const std::size_t weight_input = has_mask ? 3 : 2;
    const Value weight = call.operand(weight_input);
    const ops::Conv conv = read_conv(b, call, x, weight, false);
    const Value offsets = call.operand(1);
    Shape shape = conv.window.slide(b.shape(x));
    shape[1] = product(to_shape(conv.window.size)) * call.integer("num_deformable_group", 1) * 2;
    expect_shape(b, offsets, "offset", shape);
    const auto [moves, mask] =
        has_mask ? std::pair(offsets, call.operand(2)) : confine_taps(b, x, offsets, conv.window);
    return add_bias(b, call, deform_conv(b, x, weight, moves, mask, conv), weight_input + 1, false);
  };
}

double lowest_of(DType dtype) {
  constexpr double kLowestHalf = -65504;
  if (dtype == DType::float16) return kLowestHalf;
  return dtype == DType::float64 ? std::numeric_limits<double>::lowest()
                                 : std::numeric_limits<float>::lowest();
}

/// The `full` convention keeps a last window that starts beyond the input, which ops::Pool drops.
Value add_empty_windows(Builder& b, Value pooled, const ops::Pool& pool, const Shape& input,
                        double lowest) {
  const ops::Window& window = pool.window;
  const Shape none(input.size(), 0);
  ops::Pad extension{none, none, pool.kind == Pooling::max ? lowest : 0};
  for (int i = 0; i < window.rank(); ++i) {
    const std::int64_t pad = window.pad_before[i];
    if (window.stride[i] + pad <= window.size[i]) continue;
    const Dim count = ceil_div(input[i + 2] + 2 * pad - window.size[i], window.stride[i]) + 1;
    extension.after[i + 2] = count - b.size(pooled, i + 2);
  }
  return extension.after == none ? pooled : b.emit(extension, {pooled});
}

Value pool_windows(Builder& b, Call& call, Value x, Pooling kind) {
  ops::Pool pool{kind, read_window(b, call, x, false)};
  ops::Window& window = pool.window;
  const std::string convention = call.choice("pooling_convention", {"valid", "full", "same"});
  pool.ceil_mode = convention == "full";
  if (convention == "same") {
    TK_SUPPORTED(window.rank() == 1 && kind == Pooling::max && !window.is_padded(),
                 "MXNet has the convention 'same' only for max pooling over one axis, with no pad");
    window.pad_after[0] = window.size[0] - 1;
  }
  Value pooled = b.emit(pool, {x});
  const double lowest = lowest_of(call.result_type());
  for (int i = 0; i < window.rank() && kind == Pooling::max; ++i) {
    if (window.pad_before[i] >= window.size[i]) pooled = b.max(pooled, lowest);
  }
  return pool.ceil_mode ? add_empty_windows(b, pooled, pool, b.shape(x), lowest) : pooled;
}

Value pool_whole(Builder& b, Call& call, Value x, Pooling kind) {
  call.ignore({"kernel", "stride", "pad", "pooling_convention"});
  TK_SUPPORTED(b.rank(x) >= 3, "it needs at least 3 axes; got {}", b.type(x).text());
  if (kind == Pooling::sum) return b.reduce(ops::Reduction::sum, x, iota(2, b.rank(x)));
  return adaptive_pool(b, kind, x, Shape(b.rank(x) - 2, 1));
}

Value pool(Builder& b, Call& call) {
  const ChannelOrder order(b, call);
  const Value x = order.enter(call.input(0));
  const std::string type = call.choice("pool_type", {"max", "avg", "sum", "lp"});
  const Pooling mean = call.flag("count_include_pad", true) ? Pooling::padded_mean : Pooling::mean;
  const Pooling kind = type == "max" ? Pooling::max : type == "avg" ? mean : Pooling::sum;
  const auto combine = call.flag("global_pool", false) ? pool_whole : pool_windows;
  call.ignore({"p_value"});
  const std::int64_t power = type == "lp" ? call.integer("p_value") : 1;
  TK_SUPPORTED(power >= 1 && power <= 3, "'p_value' must be 1, 2 or 3; got {}", power);
  if (power == 1) return order.leave(combine(b, call, x, kind));

  const Value squares = b.mul(x, x);
  const Value sums = combine(b, call, power == 2 ? squares : b.mul(squares, x), kind);
  return order.leave(power == 2 ? b.apply(Fn::sqrt, {sums}) : cube_root(b, sums));
}

Value pool_adaptively(Builder& b, Call& call) {
  const Value x = call.input(0);
  expect_rank(b, x, 4);
  Ints sizes = call.integers("output_size");
  TK_SUPPORTED(sizes.size() <= 2 && all_of(sizes, [](std::int64_t size) { return size > 0; }),
               "'output_size' must be 1 or 2 positive sizes");
  sizes.resize(2, sizes.empty() ? 1 : sizes[0]);
  return adaptive_pool(b, Pooling::mean, x, to_shape(sizes));
}

const AtLoad kConverters([] {
  define({"Convolution", "Convolution_v1"}, convolve);
  define({"Deconvolution"}, deconvolve);
  define({"_contrib_DeformableConvolution"}, deform(false));
  define({"_contrib_ModulatedDeformableConvolution"}, deform(true));
  define({"Pooling", "Pooling_v1"}, pool);
  define({"_contrib_AdaptiveAvgPooling2D"}, pool_adaptively);
});

}  // namespace
}  // namespace tensorkiln::frontends::mxnet
