#include "frontends/common/blocks.h"
#include "frontends/common/tiling.h"
#include "frontends/onnx/axes.h"

namespace tensorkiln::frontends::onnx {
namespace {

/// In the wanted shape, 0 copies the input's size and -1 takes what is left.
Shape resolve_known(Call& call, Shape wanted, const Type& input, bool copies) {
  std::optional<std::size_t> rest;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] == 0 && copies) {
      TK_RULE(i < input.shape.size(), "{} has no axis {} whose size to copy", input.text(), i);
      wanted[i] = input.shape[i];
    } else if (wanted[i] == -1) {
      TK_RULE(!rest, "its shape has -1 twice");
      rest = i;
      wanted[i] = 1;
    }
    call.sizes.require(wanted[i], fmt::format("the size {} not to be negative", wanted[i]));
  }
  if (!rest) return wanted;
  // Sizes that both shapes have cancel, which a quotient of their products may not show.
  Shape own = input.shape;
  Dim divisor = 1;
  for (const Dim& size : wanted) {
    const auto same = size == 0 ? own.end() : std::find(own.begin(), own.end(), size);
    if (same == own.end()) divisor = divisor * size;
    if (same != own.end()) own.erase(same);
  }
  wanted[*rest] = floor_div(product(own), divisor);
  return wanted;
}

Shape resolve_at_run_time(Builder& b, Call& call, Value wanted, const Type& input, bool copies) {
  if (!is_static(b.shape(wanted))) throw NotFixed("the length of its shape varies", wanted);
  const std::int64_t rank = b.size(wanted, 0).value();
  TK_RULE(rank <= KnownValues::kMostElements, "its shape has {} axes", rank);
  Shape own = input.shape;
  own.resize(rank, 0);
  if (copies) wanted = b.select(b.equal(wanted, 0.0), call.sizes.vector(own), wanted);
  const Value is_rest = b.equal(wanted, -1.0);
  const Value others = b.reduce(ops::Reduction::product, b.select(is_rest, 1.0, wanted), {0});
  wanted = b.select(is_rest, b.div(size_value(b, input.elements()), others), wanted);
  // No axis is longer than the whole, and the product of the limits must fit 64 bits.
  const std::int64_t share = std::int64_t{1} << (52 / std::max<std::int64_t>(rank, 1));
  const std::int64_t whole = input.elements() == 0 ? share : input.elements().bounds().max;
  return call.sizes.read(wanted, call.likely_sizes(), std::min(whole, share));
}

Value reshape(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const MaybeValue wanted = call.list("shape", 5, 1);
  TK_RULE(wanted, "its shape is missing");
  const bool copies = call.opset < 14 || !call.flag("allowzero");
  const std::optional<Shape> known = call.sizes.known(*wanted);
  return call.sizes.reshape(x, known ? resolve_known(call, *known, b.type(x), copies)
                                     : resolve_at_run_time(b, call, *wanted, b.type(x), copies));
}

Value flatten(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const std::int64_t given = call.integer("axis", 1);
  const std::int64_t axis = given == b.rank(x) ? given : b.wrap_axis(x, given);
  const Shape& shape = b.shape(x);
  return b.reshape(
      x, {product(pick(shape, iota(0, axis))), product(pick(shape, iota(axis, b.rank(x))))});
}

Value squeeze(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const MaybeValue given = call.list("axes", 13, 1);
  if (!given || b.size(*given, 0) == 0) {
    // The rank must be the same in every run, so an axis that varies is kept, and may not be 1.
    Ints ones;
    for (int axis = 0; axis < b.rank(x); ++axis) {
      const Dim& size = b.size(x, axis);
      if (size == 1) ones.push_back(axis);
      if (size.is_static()) continue;
      call.sizes.require(at_least(size - 2, 0 - size),
                         fmt::format("the size {} not to be 1, which would drop its axis", size));
    }
    return b.squeeze(x, ones);
  }
  const bool is_known = call.sizes.known(*given).has_value();
  return for_axes(b, call, *given, b.rank(x), [&](const Ints& axes) {
    Shape shape = b.shape(x);
    for (const std::int64_t axis : axes) shape[axis] = 1;
    const auto can_drop = [&](std::int64_t axis) {
      return !b.size(x, axis).is_static() || b.size(x, axis) == 1;
    };
    if (is_known || all_of(axes, can_drop)) return b.squeeze(call.sizes.conform(x, shape), axes);
    // A run that names these axes stops here.
    b.assume(-1, fmt::format("the axes {} of {} to have size 1", axes, b.type(x).text()));
    return b.squeeze(b.full(shape, 0, b.dtype(x)), axes);
  });
}

Value unsqueeze(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const MaybeValue given = call.list("axes", 13, 1);
  TK_RULE(given, "its axes are missing");
  if (!is_static(b.shape(*given))) throw NotFixed("the number of its axes varies", *given);
  return for_axes(b, call, *given, b.rank(x) + b.size(*given, 0).value(), [&](const Ints& axes) {
    Shape shape = b.shape(x);
    for (const std::int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
    return b.reshape(x, shape);
  });
}

Value transpose(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const Ints forward = iota(0, b.rank(x));
  return b.transpose(x, call.integers("perm", Ints(forward.rbegin(), forward.rend())));
}

Value expand(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const Shape wanted = call.sizes.read(call.operand(1, DType::int64), call.likely_sizes());
  const Shape shape = call.sizes.common(wanted, b.shape(x));
  call.sizes.fit(b.full(wanted, 0, DType::boolean), shape);  // For what it requires of the sizes.
  return b.broadcast(call.sizes.fit(x, shape), shape);
}

Value tile(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const Shape repeats = call.sizes.read(call.operand(1, DType::int64));
  TK_RULE(std::ssize(repeats) == b.rank(x), "it has {} repeats for {} axes", repeats.size(),
          b.rank(x));
  return frontends::tile(b, x, repeats);
}

Converter move_blocks(bool to_space) {
  return [to_space](Builder& b, Call& call) {
    const Value x = call.tensor(0);
    const Dim side = call.integer("blocksize");
    TK_RULE(b.rank(x) == 4 && side.value() > 0, "it needs four axes and a positive block size");
    const auto reshape = [&](Value from, const Shape& to) { return call.sizes.reshape(from, to); };
    if (!to_space) return space_to_depth(b, x, side, reshape);
    return depth_to_space(b, x, side, reshape, call.choice("mode", {"DCR", "CRD"}) == "CRD");
  };
}

const AtLoad kConverters([] {
  define({"Identity"}, ">=1", [](Builder&, Call& call) { return call.any(0); });
  define({"Reshape"}, ">=1", reshape);
  define({"Flatten"}, ">=1", flatten);
  define({"Squeeze"}, ">=1", squeeze);
  define({"Unsqueeze"}, ">=1", unsqueeze);
  define({"Transpose"}, ">=1", transpose);
  define({"Expand"}, ">=8", expand);
  define({"Tile"}, ">=6", tile);
  define({"DepthToSpace"}, ">=1", move_blocks(true));
  define({"SpaceToDepth"}, ">=1", move_blocks(false));
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
