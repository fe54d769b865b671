#include "frontends/common/graph_methods.h"

#include "frontends/common/einsum.h"
#include "frontends/common/fourier.h"
#include "frontends/common/graph_arguments.h"
#include "frontends/common/kernel_attributes.h"
#include "frontends/common/sampling.h"
#include "frontends/common/scattering.h"
#include "frontends/common/selection.h"
#include "frontends/common/transposed_conv.h"
#include "ops/composite.h"
#include "ops/external.h"
#include "ops/lines.h"
#include "ops/movement.h"

namespace tensorkiln::frontends {
namespace {

using Int = std::int64_t;
using Text = std::string;
using Methods = std::map<Text, GraphMethod>;

template <class T>
T choose(std::string_view what, const Text& name, const std::map<Text, T>& choices) {
  TK_RULE(choices.contains(name), "{} must be one of {}; got '{}'", what,
          fmt::join(map(choices, [](const auto& item) { return item.first; }), ", "), name);
  return choices.at(name);
}

/// A value as it is, or a number or a size as a value of that type.
Value as_value(Builder& b, const Datum& operand, DType dtype) {
  if (const auto* value = operand.as<Value>()) return *value;
  if (const auto* size = operand.as<Dim>()) {
    return size->is_static() ? b.constant(Tensor::scalar(dtype, size->value()))
                             : b.cast(size_value(b, *size), dtype);
  }
  TK_RULE(operand.as<double>() || operand.as<bool>(), "expected a value or a number; got {}",
          describe(b, operand));
  const auto number = GraphArgument(b, operand).to<double>();
  TK_RULE(is_float(dtype) || (std::isfinite(number) && number == std::trunc(number)),
          "{} is no {}; cast the other operand first", number, dtype);
  return b.scalar(number, dtype);
}

/// Numbers and sizes take the type of the values.
Values alike(Builder& b, const Data& operands) {
  const auto typed = std::find_if(operands.begin(), operands.end(),
                                  [](const Datum& each) { return each.as<Value>() != nullptr; });
  const DType dtype = typed == operands.end() ? DType::float32 : b.dtype(*typed->as<Value>());
  return map(operands, [&](const Datum& operand) { return as_value(b, operand, dtype); });
}

Ints wrap_axes(Builder& b, Value x, const std::optional<Ints>& axes) {
  if (!axes) return row_major(b.rank(x));
  return map(*axes, [&](Int axis) { return b.wrap_axis(x, axis); });
}

/// One item stands for all.
template <class T>
std::vector<T> per_axis(std::string_view what, const std::vector<T>& items, Int count) {
  if (items.size() == 1) return std::vector<T>(count, items[0]);
  TK_RULE(std::ssize(items) == count, "{} must have 1 or {} numbers; got {}", what, count, items);
  return items;
}

void assume_sizes(Builder& b, const Shape& sizes) {
  for (const Dim& size : sizes) {
    TK_RULE(size.opt() >= 0, "the size {} is negative", size);
    b.assume(size, fmt::format("{} >= 0", size));
  }
}

ops::Window window(Builder& b, Value x, const Ints& size, const Ints& stride, const Ints& padding,
                   const Ints& dilation) {
  const int rank = b.rank(x) - 2;
  TK_RULE(rank > 0, "expected [N, C, ...]; got {}", b.type(x).text());
  const Ints amounts = per_axis("padding", padding, rank);
  return {per_axis("size", size, rank), per_axis("stride", stride, rank),
          per_axis("dilation", dilation, rank), amounts, amounts};
}

ops::Conv conv_for(Builder& b, Value x, Value weight, const Ints& stride, const Ints& padding,
                   const Ints& dilation, Int groups) {
  TK_RULE(b.rank(weight) == b.rank(x) && b.rank(x) > 2 && is_static(b.shape(weight)) && groups > 0,
          "{} in {} groups cannot convolve {}", b.type(weight).text(), groups, b.type(x).text());
  const Ints size = static_sizes(ops::spatial(b.shape(weight)));
  return {window(b, x, size, stride, padding, dilation), groups};
}

void expect_indices(Builder& b, Value indices) {
  TK_RULE(!is_float(b.dtype(indices)) && b.dtype(indices) != DType::boolean,
          "indices must be integers; got {}", b.dtype(indices));
}

Value constant(Builder& b, const Datum& data, std::optional<DType> dtype) {
  if (const auto* tensor = data.as<Tensor>()) {
    return b.cast(b.constant(*tensor), dtype.value_or(tensor->dtype));
  }
  const DType whole = data.as<bool>() != nullptr ? DType::boolean : DType::int64;
  return as_value(b, data, dtype.value_or(data.as<double>() != nullptr ? DType::float32 : whole));
}

Value reshape(Builder& b, Value x, Shape shape) {
  if (const auto free = std::find(shape.begin(), shape.end(), Dim(-1)); free != shape.end()) {
    *free = 1;
    TK_RULE(all_of(shape, [](const Dim& size) { return size.opt() > 0; }),
            "beside one -1, a shape may only have positive sizes");
    *free = floor_div(b.type(x).elements(), product(shape));
  }
  assume_sizes(b, shape);
  return b.reshape(x, shape);
}

Value slice(Builder& b, Value x, Int axis, const Dim& start, const Dim& count, Int step) {
  const Value result = b.slice(x, axis, start, count, step);
  assume_sizes(b, {start, count, b.size(x, axis) - start - (count - 1) * step - 1});
  return result;
}

Value pad(Builder& b, Value x, Shape before, Shape after, const Text& mode, double fill) {
  before = per_axis("before", before, b.rank(x));
  after = per_axis("after", after, b.rank(x));
  assume_sizes(b, before);
  assume_sizes(b, after);
  const auto border = choose<std::optional<Border>>("mode", mode,
                                                    {{"constant", std::nullopt},
                                                     {"reflect", Border::reflect},
                                                     {"replicate", Border::replicate},
                                                     {"circular", Border::circular}});
  if (!border) return b.emit(ops::Pad{before, after, fill}, {x});
  std::map<Int, Value> places;
  for (int axis = 0; axis < b.rank(x); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    places[axis] = padded_places(b, *border, b.size(x, axis), before[axis], after[axis]);
  }
  return remap(b, x, places);
}

Interpolation interpolation(const Text& mode) {
  return choose<Interpolation>("mode", mode,
                               {{"nearest", Interpolation::nearest},
                                {"nearest_exact", Interpolation::nearest_exact},
                                {"linear", Interpolation::linear},
                                {"cubic", Interpolation::cubic}});
}

Value resize(Builder& b, Value x, const Shape& sizes, const Text& mode, bool align_corners,
             bool antialias) {
  TK_RULE(std::ssize(sizes) <= b.rank(x), "{} has no {} axes", b.type(x).text(), sizes.size());
  assume_sizes(b, sizes);
  const Interpolation how = interpolation(mode);
  TK_RULE(
      how == Interpolation::linear || how == Interpolation::cubic || !(align_corners || antialias),
      "align_corners and antialias need the mode linear or cubic");
  Resampling resampling{how, align_corners, antialias};
  for (const Dim& size : sizes) resampling.axes.push_back({size});
  return resample(b, x, resampling);
}

Values custom(Builder& b, const Text& name, const Data& operands,
              const std::vector<std::pair<Text, Datum>>& attributes,
              const std::vector<std::pair<DType, Shape>>& outputs,
              const std::optional<std::vector<DType>>& input_dtypes) {
  TK_RULE(!outputs.empty(), "a kernel needs at least one output");
  TK_RULE(!input_dtypes || input_dtypes->size() == operands.size(),
          "input_dtypes must have one type for each of the {} inputs", operands.size());
  Values inputs;
  for (const Datum& operand : operands) {
    const Value value = constant(b, operand, std::nullopt);
    inputs.push_back(input_dtypes ? b.cast(value, (*input_dtypes)[inputs.size()]) : value);
  }
  Types results;
  for (const auto& output : outputs) {
    assume_sizes(b, output.second);
    results.push_back({output.first, output.second});
  }
  const Text encoded = encode_attributes({attributes.begin(), attributes.end()});
  return b.emit_all(ops::Custom{name, encoded, results}, inputs);
}

class Table {
 public:
  template <class Function>
  void add(const Text& name, Function function) {
    methods[name] = graph_method(+function);
  }

  Methods methods;
};

void add_queries(Table& table) {
  table.add("dtype", [](Builder& b, Value x) { return Text(name_of(b.dtype(x))); });
  table.add("shape", [](Builder& b, Value x) { return b.shape(x); });
  table.add("list", [](Builder&, const Values& values) { return values; });
  table.add("size_add", [](Builder&, const Dim& x, const Dim& y) { return x + y; });
  table.add("size_mul", [](Builder&, const Dim& x, const Dim& y) { return x * y; });
  table.add("size_floor_div", [](Builder&, const Dim& x, const Dim& y) {
    TK_RULE(y.bounds().min > 0, "a size is divided by {}, which may not be positive", y);
    return floor_div(x, y);
  });
  table.add("size_bounds", [](Builder&, const Dim& x) {
    return Ints{x.bounds().min, x.bounds().max};
  });
  table.add("size_text", [](Builder&, const Dim& x) { return x.text(); });
}

void add_arithmetic(Table& table) {
  for (const std::string_view name : enum_names(ops::Fn{})) {
    table.methods[Text(name)] = [fn = parse_enum<ops::Fn>(name, "")](Builder& b, const Data& all) {
      const Values operands = alike(b, all);
      return b.apply(fn, {operands.begin(), operands.end()});
    };
  }
  table.add("cast", [](Builder& b, Value x, DType to) { return b.cast(x, to); });
  table.add("select", [](Builder& b, Value condition, const Datum& x, const Datum& y) {
    const Values choices = alike(b, {x, y});
    return b.select(condition, choices[0], choices[1]);
  });
  table.add("constant", constant);
  table.add("iota", [](Builder& b, const Dim& count, const Dim& first, const Dim& step) {
    assume_sizes(b, {count});
    return counting(b, count, first, step);
  });
  table.add("reduce", [](Builder& b, ops::Reduction kind, Value x, const std::optional<Ints>& axes,
                         bool keep) { return b.reduce(kind, x, wrap_axes(b, x, axes), keep); });
  table.add("running", [](Builder& b, ops::Reduction kind, Value x, Int axis) {
    return b.emit(ops::Scan{kind, b.wrap_axis(x, axis)}, {x});
  });
  table.add("softmax", softmax);
  table.add("log_softmax", log_softmax);
  table.add("standardize", standardize);
}

void add_movement(Table& table) {
  table.add("reshape", reshape);
  table.add("slice", slice);
  table.add("pad", pad);
  table.add("transpose", [](Builder& b, Value x, const Ints& to) { return b.transpose(x, to); });
  table.add("broadcast", [](Builder& b, Value x, const Shape& to) {
    assume_sizes(b, to);
    return b.broadcast(x, to);
  });
  table.add("concat", [](Builder& b, const Data& pieces, Int axis) {
    return b.concat(alike(b, pieces), axis);
  });
  table.add("flip", [](Builder& b, Value x, const Ints& axes) {
    return flip(b, x, wrap_axes(b, x, axes));
  });
  table.add("gather", [](Builder& b, Value x, Value indices, Int axis) {
    expect_indices(b, indices);
    return b.emit(ops::Gather{{b.wrap_axis(x, axis)}, true}, {x, b.cast(indices, DType::int64)});
  });
  table.add("take", [](Builder& b, Value x, Value indices, Int axis) {
    expect_indices(b, indices);
    return take(b, x, b.wrap_axis(x, axis), indices, Negative::counts_from_end);
  });
  table.add("scatter", [](Builder& b, Value x, Value indices, const Datum& updates, Int axis,
                          ops::Update update) {
    expect_indices(b, indices);
    TK_RULE(b.rank(indices) == b.rank(x), "the indices must have {} axes", b.rank(x));
    return put_along(b, x, b.wrap_axis(x, axis), indices, as_value(b, updates, b.dtype(x)), update,
                     Negative::counts_from_end);
  });
  table.add("sort", [](Builder& b, Value x, Int axis, bool descending) {
    axis = b.wrap_axis(x, axis);
    const Value places = b.emit(ops::Sort{axis, descending}, {x});
    return Values{take_along(b, x, axis, places, Negative::is_error), places};
  });
}

void add_products(Table& table) {
  table.add("matmul", [](Builder& b, Value x, Value y) {
    TK_RULE(b.rank(x) > 0 && b.rank(y) > 0, "it needs operands with at least one axis");
    return matmul(b, x, y);
  });
  table.add("einsum", [](Builder& b, const Text& equation, const Values& operands) {
    TK_RULE(!operands.empty(), "it needs an operand");
    return einsum(b, equation, operands);
  });
  table.add("attention",
            [](Builder& b, Value query, Value key, Value value, double scale, MaybeValue mask) {
              Values operands{query, key, value};
              if (mask) operands.push_back(*mask);
              return b.emit(ops::Attention{scale}, operands);
            });
  table.add("conv", [](Builder& b, Value x, Value weight, const Ints& stride, const Ints& padding,
                       const Ints& dilation, Int groups) {
    return b.emit(conv_for(b, x, weight, stride, padding, dilation, groups), {x, weight});
  });
  table.add("conv_transpose", [](Builder& b, Value x, Value weight, const Ints& stride,
                                 const Ints& padding, const Ints& dilation, Int groups,
                                 const Ints& extra) {
    const ops::Conv conv = conv_for(b, x, weight, stride, padding, dilation, groups);
    const auto is_positive = [](Int number) { return number > 0; };
    TK_RULE(all_of(stride, is_positive) && all_of(dilation, is_positive),
            "stride and dilation must be positive");
    return transposed_conv(b, x, weight, conv, per_axis("output_padding", extra, b.rank(x) - 2));
  });
  table.add(
      "pool", [](Builder& b, ops::Pooling kind, Value x, const Ints& size,
                 const std::optional<Ints>& stride, const Ints& padding, const Ints& dilation) {
        return b.emit(ops::Pool{kind, window(b, x, size, stride.value_or(size), padding, dilation)},
                      {x});
      });
}

void add_sampling(Table& table) {
  table.add("resample", resize);
  table.add("grid_sample", [](Builder& b, Value x, Value grid, const Text& mode,
                              const Text& outside, bool align_corners) {
    TK_RULE(b.rank(x) > 2 && b.rank(grid) == b.rank(x) && b.size(grid, -1) == b.rank(x) - 2,
            "{} is no grid for {}", b.type(grid).text(), b.type(x).text());
    TK_RULE(mode != "nearest_exact", "mode must be nearest, linear or cubic");
    const auto beyond = choose<Outside>("outside", outside,
                                        {{"zeros", Outside::zeros},
                                         {"border", Outside::border},
                                         {"reflection", Outside::reflection}});
    return grid_sample(b, x, grid, {interpolation(mode), beyond, align_corners});
  });
  table.add("roi_align", [](Builder& b, Value x, Value boxes, Value images, Shape size,
                            double scale, Int sampling_ratio, bool aligned) {
    expect_indices(b, images);
    TK_RULE(
        b.rank(x) == 4 && b.rank(images) == 1 && b.shape(boxes) == Shape({b.size(images, 0), 4}),
        "expected [N, C, H, W], [K, 4] and [K]");
    size = per_axis("size", size, 2);
    assume_sizes(b, size);
    return roi_align(b, x, boxes, images, {size[0], size[1], scale, sampling_ratio, aligned});
  });
  table.add("dft", [](Builder& b, Value x, Int axis, bool inverse) {
    axis = b.wrap_axis(x, axis);
    TK_RULE(axis < b.rank(x) - 1 && (b.size(x, -1) == 1 || b.size(x, -1) == 2),
            "the last axis must hold the one or two parts of a number, and is not transformed");
    return dft(b, x, axis, b.size(x, axis), inverse ? Direction::inverse : Direction::forward);
  });
  table.add("nonzero", [](Builder& b, Value x) { return places_of_true(b, x); });
  table.add("non_max_suppression", [](Builder& b, Value boxes, Value scores, const Datum& overlap) {
    TK_RULE(b.rank(scores) == 1 && b.shape(boxes) == Shape({b.size(scores, 0), 4}),
            "expected [N, 4] and [N]");
    return non_max_suppression(b, boxes, scores, {}, as_value(b, overlap, DType::float64));
  });
}

void add_control(Table& table) {
  table.add("custom", custom);
  table.add("branch", branch);
  table.add("scan", [](Builder& b, const Block& step, const Values& carried, const Values& sliced,
                       const std::optional<Dim>& trips, bool reverse) {
    TK_RULE(trips || !sliced.empty(), "it needs values to slice, or the number of trips");
    const Dim count = trips ? *trips : b.size(sliced[0], 0);
    assume_sizes(b, {count});
    for (const Value whole : sliced) {
      TK_RULE(b.size(whole, 0) == count, "{} has no {} slices", b.type(whole).text(), count);
    }
    return scan(b, count, carried, sliced, step, reverse);
  });
  table.add("repeat_while", [](Builder& b, const Block& step, const Values& carried) {
    TK_RULE(!carried.empty(), "the first carried value must be the condition");
    return repeat_while(b, carried, step);
  });
}

Datum widened(Builder& b, const Datum& result) {
  if (const auto* value = result.as<Value>()) return b.widen(*value);
  const auto* items = result.as<Data>();
  if (items == nullptr) return result;
  return map(*items, [&](const Datum& item) { return widened(b, item); });
}

}  // namespace

Datum call_graph_method(Builder& b, const std::string& name, const Data& arguments) {
  static const Methods kMethods = [] {
    Table table;
    for (const auto add :
         {add_queries, add_arithmetic, add_movement, add_products, add_sampling, add_control}) {
      add(table);
    }
    return table.methods;
  }();
  const auto method = kMethods.find(name);
  TK_RULE(method != kMethods.end(), "this release's graph has no method '{}'", name);
  try {
    return widened(b, method->second(b, arguments));
  } catch (const InputError& error) {
    fail<InputError>("graph.{}: {}", name, error.what());
  }
}

}  // namespace tensorkiln::frontends
