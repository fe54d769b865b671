#include "frontends/common/recurrent.h"

#include "frontends/common/control.h"

namespace tensorkiln::frontends {
namespace {

class Stepper {
 public:
  Stepper(Builder& b, const RecurrentLayer& layer)
      : b_(b),
        layer_(layer),
        units_(floor_div(b.size(layer.hidden_weights, 0), layer.cell == Cell::lstm  ? 4
                                                          : layer.cell == Cell::gru ? 3
                                                                                    : 1)) {}

  /// The next state, given the input's product with its weights.
  Values step(const Values& state, Value input) const {
    if (layer_.cell == Cell::gru) return {gru(state[0], input)};
    const Value sums = b_.add(linear(state[0], layer_.hidden_weights, layer_.hidden_bias), input);
    return layer_.cell == Cell::lstm ? lstm(sums, state[1]) : Values{candidate(sums)};
  }

  Value linear(Value x, Value weights, MaybeValue bias) const {
    const Value product = matmul(b_, x, b_.swap_axes(weights, 0, 1));
    return bias ? b_.add(product, *bias) : product;
  }

 private:
  Value activate(const Activation& given, ops::Fn usual, Value x) const {
    return given ? given(b_, x) : b_.apply(usual, {x});
  }
  Value gate(Value x) const { return activate(layer_.gate, ops::Fn::sigmoid, x); }
  Value candidate(Value x) const { return activate(layer_.candidate, ops::Fn::tanh, x); }
  Value part(Value x, std::int64_t first, std::int64_t count = 1, std::int64_t axis = -1) const {
    return b_.slice(x, axis, units_ * first, units_ * count);
  }

  Value gru(Value hidden, Value input) const {
    const auto product = [&](Value x, std::int64_t first, std::int64_t count) {
      const MaybeValue bias = layer_.hidden_bias;
      return linear(x, part(layer_.hidden_weights, first, count, 0),
                    bias ? part(*bias, first, count) : bias);
    };
    const Value sums = product(hidden, 0, layer_.resets_product ? 3 : 2);
    const Value reset = gate(b_.add(part(input, 0), part(sums, 0)));
    const Value update = gate(b_.add(part(input, 1), part(sums, 1)));
    const Value recalled =
        layer_.resets_product ? b_.mul(reset, part(sums, 2)) : product(b_.mul(reset, hidden), 2, 1);
    const Value fresh = candidate(b_.add(part(input, 2), recalled));
    return b_.add(fresh, b_.mul(update, b_.sub(hidden, fresh)));
  }

  Values lstm(Value sums, Value cell) const {
    const auto peeping_gate = [&](std::int64_t index, std::int64_t peephole, Value seen) {
      const Value sum = part(sums, index);
      return gate(layer_.peepholes ? b_.add(sum, b_.mul(part(*layer_.peepholes, peephole), seen))
                                   : sum);
    };
    const Value admit = peeping_gate(0, 0, cell);
    const Value keep = layer_.couples_gates ? b_.sub(1.0, admit) : peeping_gate(1, 1, cell);
    const Value next = b_.add(b_.mul(keep, cell), b_.mul(admit, candidate(part(sums, 2))));
    const Value hidden =
        b_.mul(peeping_gate(3, 2, next), activate(layer_.output, ops::Fn::tanh, next));
    return {layer_.projection ? linear(hidden, *layer_.projection, {}) : hidden, next};
  }

  Builder& b_;
  const RecurrentLayer& layer_;
  Dim units_;
};

}  // namespace

Recurrence recur(Builder& b, const RecurrentLayer& layer, Value x, const Values& state,
                 MaybeValue lengths) {
  TK_RULE(b.rank(x) == 3 && state.size() == (layer.cell == Cell::lstm ? 2U : 1U),
          "a recurrent layer takes [T, N, I] and its state");
  const Stepper stepper(b, layer);
  const Dim steps = b.size(x, 0);
  // The inputs of all steps are multiplied at once.
  Values sliced{stepper.linear(x, layer.input_weights, layer.input_bias)};
  if (lengths) {
    sliced.push_back(b.less(b.reshape(counting(b, steps), {steps, 1, 1}),
                            b.unsqueeze(b.cast(*lengths, DType::int64), 1)));
  }
  const auto step = [&](const Values& given) {
    const Values old(given.begin(), given.begin() + std::ssize(state));
    Values next = stepper.step(old, given[old.size()]);
    const Value output = lengths ? b.select(given.back(), next[0], 0.0) : next[0];
    for (std::size_t i = 0; lengths && i < old.size(); ++i) {
      next[i] = b.select(given.back(), next[i], old[i]);
    }
    next.push_back(output);
    return next;
  };
  const Values results = scan(b, steps, state, sliced, step, layer.reverse);
  return {results.back(), {results.begin(), results.end() - 1}};
}

}  // namespace tensorkiln::frontends
