// Symbolic sizes as arithmetic on Shape.

#include "export/scope.h"

namespace tensorkiln::onnx_export {
namespace {

/// The operations of Dim::encode.
enum Operation : std::uint8_t { kNumber, kSymbol, kAdd, kMultiply, kQuotient, kMinimum };

Wire write_operation(Scope& s, std::int64_t operation, const Dim& left, const Dim& right) {
  const Wire a = s.size(left);
  const Wire b = s.size(right);
  if (operation == kMinimum) return minimum(s, a, b);
  if (operation != kQuotient) return s.op(operation == kAdd ? "Add" : "Mul", {a, b});
  Wire quotient = s.op("Div", {a, b});
  if (left.bounds().min >= 0) return quotient;
  const Wire rounded_up = less(s, a, s.op("Mul", {quotient, b}));
  return s.op("Sub", {quotient, s.cast(rounded_up, DType::int64)});
}

}  // namespace

std::optional<Wire> Scope::known_size(const Dim& dim) const {
  if (const auto found = sizes_.find(dim.text()); found != sizes_.end()) return found->second;
  return outer_ != nullptr ? outer_->known_size(dim) : std::nullopt;
}

Wire Scope::size(const Dim& dim) {
  if (dim.is_static()) return integers({dim.value()});
  if (const std::optional<Wire> known = known_size(dim)) return *known;
  const Ints program = dim.encode();
  Shape stack;
  for (std::size_t i = 0; i < program.size(); i += 2) {
    const std::int64_t operation = program[i];
    if (operation == kNumber || operation == kSymbol) {
      stack.push_back(Dim::decode({operation, program[i + 1]}, graph_.symbols));
      TK_REQUIRE(UnsupportedError, operation == kNumber || known_size(stack.back()),
                 "no shape gives the size {}", stack.back());
      continue;
    }
    const Dim b = stack.back();
    stack.pop_back();
    const Dim a = stack.back();
    const Dim result = operation == kAdd        ? a + b
                       : operation == kMultiply ? a * b
                       : operation == kQuotient ? floor_div(a, b)
                                                : min(a, b);
    if (!result.is_static() && !known_size(result)) {
      sizes_[result.text()] = write_operation(*this, operation, a, b);
    }
    stack.back() = result;
  }
  return stack.back().is_static() ? integers({stack.back().value()})
                                  : known_size(stack.back()).value();
}

Wire Scope::sizes(const Shape& dims) {
  if (is_static(dims)) return integers(static_sizes(dims));
  const Wires parts = map(dims, [&](const Dim& dim) { return size(dim); });
  return parts.size() == 1 ? parts[0] : op("Concat", parts, {{"axis", std::int64_t{0}}});
}

void Scope::learn(const Dim& dim, const Wire& wire) {
  if (dim.is_static() || known_size(dim)) return;
  sizes_[dim.text()] = wire;
  std::int64_t scale = 1;
  std::int64_t offset = 0;
  const Symbol* symbol = dim.linear_in(scale, offset);
  if (symbol == nullptr || known_size(Dim(*symbol))) return;
  const Wire scaled = offset == 0 ? wire : op("Sub", {wire, integers({offset})});
  sizes_[Dim(*symbol).text()] = scale == 1 ? scaled : op("Div", {scaled, integers({scale})});
}

void Scope::learn_shape(const Wire& x, const Shape& dims) {
  if (is_static(dims)) return;
  const Wire all = op("Shape", {x}, {}, DType::int64);
  for (std::int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    learn(dims[axis], op("Gather", {all, integers({axis})}));
  }
}

Wire Scope::reshape(const Wire& x, const Shape& from, const Shape& to) {
  if (from == to) return x;
  // Reshape reads 0 as "like the input", and works out one -1 if the rest is not empty.
  Shape stated = to;
  Ints open;
  const auto may_be_zero = [&](std::int64_t axis) { return to[axis].bounds().min <= 0; };
  Ints others;
  for (std::int64_t axis = 0; axis < std::ssize(to); ++axis) {
    const bool is_plain = to[axis].is_static() && to[axis] != 0;
    const bool is_kept = !is_plain && axis < std::ssize(from) && to[axis] == from[axis];
    if (is_kept) stated[axis] = 0;
    (is_plain || is_kept ? others : open).push_back(axis);
  }
  if (open.size() == 1 && !any_of(others, may_be_zero)) {
    stated[open[0]] = -1;
  } else if (any_of(open, may_be_zero)) {
    need(14, "a reshape to a size that may be 0");
    return op("Reshape", {x, sizes(to)}, {{"allowzero", std::int64_t{1}}});
  }
  return op("Reshape", {x, sizes(stated)});
}

Wire Scope::expand(const Wire& x, const Shape& from, const Shape& to) {
  if (from == to) return x;
  Shape stated = to;
  for (std::int64_t i = 1; i <= std::ssize(from); ++i) {
    if (from.end()[-i] == to.end()[-i]) stated.end()[-i] = 1;
  }
  return op("Expand", {x, sizes(stated)});
}

}  // namespace tensorkiln::onnx_export
