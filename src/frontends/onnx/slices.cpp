#include "frontends/common/indexing.h"
#include "frontends/onnx/axes.h"
#include "ops/movement.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;

/// An index that may count from the end, held between `low` and `high`.
Dim clamped_place(Sizes& sizes, const Dim& index, const Dim& size, const Dim& low,
                  const Dim& high) {
  const Dim::Bounds range = sizes.bounds(index);
  if (range.max < -size.bounds().max - 1) return low;
  if (range.min > size.bounds().max) return high;
  const Dim from_end = range.min >= 0 ? 0 : range.max < 0 ? 1 : is_positive(0 - index);
  const Dim place = index + size * from_end;
  const Dim raised = sizes.bounds(place - low).min >= 0 ? place : at_least(place, low);
  return sizes.bounds(high - raised).min >= 0 ? raised : min(raised, high);
}

Value slice_by_sizes(Builder& b, Sizes& sizes, Value x, std::int64_t axis, const Dim& start,
                     const Dim& end, std::int64_t step) {
  TK_RULE(step != 0, "its step is 0");
  const Dim size = b.size(x, axis);
  const std::int64_t longest = std::max<std::int64_t>(size.bounds().max, 1);
  step = std::clamp(step, -longest, longest);
  const Dim high = step > 0 ? size : size - 1;
  const Dim first = clamped_place(sizes, start, size, 0, high);
  const Dim span =
      (clamped_place(sizes, end, size, step > 0 ? 0 : -1, high) - first) * (step > 0 ? 1 : -1);
  const Dim count =
      ceil_div(sizes.bounds(span).min >= 0 ? span : at_least(span, 0), std::abs(step));
  if (step < 0) return remap(b, x, {{axis, counting(b, count, first, step)}});
  return count == size && step == 1 ? x : b.slice(x, axis, first, count, step);
}

Value slice_at_run_time(Builder& b, Sizes& sizes, Value x, std::int64_t axis, Value start,
                        Value end, Value step) {
  const Dim size = b.size(x, axis);
  const Value length = size_value(b, size);
  const auto longest = static_cast<double>(size.bounds().max + 1);
  step = clamp(b, step, -longest, longest);
  const Value backwards = b.cast(b.less(step, 0.0), DType::int64);
  const auto place = [&](Value index, Builder::Term low) {
    return clamp(b, b.select(b.less(index, 0.0), b.add(index, length), index), low,
                 b.sub(length, backwards));
  };
  const Value first = place(start, 0.0);
  const Value gap = b.sub(first, place(end, b.apply(Fn::neg, {backwards})));
  const Value count = b.max(b.apply(Fn::neg, {floor_divide(b, gap, step)}), 0.0);
  // A step of 0 is an error, and so gives a count that the engine refuses.
  const Dim measured =
      sizes.read_one(b.select(b.equal(step, 0.0), -1.0, count), size.opt(), size.bounds().max);
  return remap(b, x, {{axis, b.add(first, b.mul(counting(b, measured), step))}});
}

Value slice(Builder& b, Call& call) {
  Value x = call.tensor(0);
  const MaybeValue starts = call.list("starts", 10, 1);
  const MaybeValue ends = call.list("ends", 10, 2);
  const MaybeValue axes = call.list("axes", 10, 3);
  const MaybeValue steps = call.opset < 10 ? std::nullopt : call.list("steps", 10, 4);
  TK_RULE(starts && ends, "its starts or its ends are missing");
  const auto by_axis = [&](MaybeValue given, std::int64_t otherwise) {
    const Value all = call.sizes.vector(Shape(b.rank(x), otherwise));
    return given ? spread_over_axes(b, call, *given, axes, all) : all;
  };
  const Values all{by_axis(starts, 0), by_axis(ends, std::numeric_limits<std::int64_t>::max()),
                   by_axis(steps, 1)};
  for (int axis = 0; axis < b.rank(x); ++axis) {
    const Values own = map(all, [&](Value vector) { return element_at(b, vector, axis); });
    const std::optional<Shape> known = call.sizes.known(
        b.concat(map(own, [&](Value number) { return b.reshape(number, {1}); }), 0));
    x = known && (*known)[2].is_static()
            ? slice_by_sizes(b, call.sizes, x, axis, (*known)[0], (*known)[1], (*known)[2].value())
            : slice_at_run_time(b, call.sizes, x, axis, own[0], own[1], own[2]);
  }
  return x;
}

Values split(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const std::int64_t axis = b.wrap_axis(x, call.integer("axis", 0));
  const Dim size = b.size(x, axis);
  const int pieces = call.output_count();
  TK_RULE(call.opset < 18 || call.integer("num_outputs", pieces) == pieces,
          "'num_outputs' is not the number of its outputs, {}", pieces);
  const MaybeValue given = call.list("split", 13, 1);
  Shape counts;
  if (given && b.size(*given, 0) != 0) {
    counts = call.sizes.read(*given, Ints(pieces, size.opt() / pieces), size.bounds().max);
  } else {
    counts.assign(pieces, call.opset < 18 ? floor_div(size, pieces) : ceil_div(size, pieces));
    if (call.opset >= 18) counts.back() = size - counts[0] * (pieces - 1);
  }
  TK_RULE(std::ssize(counts) == pieces, "it has {} sizes for {} outputs", counts.size(), pieces);
  const Value whole =
      call.sizes.conform(x, axis, std::accumulate(counts.begin(), counts.end(), Dim(0)));
  Dim start = 0;
  return map(counts, [&](const Dim& count) {
    call.sizes.require(count, fmt::format("the size {} not to be negative", count));
    return b.slice(whole, axis, std::exchange(start, start + count), count);
  });
}

Value concatenate(Builder& b, Call& call) {
  Values pieces = call.tensors();
  const std::int64_t axis = call.integer("axis", call.opset < 4 ? std::optional(1) : std::nullopt);
  // PyTorch lets an empty vector join tensors of any rank, and exports it so.
  const auto is_blank = [&](Value piece) { return b.shape(piece) == Shape{0}; };
  if (!all_of(pieces, is_blank)) std::erase_if(pieces, is_blank);
  // One piece still makes a node, by which the build's report knows that the call is idle.
  return pieces.size() == 1 ? b.concat(pieces, axis) : call.sizes.concat(pieces, axis);
}

/// Negative amounts crop.
Value pad_with_number(Builder& b, Sizes& sizes, Value x, const Shape& before, const Shape& after,
                      double fill) {
  const auto positive = [&](const Dim& amount) {
    return sizes.bounds(amount).min >= 0 ? amount : at_least(amount, 0);
  };
  const Shape shape = b.shape(x);
  const ops::Pad pad{map(before, positive), map(after, positive), fill};
  if (!all_equal(pad.before, 0) || !all_equal(pad.after, 0)) x = b.emit(pad, {x});
  for (int axis = 0; axis < b.rank(x); ++axis) {
    const Dim size = before[axis] + shape[axis] + after[axis];
    sizes.require(size, fmt::format("the padded size {} not to be negative", size));
    if (size != b.size(x, axis)) x = b.slice(x, axis, pad.before[axis] - before[axis], size);
  }
  return x;
}

/// Where each of `places`, which may lie outside 0 to `last`, takes its element from.
Value bring_inside(Builder& b, Value places, Value last, const std::string& mode) {
  if (mode == "wrap") return modulo(b, places, b.add(last, 1.0));
  if (mode != "reflect") return clamp(b, places, 0.0, last);
  const Value period = b.add(last, last);
  const Value phase = modulo(b, places, period);
  return b.min(phase, b.sub(period, phase));
}

Value pad_by_gathering(Builder& b, Sizes& sizes, Value x, Value befores, Value afters, Value fill,
                       const std::string& mode) {
  const Ints likely = map(b.shape(x), std::mem_fn(&Dim::opt));
  const Shape padded = sizes.read(b.add(b.add(befores, sizes.vector(b.shape(x))), afters), likely);
  std::map<std::int64_t, Value> sources;
  MaybeValue inside;
  for (int axis = 0; axis < b.rank(x); ++axis) {
    const Value before = element_at(b, befores, axis);
    if (padded[axis] == b.size(x, axis) && sizes.known(before) == Shape{0}) continue;
    // What is cropped is gone before the rest is extended.
    const Value skipped = b.max(b.apply(Fn::neg, {before}), 0.0);
    const Value end =
        b.add(size_value(b, b.size(x, axis) - 1), b.min(element_at(b, afters, axis), 0.0));
    const Value places = b.sub(counting(b, padded[axis]), b.max(before, 0.0));
    const Value source = bring_inside(b, places, b.sub(end, skipped), mode);
    sources[axis] = b.add(source, skipped);
    const Value is_own = along(b, b.equal(source, places), axis, b.rank(x));
    inside = inside ? b.apply(Fn::bit_and, {*inside, is_own}) : is_own;
  }
  const Value gathered = remap(b, x, sources);
  return mode == "constant" && inside ? b.select(*inside, gathered, fill) : gathered;
}

Value pad(Builder& b, Call& call) {
  const Value x = call.operand(0);
  const std::string mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const MaybeValue amounts = call.list("pads", 11, 1);
  const MaybeValue axes = call.opset < 18 ? std::nullopt : call.list("axes", 18, 3);
  const Dim count = axes ? b.size(*axes, 0) : b.rank(x);
  TK_RULE(amounts && b.size(*amounts, 0) == count * 2, "it needs two amounts for each of {} axes",
          count);
  const auto half = [&](const Dim& start) {
    const Value zeros = call.sizes.vector(Shape(b.rank(x), 0));
    return spread_over_axes(b, call, b.slice(*amounts, 0, start, count), axes, zeros);
  };
  const Value befores = half(0);
  const Value afters = half(count);
  Value fill = b.scalar(call.opset < 11 ? call.number("value", 0) : 0, b.dtype(x));
  if (call.has(2) && b.type(call.tensor(2)).elements() != 0) fill = b.reshape(call.operand(2), {});

  const std::optional<Shape> before = call.sizes.known(befores);
  const std::optional<Shape> after = call.sizes.known(afters);
  const std::optional<Tensor> number = call.sizes.data(fill);
  const bool is_exact = number && (is_float(b.dtype(x)) || std::abs(number->item()) < 0x1p53);
  return mode == "constant" && before && after && is_exact
             ? pad_with_number(b, call.sizes, x, *before, *after, number->item())
             : pad_by_gathering(b, call.sizes, x, befores, afters, fill, mode);
}

Value center(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const Ints axes = wrap_axes(call.integers("axes", iota(0, b.rank(x))), b.rank(x));
  const Shape wanted = call.sizes.read(call.operand(1, DType::int64));
  TK_RULE(wanted.size() == axes.size(), "it has {} sizes for {} axes", wanted.size(), axes.size());
  const Value gaps = b.sub(call.sizes.vector(wanted), call.sizes.vector(pick(b.shape(x), axes)));
  const auto by_axis = [&](Value values) {
    return spread_over_axes(b, call, values, call.sizes.vector(to_shape(axes)),
                            call.sizes.vector(Shape(b.rank(x), 0)));
  };
  const Value befores = b.div(gaps, 2.0);
  return pad_by_gathering(b, call.sizes, x, by_axis(befores), by_axis(b.sub(gaps, befores)),
                          b.scalar(0, b.dtype(x)), "constant");
}

const AtLoad kConverters([] {
  define({"Slice"}, ">=1", slice);
  define({"Split"}, ">=2", split);
  define({"Concat"}, ">=1", concatenate);
  define({"Pad"}, ">=2", pad);
  define({"CenterCropPad"}, ">=18", center);
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
