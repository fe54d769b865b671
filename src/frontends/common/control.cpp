#include "frontends/common/control.h"

#include "ops/control.h"

namespace tensorkiln::frontends {
namespace {

/// Up to here, launching each trip's kernels from one CUDA graph is worth the longer build.
constexpr std::int64_t kMostTripsWrittenOut = 32;

Types types_of(const Builder& b, const Values& values) {
  return map(values, [&](Value value) { return b.type(value); });
}

struct Outlined {
  Body body;
  Values captured;  ///< What the body takes after its parameters.
  Types results;
};

/// Constants are captured like any other value, so that all weights stay in the outermost graph.
Outlined outline(Builder& b, const Types& parameter_types, const Block& block) {
  Graph& graph = b.graph();
  const Provenance provenance = b.provenance;
  const Values parameters =
      map(parameter_types, [&](const Type& type) { return b.emit(Placeholder{{type}}, {}); });
  const std::size_t first_node = graph.nodes().size();
  const auto first_assumption = std::ssize(graph.assumptions);
  const Values results = block(parameters);
  b.provenance = provenance;

  Graph body;
  body.symbols = graph.symbols;
  body.origins = graph.origins;
  body.assumptions = {graph.assumptions.begin() + first_assumption, graph.assumptions.end()};
  graph.assumptions.resize(first_assumption);

  std::map<Value, Value> inner;
  const auto add_input = [&](Value outer) {
    inner[outer] = body.add_input(fmt::format("in{}", body.inputs().size()), graph.type(outer));
  };
  for (const Value parameter : parameters) add_input(parameter);
  Values captured;
  const auto read = [&](Value outer) {
    if (!inner.contains(outer)) {
      captured.push_back(outer);
      add_input(outer);
    }
    return inner[outer];
  };
  for (std::size_t index = first_node; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    // A placeholder is what a nested block has left behind.
    if (graph.is_constant(node) || node.op.is<Placeholder>()) continue;
    const Node& moved = body.add(node.op, map(node.inputs, read), node.provenance);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) inner[node.outputs[i]] = moved.outputs[i];
    graph.vacate(node);
  }
  for (const Value result : results) {
    body.outputs.push_back({fmt::format("out{}", body.outputs.size()), read(result)});
  }
  return {std::make_shared<const Graph>(std::move(body)), captured, types_of(b, results)};
}

/// Gives the sizes that may stand outside a body.
class OuterSizes {
 public:
  explicit OuterSizes(Builder& b) : b_(b), symbols_(std::ssize(b.graph().symbols)) {}

  Dim either(const Dim& x, const Dim& y) const {
    if (x == y && all_of(x.symbols(), [&](std::int64_t id) { return id < symbols_; })) return x;
    const std::int64_t low = std::min(x.bounds().min, y.bounds().min);
    return b_.unknown_size(std::max<std::int64_t>(low, 0), std::max(x.bounds().max, y.bounds().max),
                           std::max(x.opt(), y.opt()));
  }

  Type stacked(Type slice, const Dim& trips) const {
    for (Dim& size : slice.shape) size = either(size, size);
    slice.shape.insert(slice.shape.begin(), trips);
    return slice;
  }

 private:
  Builder& b_;
  std::int64_t symbols_;
};

Values write_out(Builder& b, std::int64_t trips, Values carried, const Values& sliced,
                 const Block& step, bool reverse) {
  const Provenance provenance = b.provenance;
  std::vector<Values> stacks;
  for (std::int64_t trip = 0; trip < trips; ++trip) {
    const std::int64_t place = reverse ? trips - 1 - trip : trip;
    const Values results = step(joined(carried, map(sliced, [&](Value whole) {
                                         return b.squeeze(b.slice(whole, 0, place, 1), {0});
                                       })));
    b.provenance = provenance;
    TK_RULE(results.size() >= carried.size(), "a loop's body gives too few values");
    std::copy_n(results.begin(), carried.size(), carried.begin());
    stacks.resize(results.size() - carried.size(), Values(trips));
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      stacks[i][place] = b.unsqueeze(results[carried.size() + i], 0);
    }
  }
  return joined(carried, map(stacks, [&](const Values& slices) { return b.concat(slices, 0); }));
}

}  // namespace

Values branch(Builder& b, Value condition, const Block& then, const Block& otherwise) {
  condition = b.cast(b.reshape(condition, {}), DType::boolean);
  const OuterSizes outer(b);
  const Outlined first = outline(b, {}, then);
  const Outlined second = outline(b, {}, otherwise);
  Types results = first.results;
  for (std::size_t i = 0; i < std::min(results.size(), second.results.size()); ++i) {
    for (int axis = 0; axis < std::min(results[i].rank(), second.results[i].rank()); ++axis) {
      results[i].shape[axis] = outer.either(results[i].shape[axis], second.results[i].shape[axis]);
    }
  }
  return b.emit_all(ops::If{first.body, second.body, results},
                    joined(joined({condition}, first.captured), second.captured));
}

Values scan(Builder& b, const Dim& trips, const Values& carried, const Values& sliced,
            const Block& step, bool reverse) {
  if (trips.is_static() && trips.value() > 0 && trips.value() <= kMostTripsWrittenOut) {
    return write_out(b, trips.value(), carried, sliced, step, reverse);
  }
  Types parameters = types_of(b, carried);
  Types results = parameters;
  for (Type slice : types_of(b, sliced)) {
    TK_RULE(slice.rank() > 0, "a loop cannot take slices of {}", slice.text());
    slice.shape.erase(slice.shape.begin());
    parameters.push_back(slice);
  }
  const OuterSizes outer(b);
  const Outlined block = outline(b, parameters, step);
  for (std::size_t i = carried.size(); i < block.results.size(); ++i) {
    results.push_back(outer.stacked(block.results[i], trips));
  }
  return b.emit_all(ops::Loop{block.body, std::ssize(carried), std::ssize(sliced), false, trips,
                              reverse, results},
                    joined(joined(carried, sliced), block.captured));
}

Values repeat_while(Builder& b, const Values& carried, const Block& step, Types varying,
                    std::int64_t most_stacked_trips) {
  Types results = varying.empty() ? types_of(b, carried) : std::move(varying);
  const OuterSizes outer(b);
  const Outlined block = outline(b, results, step);
  if (block.results.size() > carried.size()) {
    const Dim trips =
        b.unknown_size(0, most_stacked_trips, std::min(most_stacked_trips, kMostTripsWrittenOut));
    for (std::size_t i = carried.size(); i < block.results.size(); ++i) {
      results.push_back(outer.stacked(block.results[i], trips));
    }
  }
  return b.emit_all(ops::Loop{block.body, std::ssize(carried), 0, true, 0, false, results},
                    joined(carried, block.captured));
}

void measure(Builder& b, Value integer, const Dim& size) {
  // It is read as a shape, which cannot be negative.
  const std::int64_t shift = -std::min<std::int64_t>(size.bounds().min, 0);
  Value read = b.cast(b.reshape(integer, {}), DType::int64);
  if (shift != 0) read = b.add(read, size_value(b, shift));
  b.emit(ops::Measure{size + shift}, {read});
}

}  // namespace tensorkiln::frontends
