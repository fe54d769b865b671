#include "frontends/common/recurrent.h"

#include "frontends/mxnet/shapes.h"

namespace tensorkiln::frontends::mxnet {
namespace {

/// Cuts the one vector that holds a fused layer's parameters into its pieces, in order.
class Parameters {
 public:
  Parameters(Builder& b, Value all) : b_(b), all_(as_vector(b, all)) {}

  Value next(const Shape& shape) {
    const Dim start = std::exchange(used_, used_ + product(shape));
    TK_SUPPORTED(used_.opt() <= b_.size(all_, 0).opt(),
                 "its {} parameters are too few for its input", b_.size(all_, 0));
    return b_.reshape(b_.slice(all_, 0, start, product(shape)), shape);
  }

  void expect_end() const { expect_shape(b_, all_, "vector of parameters", {used_}); }

 private:
  Builder& b_;
  Value all_;
  Dim used_ = 0;
};

/// By layer, and within it by direction.
std::vector<RecurrentLayer> read_layers(Builder& b, Call& call, const Dim& features,
                                        std::int64_t directions) {
  TK_SUPPORTED(call.has("mode"), "the attribute 'mode' is missing");
  const std::string mode = call.choice("mode", {"lstm", "gru", "rnn_tanh", "rnn_relu"});
  const Cell cell = mode == "lstm" ? Cell::lstm : mode == "gru" ? Cell::gru : Cell::plain;
  const std::int64_t units = call.integer("state_size");
  const std::int64_t gates = units * (cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1);
  const bool projects = call.has("projection_size") && cell == Cell::lstm;
  const std::int64_t results = projects ? call.integer("projection_size") : units;
  const std::int64_t count = call.integer("num_layers") * directions;
  TK_SUPPORTED(units > 0 && results > 0 && count > 0, "its sizes must be positive");

  Parameters parameters(b, call.operand(1));
  std::vector<RecurrentLayer> layers;
  for (std::int64_t i = 0; i < count; ++i) {
    const Value input_weights =
        parameters.next({gates, i < directions ? features : results * directions});
    RecurrentLayer layer{cell, input_weights, parameters.next({gates, results})};
    if (projects) layer.projection = parameters.next({results, units});
    if (mode == "rnn_relu") layer.candidate = [](Builder& in, Value x) { return in.max(x, 0.0); };
    layer.reverse = i % directions == 1;
    layers.push_back(std::move(layer));
  }
  for (RecurrentLayer& layer : layers) {
    layer.input_bias = parameters.next({gates});
    layer.hidden_bias = parameters.next({gates});
  }
  parameters.expect_end();
  return layers;
}

Values run_layers(Builder& b, Call& call) {
  // Dropout between layers is for training, and the last only qualifies limits, which are refused.
  call.ignore({"p", "lstm_state_clip_nan"});
  TK_SUPPORTED(!call.has("lstm_state_clip_min") && !call.has("lstm_state_clip_max"),
               "clipping the cell state is not supported");
  Value x = call.input(0);
  expect_rank(b, x, 3);
  const std::int64_t directions = call.flag("bidirectional", false) ? 2 : 1;
  const std::vector<RecurrentLayer> layers = read_layers(b, call, b.size(x, 2), directions);

  Values initial{call.input(2)};
  if (layers[0].cell == Cell::lstm) initial.push_back(call.input(3));
  for (std::size_t k = 0; k < initial.size(); ++k) {
    const Dim units = k == 0 ? b.size(layers[0].hidden_weights, 1) : call.integer("state_size");
    const Value zeros = b.full({std::ssize(layers), b.size(x, 1), units}, 0, b.dtype(x));
    initial[k] = with_one_shape(b, {zeros, b.cast(initial[k], b.dtype(x))})[1];
    expect_shape(b, initial[k], "state", b.shape(zeros));
  }
  MaybeValue lengths;
  if (call.flag("use_sequence_length", false)) lengths = call.indices(2 + initial.size());

  std::vector<Values> last(initial.size());
  Values sides;
  for (std::int64_t i = 0; i < std::ssize(layers); ++i) {
    const Values state =
        map(initial, [&](Value all) { return b.squeeze(b.slice(all, 0, i, 1), {0}); });
    const Recurrence run = recur(b, layers[i], x, state, lengths);
    for (std::size_t k = 0; k < last.size(); ++k) last[k].push_back(b.unsqueeze(run.state[k], 0));
    sides.push_back(run.outputs);
    if (std::ssize(sides) == directions) x = b.concat(std::exchange(sides, {}), 2);
  }
  Values results{x};
  if (!call.flag("state_outputs", false)) return results;
  for (const Values& states : last) results.push_back(b.concat(states, 0));
  return results;
}

const AtLoad kConverters([] { define({"RNN"}, run_layers); });

}  // namespace
}  // namespace tensorkiln::frontends::mxnet
