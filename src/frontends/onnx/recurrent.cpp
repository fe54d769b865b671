#include "frontends/common/recurrent.h"

#include "frontends/common/formulas.h"
#include "frontends/onnx/call.h"
#include "support/text.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;

/// Each activation takes the next of the node's alphas and betas, if it has such a parameter.
class Activations {
 public:
  explicit Activations(Call& call)
      : alphas_(call.numbers("activation_alpha")), betas_(call.numbers("activation_beta")) {}

  Activation next(std::string_view given) {
    const std::string name = lower_case(given);
    if (name == "relu") return [](Builder& b, Value x) { return b.max(x, 0.0); };
    if (name == "tanh") return [](Builder& b, Value x) { return b.apply(Fn::tanh, {x}); };
    if (name == "sigmoid") return [](Builder& b, Value x) { return b.apply(Fn::sigmoid, {x}); };
    if (name == "softplus") return [](Builder& b, Value x) { return softplus(b, x, 1, 40); };
    if (name == "softsign") {
      return [](Builder& b, Value x) { return b.div(x, b.add(b.apply(Fn::abs, {x}), 1.0)); };
    }
    const double alpha = take(alphas_, name == "leakyrelu"     ? 0.01
                                       : name == "hardsigmoid" ? 0.2
                                                               : 1);
    if (name == "leakyrelu") return [=](Builder& b, Value x) { return leaky_relu(b, x, alpha); };
    if (name == "elu") return [=](Builder& b, Value x) { return elu(b, x, alpha, 1, 1); };
    if (name == "thresholdedrelu") {
      return [=](Builder& b, Value x) { return b.select(b.less(alpha, x), x, 0.0); };
    }
    const double beta = take(betas_, name == "hardsigmoid" ? 0.5 : name == "affine" ? 0 : 1);
    if (name == "affine") return [=](Builder& b, Value x) { return b.add(b.mul(x, alpha), beta); };
    if (name == "scaledtanh") {
      return [=](Builder& b, Value x) { return b.mul(b.apply(Fn::tanh, {b.mul(x, beta)}), alpha); };
    }
    TK_REQUIRE(UnsupportedError, name == "hardsigmoid", "the activation '{}' is not supported",
               name);
    return [=](Builder& b, Value x) { return clamp(b, b.add(b.mul(x, alpha), beta), 0.0, 1.0); };
  }

 private:
  static double take(std::vector<double>& numbers, double otherwise) {
    if (numbers.empty()) return otherwise;
    const double first = numbers.front();
    numbers.erase(numbers.begin());
    return first;
  }

  std::vector<double> alphas_;
  std::vector<double> betas_;
};

struct Kind {
  Cell cell;
  Ints gate_order;  ///< Where ONNX keeps each of the cell's gates.
  Names activations;
};

/// The blocks of axis 0, each `size` long, in another order.
Value reorder(Builder& b, Value x, const Ints& order, const Dim& size, const Dim& start = 0) {
  return b.concat(map(order, [&](std::int64_t i) { return b.slice(x, 0, start + size * i, size); }),
                  0);
}

/// An input that has a leading axis of directions and then that shape, for one direction.
Value of_direction(Builder& b, Call& call, Value all, std::int64_t direction, const Shape& shape) {
  return call.sizes.conform(b.squeeze(b.slice(all, 0, direction, 1), {0}), shape);
}

RecurrentLayer read_layer(Builder& b, Call& call, const Kind& kind, std::int64_t direction,
                          const Dim& features, const Dim& hidden) {
  const Dim gates = hidden * std::ssize(kind.gate_order);
  const auto own = [&](int input, const Shape& shape) {
    return of_direction(b, call, call.operand(input), direction, shape);
  };
  RecurrentLayer layer{kind.cell, reorder(b, own(1, {gates, features}), kind.gate_order, hidden),
                       reorder(b, own(2, {gates, hidden}), kind.gate_order, hidden)};
  if (call.has(3)) {
    layer.input_bias = reorder(b, own(3, {gates * 2}), kind.gate_order, hidden);
    layer.hidden_bias = reorder(b, own(3, {gates * 2}), kind.gate_order, hidden, gates);
  }
  if (kind.cell == Cell::gru) layer.resets_product = call.flag("linear_before_reset");
  if (kind.cell == Cell::lstm) {
    layer.couples_gates = call.flag("input_forget");
    if (call.has(7)) layer.peepholes = reorder(b, own(7, {hidden * 3}), {0, 2, 1}, hidden);
  }
  return layer;
}

void set_activations(RecurrentLayer& layer, Call& call, std::vector<Activation> functions) {
  // An LSTM's third function is of its cell state, which is not clipped.
  for (std::size_t i = 0; call.has("clip") && i < std::min<std::size_t>(functions.size(), 2); ++i) {
    functions[i] = [function = functions[i], limit = call.number("clip")](Builder& b, Value x) {
      return function(b, clamp(b, x, -limit, limit));
    };
  }
  layer.gate = functions[0];
  layer.candidate = functions[layer.cell == Cell::plain ? 0 : 1];
  layer.output = functions.back();
}

Values run_layer(Builder& b, Call& call, const Kind& kind) {
  call.ignore({"output_sequence"});
  const bool is_batch_first = call.opset >= 14 && call.flag("layout");
  const auto in_order = [&](Value v) { return is_batch_first ? b.swap_axes(v, 0, 1) : v; };
  TK_RULE(b.rank(call.tensor(0)) == 3, "its input must have three axes");
  const Value x = call.sizes.conform(in_order(call.operand(0)), 2, b.size(call.tensor(1), 2));
  const Dim batch = b.size(x, 1);
  const Dim hidden = b.size(call.tensor(2), 2);
  TK_RULE(!call.has("hidden_size") || hidden == call.integer("hidden_size"),
          "'hidden_size' is not that of its weights, {}", hidden);
  const std::string heading = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const std::int64_t directions = heading == "bidirectional" ? 2 : 1;
  const Names names = call.texts("activations");
  const std::size_t per_direction = kind.activations.size();
  TK_RULE(names.empty() || names.size() >= per_direction * directions,
          "it names too few activations");
  const MaybeValue lengths =
      call.has(4) ? MaybeValue(call.sizes.conform(call.tensor(4), Shape{batch})) : std::nullopt;

  Activations activations(call);
  std::vector<Values> results(kind.cell == Cell::lstm ? 3 : 2);
  for (std::int64_t direction = 0; direction < directions; ++direction) {
    RecurrentLayer layer = read_layer(b, call, kind, direction, b.size(x, 2), hidden);
    layer.reverse = heading == "reverse" || direction == 1;
    set_activations(layer, call, map(iota(0, std::ssize(kind.activations)), [&](std::int64_t i) {
                      return activations.next(names.empty() ? kind.activations[i]
                                                            : names[per_direction * direction + i]);
                    }));
    const Values state = map(iota(5, 4 + std::ssize(results)), [&](std::int64_t i) {
      const int input = static_cast<int>(i);
      return call.has(input)
                 ? of_direction(b, call, in_order(call.operand(input)), direction, {batch, hidden})
                 : b.full({batch, hidden}, 0, b.dtype(x));
    });
    const Recurrence run = recur(b, layer, x, state, lengths);
    results[0].push_back(b.unsqueeze(run.outputs, 1));
    for (std::size_t i = 0; i < run.state.size(); ++i)
      results[i + 1].push_back(b.unsqueeze(run.state[i], 0));
  }
  const Value outputs = call.sizes.concat(results[0], 1);
  Values all{is_batch_first ? b.transpose(outputs, {2, 0, 1, 3}) : outputs};
  for (std::size_t i = 1; i < results.size(); ++i)
    all.push_back(in_order(call.sizes.concat(results[i], 0)));
  return all;
}

Converter layer_of(const Kind& kind) {
  return [kind](Builder& b, Call& call) { return run_layer(b, call, kind); };
}

const AtLoad kConverters([] {
  define({"RNN"}, ">=1", layer_of({Cell::plain, {0}, {"Tanh"}}));
  define({"GRU"}, ">=3", layer_of({Cell::gru, {1, 0, 2}, Names{std::string("Sigmoid"), "Tanh"}}));
  define({"LSTM"}, ">=1", layer_of({Cell::lstm, {0, 2, 3, 1}, {"Sigmoid", "Tanh", "Tanh"}}));
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
