#include "frontends/onnx/sizes.h"

#include "frontends/common/control.h"
#include "frontends/common/indexing.h"

namespace tensorkiln::frontends::onnx {
namespace {

std::set<std::int64_t> symbols_of(const Dim& size) {
  const Ints ids = size.symbols();
  return {ids.begin(), ids.end()};
}

bool has_symbols_of(const Dim& size, const Dim& other) {
  const std::set<std::int64_t> own = symbols_of(size);
  return all_of(other.symbols(), [&](std::int64_t id) { return own.contains(id); });
}

Dim distance(const Dim& a, const Dim& b) { return at_least(a - b, b - a); }

/// Of two sizes that are equal, the one with the shorter formula.
const Dim& simpler(const Dim& a, const Dim& b) {
  return b.symbols().size() < a.symbols().size() ? b : a;
}

}  // namespace

std::optional<Shape> Sizes::known(Value x) {
  Shape sizes;
  for (const std::optional<Dim>& size : known_.integers(x)) {
    if (size) sizes.push_back(*size);
  }
  return b_.type(x).elements() == std::ssize(sizes) ? std::optional(sizes) : std::nullopt;
}

Value Sizes::simplify(Value x) {
  const Type type = b_.type(x);
  if (b_.graph().is_constant(x) || !is_static(type.shape)) return x;
  if (const std::optional<Tensor> fixed = data(x)) return b_.constant(*fixed);
  const std::optional<Shape> sizes = type.elements() == 1 ? known(x) : std::nullopt;
  return sizes ? b_.reshape(b_.cast(vector(*sizes), type.dtype), type.shape) : x;
}

Value Sizes::vector(const Shape& sizes) {
  if (!is_static(sizes)) {
    const Values pieces = map(sizes, [&](const Dim& size) { return counting(b_, 1, size); });
    return pieces.size() == 1 ? pieces[0] : b_.concat(pieces, 0);
  }
  const Tensor fixed = Tensor::empty(DType::int64, {std::ssize(sizes)});
  for (std::size_t i = 0; i < sizes.size(); ++i) fixed.as<std::int64_t>()[i] = sizes[i].value();
  return b_.constant(fixed);
}

Shape Sizes::read(Value x, const Ints& likely, std::optional<std::int64_t> limit) {
  const std::vector<std::optional<Dim>> elements = known_.integers(x);
  TK_REQUIRE(UnsupportedError, b_.type(x).elements() == std::ssize(elements),
             "its sizes are given as {}, so their number is not fixed, or is above {}",
             b_.type(x).text(), KnownValues::kMostElements);
  const std::size_t open = std::count(elements.begin(), elements.end(), std::nullopt);
  const std::int64_t most = limit.value_or(default_limit(open));
  Shape sizes;
  for (std::int64_t i = 0; i < std::ssize(elements); ++i) {
    if (elements[i]) {
      sizes.push_back(*elements[i]);
      continue;
    }
    const std::int64_t tuned = likely.size() == elements.size() ? likely[i] : 1;
    sizes.push_back(b_.unknown_size(0, std::max(most, tuned), std::max<std::int64_t>(tuned, 0)));
    measure(b_, b_.slice(b_.reshape(x, {std::ssize(elements)}), 0, i, 1), sizes.back());
  }
  return sizes;
}

Dim Sizes::read_one(Value x, std::int64_t likely, std::optional<std::int64_t> limit) {
  return read(b_.reshape(x, {1}), {likely}, limit)[0];
}

void Sizes::require(const Dim& margin, const std::string& text) {
  if (bounds(margin).min >= 0) return;
  // A branch that no size lets run is no error until it is taken.
  TK_RULE(bounds(margin).max >= 0 || (conditions_ > 0 && !margin.is_static()), "it needs {}", text);
  if (conditions_ == 0) open_.narrow(margin, b_.graph());
  if (conditions_ > 0 || required_.insert(margin.text()).second) b_.assume(margin, text);
}

void Sizes::require_equal(const Dim& a, const Dim& b, const std::string& text) {
  if (a == b) return;
  // Without its common factors, n * length == n * 5 says what the length is.
  for (const std::int64_t id : symbols_of(a)) {
    const Dim factor(b_.graph().symbols[id]);
    const auto divides = [&](const Dim& size) { return floor_div(size, factor) * factor == size; };
    if (factor.bounds().min > 0 && divides(a) && divides(b)) {
      return require_equal(floor_div(a, factor), floor_div(b, factor), text);
    }
  }
  if (conditions_ == 0) open_.join(a, b);
  require(a - b, text);
  require(b - a, text);
}

void Sizes::require_true(Value condition, const std::string& text) {
  const Value failures = b_.cast(logical_not(b_, condition), DType::int64);
  const Value count =
      b_.reduce(ops::Reduction::sum, b_.reshape(failures, {b_.type(failures).elements()}), {0});
  require(0 - read_one(b_.min(count, 1.0), 0, 1), text);
}

Value Sizes::conform(Value x, std::int64_t axis, const Dim& size) {
  axis = b_.wrap_axis(x, axis);
  const Dim own = b_.size(x, axis);
  if (own == size) return x;
  require_equal(own, size, fmt::format("the sizes {} and {} to be equal", own, size));
  // A view must fit at the tuned sizes, where nothing says that the two are equal.
  if (size.opt() <= own.opt()) return b_.slice(x, axis, 0, size);
  return remap(b_, x, {{axis, b_.min(counting(b_, size), size_value(b_, own - 1))}});
}

Value Sizes::conform(Value x, const Shape& shape) {
  TK_RULE(b_.rank(x) == std::ssize(shape), "expected the shape [{}], got {}",
          fmt::join(shape, ", "), b_.type(x).text());
  for (int axis = 0; axis < b_.rank(x); ++axis) x = conform(x, axis, shape[axis]);
  return x;
}

Value Sizes::reshape(Value x, const Shape& shape) {
  const Dim count = b_.type(x).elements();
  const Dim wanted = product(shape);
  const std::string text =
      fmt::format("{} to have as many elements as [{}]", b_.type(x).text(), fmt::join(shape, ", "));
  require_equal(count, wanted, text);
  if (count.opt() != wanted.opt()) x = conform(b_.reshape(x, {count}), 0, wanted);
  return b_.reshape(x, shape);
}

/// Whether `size` is better taken as equal to the other than as a 1 that broadcasts.
bool Sizes::must_be_equal(const Dim& size, const Dim& other) {
  const Dim::Bounds range = bounds(size);
  if (range.min > 1 || range.max < 1) return true;
  // Two formulas in the same sizes, such as n and min(n, 512).
  return symbols_of(size) == symbols_of(other) && range.max > 1 &&
         (size.opt() != 1 || other.opt() == 1);
}

Dim Sizes::common(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  const bool keeps_a = must_be_equal(a, b);
  const bool keeps_b = must_be_equal(b, a);
  if (keeps_a || keeps_b) return keeps_a && keeps_b ? simpler(a, b) : keeps_a ? a : b;
  // One that already combines the other stands, or formulas would grow with each layer.
  if (has_symbols_of(a, b)) return a;
  if (has_symbols_of(b, a)) return b;
  return at_least(a, b) * is_positive(min(a, b));
}

Shape Sizes::common(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return common(b, a);
  Shape shape = a;
  const std::size_t added = a.size() - b.size();
  for (std::size_t i = 0; i < b.size(); ++i) shape[added + i] = common(a[added + i], b[i]);
  return shape;
}

Value Sizes::fit(Value x, const Shape& shape) {
  const std::int64_t added = std::ssize(shape) - b_.rank(x);
  TK_RULE(added >= 0, "{} does not stretch to [{}]", b_.type(x).text(), fmt::join(shape, ", "));
  for (int axis = 0; axis < b_.rank(x); ++axis) {
    const Dim own = b_.size(x, axis);
    const Dim& size = shape[added + axis];
    if (own == size || own == 1) continue;
    TK_RULE(!own.is_static() || !size.is_static(), "the sizes {} and {} do not broadcast", size,
            own);
    if (must_be_equal(own, size)) {
      x = conform(x, axis, size);
      continue;
    }
    require(0 - min(distance(own, 1), distance(own, size)),
            fmt::format("the size {} to be 1 or {}", own, size));
    x = remap(b_, x, {{axis, b_.min(counting(b_, size), size_value(b_, own - 1))}});
  }
  return x;
}

Values Sizes::align(Values operands) {
  Shape shape;
  for (const Value x : operands) shape = common(shape, b_.shape(x));
  for (Value& x : operands) x = fit(x, shape);
  return operands;
}

Value Sizes::apply(ops::Fn fn, const Values& operands) {
  const Values aligned = align(operands);
  return b_.apply(fn, {aligned.begin(), aligned.end()});
}

Value Sizes::concat(Values pieces, std::int64_t axis) {
  TK_RULE(!pieces.empty(), "there is nothing to join");
  axis = b_.wrap_axis(pieces[0], axis);
  Shape shape = b_.shape(pieces[0]);
  for (const Value piece : pieces) {
    TK_RULE(b_.rank(piece) == std::ssize(shape), "{} and {} cannot be joined",
            b_.type(pieces[0]).text(), b_.type(piece).text());
    for (int i = 0; i < b_.rank(piece); ++i) shape[i] = simpler(shape[i], b_.size(piece, i));
  }
  for (Value& piece : pieces) {
    shape[axis] = b_.size(piece, axis);
    piece = conform(piece, shape);
  }
  return pieces.size() == 1 ? pieces[0] : b_.concat(pieces, axis);
}

}  // namespace tensorkiln::frontends::onnx
