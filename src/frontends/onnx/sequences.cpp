// Sequences and optionals exist only while a model is imported, so their lengths and the places in
// them must be known then.

#include "frontends/onnx/call.h"
#include "support/limits.h"

namespace tensorkiln::frontends::onnx {
namespace {

Operand sequence_of(Values items) { return {std::nullopt, std::move(items)}; }

/// An input's place among `count`, or `last` if it is absent. It may not pass `last`.
std::int64_t read_place(Call& call, int input, std::int64_t count, std::int64_t last) {
  const Ints given = call.has(input) ? call.fixed(input) : Ints{last};
  TK_RULE(given.size() == 1 && given[0] >= -count && given[0] <= last && last >= 0,
          "the place {} is outside a sequence of {}", given, count);
  return given[0] < 0 ? given[0] + count : given[0];
}

Operand split_to_sequence(Builder& b, Call& call) {
  const Value x = call.tensor(0);
  const std::int64_t axis = b.wrap_axis(x, call.integer("axis", 0));
  const bool keeps_axis = call.flag("keepdims", true) || call.has(1);
  const Dim size = b.size(x, axis);
  Shape counts;
  if (call.has(1) && b.rank(call.tensor(1)) > 0) {
    counts = call.sizes.read(call.operand(1, DType::int64), {}, size.bounds().max);
  } else {
    const std::optional<Shape> known = call.has(1) ? call.sizes.known(call.tensor(1)) : Shape{1};
    const Dim each = known ? known->at(0) : call.fixed(1).at(0);
    TK_RULE(each.opt() > 0, "its pieces must have a positive size");
    const std::int64_t pieces = ceil_div(size.opt(), each.opt());
    TK_REQUIRE(UnsupportedError, pieces <= limits::kPieces,
               "it makes {} pieces, and the limit is {}", pieces, limits::kPieces);
    counts.assign(pieces, each);
    if (pieces > 0) counts.back() = size - each * (pieces - 1);
    const std::string text =
        fmt::format("the size {} to make {} pieces in every run", size, pieces);
    if (pieces > 0) call.sizes.require(counts.back() - 1, text);
    call.sizes.require(each * pieces - size, text);
  }
  const Value whole =
      call.sizes.conform(x, axis, std::accumulate(counts.begin(), counts.end(), Dim(0)));
  Dim start = 0;
  return sequence_of(map(counts, [&](const Dim& count) {
    const Value piece = b.slice(whole, axis, std::exchange(start, start + count), count);
    return keeps_axis ? piece : b.squeeze(piece, {axis});
  }));
}

Value concatenate_sequence(Builder& b, Call& call) {
  const std::int64_t axis = call.integer("axis");
  const bool stacks = call.flag("new_axis");
  return call.sizes.concat(
      map(call.sequence(0), [&](Value item) { return stacks ? b.unsqueeze(item, axis) : item; }),
      axis);
}

Operands map_items(Builder&, Call& call) {
  const StoredGraph& body = call.graph("body");
  const std::size_t count = call.sequence(0).size();
  Operands results(body.outputs.size(), sequence_of({}));
  for (std::size_t place = 0; place < count; ++place) {
    const Operands inputs = map(iota(0, call.input_count()), [&](std::int64_t i) {
      const Operand& given = call.any(static_cast<int>(i));
      TK_RULE(!given.sequence || given.sequence->size() == count, "its sequences differ in length");
      return given.sequence ? Operand{(*given.sequence)[place]} : given;
    });
    const Operands items = call.surroundings.run(body, inputs);
    for (std::size_t i = 0; i < items.size(); ++i) {
      TK_RULE(items[i].tensor, "its body must give tensors");
      results[i].sequence->push_back(*items[i].tensor);
    }
  }
  return results;
}

const AtLoad kConverters([] {
  define({"SequenceEmpty"}, ">=11", [](Builder&, Call& call) {
    call.ignore({"dtype"});
    return sequence_of({});
  });
  define({"SequenceConstruct"}, ">=11",
         [](Builder&, Call& call) { return sequence_of(call.tensors()); });
  define({"SequenceLength"}, ">=11",
         [](Builder& b, Call& call) { return size_value(b, std::ssize(call.sequence(0))); });
  define({"SequenceAt"}, ">=11", [](Builder&, Call& call) {
    const Values& items = call.sequence(0);
    return items[read_place(call, 1, std::ssize(items), std::ssize(items) - 1)];
  });
  define({"SequenceInsert"}, ">=11", [](Builder&, Call& call) {
    Values items = call.sequence(0);
    items.insert(items.begin() + read_place(call, 2, std::ssize(items), std::ssize(items)),
                 call.tensor(1));
    return sequence_of(items);
  });
  define({"SequenceErase"}, ">=11", [](Builder&, Call& call) {
    Values items = call.sequence(0);
    items.erase(items.begin() + read_place(call, 1, std::ssize(items), std::ssize(items) - 1));
    return sequence_of(items);
  });
  define({"SplitToSequence"}, ">=11", split_to_sequence);
  define({"ConcatFromSequence"}, ">=11", concatenate_sequence);
  define({"SequenceMap"}, ">=17", map_items);

  define({"Optional"}, ">=15", [](Builder&, Call& call) {
    call.ignore({"type"});
    return call.any(0);
  });
  define({"OptionalHasElement"}, ">=15", [](Builder& b, Call& call) {
    return b.scalar(call.any(0).is_absent() ? 0 : 1, DType::boolean);
  });
  define({"OptionalGetElement"}, ">=15", [](Builder&, Call& call) {
    TK_RULE(call.has(0), "its optional is empty");
    return call.any(0);
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
