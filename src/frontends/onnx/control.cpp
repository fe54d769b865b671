#include "frontends/common/control.h"

#include "frontends/common/indexing.h"
#include "frontends/onnx/call.h"

namespace tensorkiln::frontends::onnx {
namespace {

/// A loop is written out up to here, and further if it carries sequences, which no body can.
constexpr std::int64_t kShortLoop = 32;
constexpr std::int64_t kShortLoopOfSequences = 1024;

/// Thrown from inside a block that turns out not to fit the form that is being tried.
struct DoesNotFit {};

/// Gives nothing, and leaves nothing that would run, if the block does not fit.
std::optional<Operands> attempt(Builder& b, const std::function<Operands()>& block) {
  Graph& graph = b.graph();
  const std::size_t nodes = graph.nodes().size();
  const std::size_t assumptions = graph.assumptions.size();
  try {
    return block();
  } catch (const DoesNotFit&) {
    for (std::size_t i = nodes; i < graph.nodes().size(); ++i) {
      if (!graph.is_constant(graph.nodes()[i])) graph.vacate(graph.nodes()[i]);
    }
    graph.assumptions.resize(assumptions);
    return std::nullopt;
  }
}

Values tensors_of(const Operands& operands) {
  return map(operands, [](const Operand& operand) {
    TK_REQUIRE(UnsupportedError, operand.tensor,
               "a sequence or an empty optional passes through it, so its course must be known "
               "when the engine is built");
    return *operand.tensor;
  });
}

Results choose(Builder& b, Call& call) {
  const StoredGraph& then = call.graph("then_branch");
  const StoredGraph& otherwise = call.graph("else_branch");
  const Value condition = b.reshape(call.tensor(0), {});
  const std::optional<Shape> known = call.sizes.known(condition);
  const auto take = [&](bool holds) { return call.surroundings.run(holds ? then : otherwise, {}); };
  if (known && is_static(*known)) return take(known->at(0) != 0);

  const std::optional<Operands> results = attempt(b, [&] {
    const Sizes::Conditional conditional(call.sizes);
    std::optional<std::vector<int>> ranks;
    const auto block = [&](bool holds) {
      Values values = tensors_of(take(holds));
      const std::vector<int> own = map(values, [&](Value value) { return b.rank(value); });
      if (std::exchange(ranks, own).value_or(own) != own) throw DoesNotFit();
      return values;
    };
    return operands_of(branch(
        b, condition, [&](const Values&) { return block(true); },
        [&](const Values&) { return block(false); }));
  });
  if (results) return *results;
  // An engine's ranks are fixed, so it serves the sizes that take the same branch as the tuned
  // ones.
  if (!known) throw NotFixed("the results of its branches differ in rank", condition);
  const bool holds = known->at(0).opt() != 0;
  call.sizes.require_equal(known->at(0), holds ? 1 : 0,
                           "sizes that take one branch of an If whose branches differ in rank");
  return take(holds);
}

/// A Loop node, which becomes the simplest of three forms that fits it.
class Loop {
 public:
  Loop(Builder& b, Call& call) : b_(b), call_(call), body_(call.graph("body")) {
    if (call.has(0)) limit_ = call.scalar(0);
    condition_ = call.has(1) ? b.reshape(call.tensor(1), {}) : truth();
    for (int i = 2; i < call.input_count(); ++i) state_.push_back(call.any(i));
    TK_RULE(body_.outputs.size() > state_.size(), "its body gives too few values");
  }

  Operands convert() {
    const Sizes::Conditional conditional(call_.sizes);
    const std::optional<Shape> limit = limit_ ? call_.sizes.known(*limit_) : std::nullopt;
    if (limit && limit->at(0).bounds().max <= kMostStackedTrips && is_true(condition_)) {
      const Dim trips = at_least(limit->at(0), 0);
      const bool has_sequence = any_of(state_, [](const Operand& each) { return !each.tensor; });
      const bool is_short = trips.is_static() && trips != 0 &&
                            trips.value() <= (has_sequence ? kShortLoopOfSequences : kShortLoop);
      const auto simple =
          attempt(b_, [&] { return is_short ? written_out(trips.value()) : counted(trips); });
      if (simple) return *simple;
    }
    Types types = map(tensors_of(state_), [&](Value value) { return b_.type(value); });
    while (true) {
      if (const auto general = attempt(b_, [&] { return conditioned(types); })) return *general;
    }
  }

 private:
  Value truth() const { return b_.scalar(1, DType::boolean); }
  bool is_true(Value condition) const { return call_.sizes.known(condition) == Shape{1}; }
  std::int64_t carried() const { return std::ssize(state_); }

  /// The next condition, the next state, and the values to stack.
  Operands step(Value trip, const Operands& state) {
    // Exporters declare these two with one axis or with none.
    Operands inputs{{trip}, {truth()}};
    for (std::size_t i = 0; i < 2 && i < body_.inputs.size(); ++i) {
      const auto& declared = body_.inputs[i].shape;
      if (declared && declared->size() == 1) inputs[i].tensor = b_.reshape(*inputs[i].tensor, {1});
    }
    Operands results = call_.surroundings.run(body_, joined(inputs, state));
    results[0].tensor = call_.has(1) ? b_.reshape(tensors_of({results[0]})[0], {}) : truth();
    return results;
  }

  Operands unconditional_step(Value trip, const Operands& state) {
    Operands results = step(trip, state);
    if (!is_true(results[0].tensor.value())) throw DoesNotFit();
    return {results.begin() + 1, results.end()};
  }

  Operands written_out(std::int64_t trips) {
    Operands state = state_;
    std::vector<Values> stacks(body_.outputs.size() - 1 - state.size());
    for (std::int64_t trip = 0; trip < trips; ++trip) {
      const Operands results = unconditional_step(size_value(b_, trip), state);
      state.assign(results.begin(), results.begin() + carried());
      const Values slices = tensors_of({results.begin() + carried(), results.end()});
      for (std::size_t i = 0; i < stacks.size(); ++i)
        stacks[i].push_back(b_.unsqueeze(slices[i], 0));
    }
    for (const Values& slices : stacks) state.push_back({call_.sizes.concat(slices, 0)});
    return state;
  }

  Operands counted(const Dim& trips) {
    return operands_of(
        scan(b_, trips, tensors_of(state_), {counting(b_, trips)}, [&](const Values& given) {
          const Values state(given.begin(), given.end() - 1);
          Values results = tensors_of(unconditional_step(given.back(), operands_of(state)));
          for (std::size_t i = 0; i < state.size(); ++i) {
            if (b_.type(results[i]) != b_.type(state[i])) throw DoesNotFit();
          }
          return results;
        }));
  }

  /// Sizes that the body changes become unknown ones in `types`, for the next attempt.
  Operands conditioned(Types& types) {
    const auto goes_on = [&](Value condition, Value trip) {
      return limit_ ? b_.apply(ops::Fn::bit_and, {condition, b_.less(trip, *limit_)}) : condition;
    };
    const Value first = size_value(b_, 0);
    const Block block = [&](const Values& given) {
      Values results = tensors_of(step(given[1], operands_of({given.begin() + 2, given.end()})));
      if (loosen(types, {results.begin() + 1, results.end()})) throw DoesNotFit();
      results.insert(results.begin() + 1, b_.add(given[1], 1.0));
      results[0] = goes_on(results[0], results[1]);
      return results;
    };
    const Values results =
        repeat_while(b_, joined({goes_on(condition_, first), first}, tensors_of(state_)), block,
                     joined({{DType::boolean, {}}, {DType::int64, {}}}, types));
    return operands_of({results.begin() + 2, results.end()});
  }

  bool loosen(Types& types, const Values& next) {
    const std::size_t before = loose_.size();
    for (std::size_t i = 0; i < types.size(); ++i) {
      TK_REQUIRE(UnsupportedError, b_.rank(next[i]) == types[i].rank(),
                 "its body changes the rank of a carried value, from {} to {}", types[i].text(),
                 b_.type(next[i]).text());
      for (int axis = 0; axis < types[i].rank(); ++axis) {
        Dim& size = types[i].shape[axis];
        if (size == b_.size(next[i], axis) || !loose_.emplace(i, axis).second) continue;
        const std::int64_t most = std::max(size.bounds().max, default_limit(types[i].rank()));
        size = b_.unknown_size(0, most, std::max<std::int64_t>(size.opt(), 1));
      }
    }
    return loose_.size() > before;
  }

  Builder& b_;
  Call& call_;
  const StoredGraph& body_;
  MaybeValue limit_;
  Value condition_;
  Operands state_;
  std::set<std::pair<std::size_t, int>> loose_;
};

/// One setting for each of `count` values; 0 if the attribute is absent.
Ints read_settings(Call& call, std::string_view name, std::size_t count) {
  Ints settings = call.integers(name, Ints(count, 0));
  TK_RULE(settings.size() == count, "'{}' must have {} elements", name, count);
  return settings;
}

Value move_axis(Builder& b, Value x, std::int64_t from, std::int64_t to) {
  Ints order = iota(0, b.rank(x));
  from = b.wrap_axis(x, from);
  order.erase(order.begin() + from);
  order.insert(order.begin() + b.wrap_axis(x, to), from);
  return b.transpose(x, order);
}

/// `inputs` are the state and then the values to slice.
Values scan_inputs(Builder& b, Call& call, const Values& inputs, std::string_view directions) {
  const StoredGraph& body = call.graph("body");
  const std::int64_t count = call.integer("num_scan_inputs");
  TK_RULE(count > 0 && count <= std::ssize(inputs) &&
              std::ssize(body.outputs) >= std::ssize(inputs) - count,
          "'num_scan_inputs' does not fit its inputs and its body");
  const Values state(inputs.begin(), inputs.end() - count);
  const Ints axes = read_settings(call, "scan_input_axes", count);
  const Ints backwards = read_settings(call, directions, count);
  Values sliced;
  for (std::int64_t i = 0; i < count; ++i) {
    Value x = move_axis(b, inputs[state.size() + i], axes[i], 0);
    if (i > 0) x = call.sizes.conform(x, 0, b.size(sliced[0], 0));
    sliced.push_back(backwards[i] != 0 ? flip(b, x, {0}) : x);
  }
  const Sizes::Conditional conditional(call.sizes);
  Values results = scan(b, b.size(sliced[0], 0), state, sliced, [&](const Values& given) {
    Values next = tensors_of(call.surroundings.run(body, operands_of(given)));
    for (std::size_t i = 0; i < state.size(); ++i)
      next[i] = call.sizes.conform(next[i], b.shape(state[i]));
    return next;
  });
  const std::size_t stacked = results.size() - state.size();
  const Ints result_axes = read_settings(call, "scan_output_axes", stacked);
  const Ints prepends = read_settings(call, "scan_output_directions", stacked);
  for (std::size_t i = 0; i < stacked; ++i) {
    Value& stack = results[state.size() + i];
    stack = move_axis(b, prepends[i] != 0 ? flip(b, stack, {0}) : stack, 0, result_axes[i]);
  }
  return results;
}

/// In opset 8, every input and output has a batch axis first.
Values scan_batch(Builder& b, Call& call) {
  const Dim batch = b.size(call.tensor(1), 0);
  const Values inputs =
      map(call.tensors(1), [&](Value x) { return call.sizes.conform(x, 0, batch); });
  return scan(b, batch, {}, inputs,
              [&](const Values& sample) { return scan_inputs(b, call, sample, "directions"); });
}

const AtLoad kConverters([] {
  define({"If"}, ">=1", choose);
  define({"Loop"}, ">=1", [](Builder& b, Call& call) { return Loop(b, call).convert(); });
  define({"Scan"}, ">=8,<9", scan_batch);
  define({"Scan"}, ">=9", [](Builder& b, Call& call) {
    return scan_inputs(b, call, call.tensors(), "scan_input_directions");
  });
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
