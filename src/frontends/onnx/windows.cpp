#include "frontends/onnx/windows.h"

#include "frontends/common/formulas.h"
#include "frontends/common/patches.h"
#include "frontends/common/scattering.h"
#include "frontends/common/transposed_conv.h"
#include "frontends/onnx/special_values.h"
#include "ops/movement.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;
using ops::Pooling;

/// Of a window's size, stride, dilation or padding, so that their products cannot overflow.
constexpr std::int64_t kLargestSetting = 1 << 20;

std::int64_t reach(const ops::Window& window, int axis) {
  return (window.size[axis] - 1) * window.dilation[axis] + 1;
}

std::string read_auto_pad(Call& call) {
  return call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

/// A window over an input. Padding that depends on a varying size cannot be the window's own.
struct Placed {
  ops::Window window;
  bool ceil_mode = false;
  std::optional<ops::Pad> outer = {};

  Value padded(Builder& b, Value x, double fill) const {
    return outer ? b.emit(ops::Pad{outer->before, outer->after, fill}, {x}) : x;
  }
};

Placed place_window(Builder& b, Call& call, Value x, const Ints& size, bool ceil_mode = false) {
  Placed placed{read_window(call, size), ceil_mode};
  ops::Window& window = placed.window;
  TK_RULE(b.rank(x) == window.rank() + 2, "a window over {} axes does not fit {}", window.rank(),
          b.type(x).text());
  const std::string mode = read_auto_pad(call);
  if (mode != "NOTSET") window.pad_before = window.pad_after = Ints(size.size(), 0);
  if (!mode.starts_with("SAME")) {
    for (int i = 0; i < window.rank(); ++i) {
      const std::int64_t least = reach(window, i) - window.pad_before[i] - window.pad_after[i] -
                                 (ceil_mode ? window.stride[i] - 1 : 0);
      call.sizes.require(
          b.size(x, i + 2) - least,
          fmt::format("the size {} to be at least {}, for a window", b.size(x, i + 2), least));
    }
    return placed;
  }
  placed.ceil_mode = false;
  ops::Pad pad{{0, 0}, {0, 0}};
  for (int i = 0; i < window.rank(); ++i) {
    const Dim& length = b.size(x, i + 2);
    const Dim last = (ceil_div(length, window.stride[i]) - 1) * window.stride[i];
    const Dim total = at_least(last + reach(window, i) - length, 0);
    pad.before.push_back(mode == "SAME_UPPER" ? floor_div(total, 2) : ceil_div(total, 2));
    pad.after.push_back(total - pad.before.back());
  }
  if (is_static(pad.before) && is_static(pad.after)) {
    window.pad_before = static_sizes(ops::spatial(pad.before));
    window.pad_after = static_sizes(ops::spatial(pad.after));
  } else {
    placed.outer = pad;
  }
  return placed;
}

Value add_bias(Builder& b, Call& call, Value x) {
  return call.has(2) ? b.add(x, by_channel(b, call.operand(2), b.rank(x))) : x;
}

/// With a wanted shape, or "SAME", the padding is whatever gives that shape.
Value convolve_transposed(Builder& b, Call& call) {
  const Value given = call.operand(0);
  const Value weight = call.operand(1);
  ops::Window window = read_window(call, kernel_size(b, call, weight));
  const auto rank = window.size.size();
  const Value x = call.sizes.conform(given, 1, b.size(weight, 0));
  Ints extra = call.integers("output_padding", Ints(rank, 0));
  const Ints wanted = call.integers("output_shape", Ints());
  const std::int64_t groups = call.integer("group", 1);
  const auto is_plausible = [](std::int64_t size) { return size >= 0 && size <= kLargestSetting; };
  TK_RULE(b.rank(x) == b.rank(weight) && extra.size() == rank && all_of(extra, is_plausible) &&
              (wanted.empty() || wanted.size() >= rank) && all_of(wanted, is_plausible) &&
              groups > 0,
          "its attributes do not fit {}", b.type(x).text());
  const std::string mode = read_auto_pad(call);
  if (mode == "VALID") window.pad_before = window.pad_after = Ints(rank, 0);
  for (int i = 0; i < window.rank() && (!wanted.empty() || mode.starts_with("SAME")); ++i) {
    const Dim stretched = b.size(x, i + 2) * window.stride[i];
    const Dim size = wanted.empty() ? stretched : wanted[wanted.size() - rank + i];
    const std::int64_t excess =
        (stretched - size).value() - window.stride[i] + reach(window, i) + extra[i];
    const std::int64_t total = std::max<std::int64_t>(excess, 0);
    extra[i] += total - excess;
    window.pad_before[i] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    window.pad_after[i] = total - window.pad_before[i];
  }
  return add_bias(b, call, transposed_conv(b, x, weight, {window, groups}, extra));
}

Placed place_pool(Builder& b, Call& call, Value x) {
  return place_window(b, call, x, call.integers("kernel_shape"), call.flag("ceil_mode"));
}

Value pool(Builder& b, const Placed& placed, Pooling kind, Value x) {
  return b.emit(ops::Pool{kind, placed.window, placed.ceil_mode},
                {placed.padded(b, x, kind == Pooling::max ? -kInfinity : 0)});
}

/// Where each maximum lies in the whole input.
Value flat_indices(Builder& b, const Placed& placed, Value x, bool is_column_major) {
  TK_REQUIRE(UnsupportedError, !placed.outer, "its indices need padding that does not vary");
  const Shape sizes = ops::spatial(b.shape(x));
  Value within = max_pool_indices(b, x, {Pooling::max, placed.window, placed.ceil_mode});
  if (is_column_major) {
    Value rest = std::exchange(within, size_value(b, 0));
    for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) {
      const Value length = size_value(b, *size);
      within = b.add(b.mul(within, length), b.apply(Fn::rem, {rest, length}));
      rest = b.div(rest, length);
    }
  }
  Shape planes(b.rank(x), 1);
  std::copy_n(b.shape(x).begin(), 2, planes.begin());
  return b.add(within, b.reshape(counting(b, product(planes), 0, product(sizes)), planes));
}

Results max_pool(Builder& b, Call& call) {
  const Value given = call.operand(0);
  const Value x = is_float(b.dtype(given)) ? given : b.cast(given, DType::float32);
  const Placed placed = place_pool(b, call, x);
  const bool is_column_major = call.flag("storage_order");
  const Value highest = b.cast(pool(b, placed, Pooling::max, x), b.dtype(given));
  if (!call.wants(1)) return highest;
  return Values{highest, flat_indices(b, placed, x, is_column_major)};
}

Value norm_of(Builder& b, Call& call, Value x, const std::function<Value(Value)>& add_up) {
  const auto order = static_cast<double>(call.integer("p", 2));
  const auto raise = [&](Value base, double exponent) {
    const MaybeValue simple = simple_power(b, base, exponent);
    return simple ? *simple : b.apply(Fn::pow, {base, exponent});
  };
  return raise(add_up(raise(b.apply(Fn::abs, {x}), order)), 1 / order);
}

Converter global_pool(ops::Reduction kind) {
  return [kind](Builder& b, Call& call) {
    const Value x = call.operand(0);
    return b.reduce(kind, x, iota(2, b.rank(x)));
  };
}

/// The indices count in the shape that the window implies, and a larger one is filled with zeros.
/// PyTorch's count in the larger one.
Value unpool(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const ops::Window window = read_window(call, call.integers("kernel_shape"));
  TK_RULE(b.rank(x) == window.rank() + 2, "its window does not fit {}", b.type(x).text());
  Shape shape = b.shape(x);
  for (int i = 0; i < window.rank(); ++i) {
    shape[i + 2] = (shape[i + 2] - 1) * window.stride[i] + window.size[i] - window.pad_before[i] -
                   window.pad_after[i];
  }
  const Shape wanted =
      call.has(2) ? call.sizes.read(call.tensor(2), map(shape, std::mem_fn(&Dim::opt))) : shape;
  TK_RULE(wanted.size() == shape.size(), "its output shape must have {} axes", shape.size());
  if (call.surroundings.is_from_pytorch()) shape = wanted;
  const Shape flat{b.type(x).elements()};
  const Value written = b.reshape(
      put(b, b.full({product(shape)}, 0, b.dtype(x)), {call.sizes.reshape(call.tensor(1), flat)},
          b.reshape(x, flat), ops::Update::replace, Negative::is_error),
      shape);
  if (wanted == shape) return written;
  ops::Pad pad{Shape(shape.size(), 0), {}};
  for (std::size_t i = 0; i < shape.size(); ++i) {
    pad.after.push_back(wanted[i] - shape[i]);
    call.sizes.require(pad.after[i], fmt::format("an output size of at least {}", shape[i]));
  }
  return b.emit(pad, {written});
}

Value fold_columns(Builder& b, Call& call) {
  const Value columns = call.operand(0);
  TK_RULE(b.rank(columns) == 3, "it needs three axes, and gets {}", b.type(columns).text());
  const ops::Window window = read_window(call, call.fixed(2));
  const std::optional<Shape> known = call.sizes.known(call.tensor(1));
  const Shape sizes = known ? *known : to_shape(call.fixed(1));
  TK_RULE(sizes.size() == window.size.size(), "its image and its blocks differ in rank");
  Shape image{1, 1};
  image.insert(image.end(), sizes.begin(), sizes.end());
  return columns_to_image(b, call.sizes.conform(columns, 2, product(window.slide(image))), window,
                          sizes);
}

const AtLoad kConverters([] {
  define({"Conv"}, ">=1", [](Builder& b, Call& call) {
    const Value x = call.operand(0);
    return add_bias(b, call, convolve(b, call, x, call.operand(1)));
  });
  define({"ConvTranspose"}, ">=1", convolve_transposed);
  define({"MaxPool"}, ">=1", max_pool);
  define({"AveragePool"}, ">=1",
         [](Builder& b, Call& call) { return average_pool(b, call, call.operand(0)); });
  define({"LpPool"}, ">=2", [](Builder& b, Call& call) {
    const Value x = call.operand(0);
    const Placed placed = place_pool(b, call, x);
    return norm_of(b, call, x, [&](Value terms) { return pool(b, placed, Pooling::sum, terms); });
  });
  define({"GlobalAveragePool"}, ">=1", global_pool(ops::Reduction::mean));
  define({"GlobalMaxPool"}, ">=1", global_pool(ops::Reduction::max));
  define({"GlobalLpPool"}, ">=2", [](Builder& b, Call& call) {
    return norm_of(b, call, call.operand(0), [&](Value terms) {
      return b.reduce(ops::Reduction::sum, terms, iota(2, b.rank(terms)));
    });
  });
  define({"MaxUnpool"}, ">=9", unpool);
  define({"Col2Im"}, ">=18", fold_columns);
});

}  // namespace

ops::Window read_window(Call& call, const Ints& size) {
  const std::size_t rank = size.size();
  TK_REQUIRE(UnsupportedError, rank >= 1 && rank <= 3, "its window has {} axes, and not 1 to 3",
             rank);
  const auto checked = [&](std::string_view name, Ints values, std::size_t count,
                           std::int64_t least) {
    if (values.empty()) values.assign(count, least);
    const auto fits = [&](std::int64_t value) {
      return value >= least && value <= kLargestSetting;
    };
    TK_RULE(values.size() == count && all_of(values, fits),
            "its {} must be {} numbers from {} to {}; got {}", name, count, least, kLargestSetting,
            values);
    return values;
  };
  const Ints pads = checked("pads", call.integers("pads", Ints()), 2 * rank, 0);
  const auto middle = pads.begin() + std::ssize(size);
  return {checked("kernel's sizes", size, rank, 1),
          checked("strides", call.integers("strides", Ints()), rank, 1),
          checked("dilations", call.integers("dilations", Ints()), rank, 1),
          {pads.begin(), middle},
          {middle, pads.end()}};
}

Ints kernel_size(Builder& b, Call& call, Value weight) {
  TK_RULE(b.rank(weight) >= 3, "its weights {} have too few axes", b.type(weight).text());
  Ints size = static_sizes(ops::spatial(b.shape(weight)));
  TK_RULE(call.integers("kernel_shape", size) == size,
          "'kernel_shape' is not that of its weights {}", b.type(weight).text());
  return size;
}

Value average_pool(Builder& b, Call& call, Value x) {
  const Placed placed = place_pool(b, call, x);
  if (call.flag("count_include_pad")) return pool(b, placed, Pooling::padded_mean, x);
  if (!placed.outer) return pool(b, placed, Pooling::mean, x);
  Shape plane = b.shape(x);
  plane[0] = plane[1] = 1;
  const Value counts = pool(b, placed, Pooling::sum, b.full(plane, 1, b.dtype(x)));
  return b.div(pool(b, placed, Pooling::sum, x), counts);
}

Value convolve(Builder& b, Call& call, Value x, Value weight) {
  const Placed placed = place_window(b, call, x, kernel_size(b, call, weight));
  const std::int64_t groups = call.integer("group", 1);
  x = call.sizes.conform(x, 1, b.size(weight, 1) * groups);
  return b.emit(ops::Conv{placed.window, groups}, {placed.padded(b, x, 0), weight});
}

}  // namespace tensorkiln::frontends::onnx
