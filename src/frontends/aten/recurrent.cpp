#include "frontends/common/recurrent.h"

#include "frontends/aten/call.h"

namespace tensorkiln::frontends::aten {
namespace {

Value relu(Builder& b, Value x) { return b.max(x, 0.0); }

/// `lstm`, `gru` and the two plain ones, with all their layers and directions.
Converter layers(Cell cell, const Activation& activation = {}) {
  return [=](Builder& b, Call& call) {
    const bool drops = call.number("dropout") != 0;
    const std::int64_t count = call.integer("num_layers");
    TK_SUPPORTED(!call.flag("train") || !drops || count == 1,
                 "its dropout is random; is the model in eval mode?");
    const int directions = call.flag("bidirectional") ? 2 : 1;
    const bool has_biases = call.flag("has_biases");
    const bool batch_first = call.flag("batch_first");
    const Values first = call.is_tensor("hx") ? Values{call.tensor("hx")} : call.tensors("hx");
    const Values weights = call.tensors("params");
    const std::int64_t plain_count = count * directions * (has_biases ? 4 : 2);
    const bool projects = std::ssize(weights) > plain_count;
    TK_SUPPORTED(std::ssize(weights) == plain_count + (projects ? count * directions : 0),
                 "it has {} weights", weights.size());

    Value x = call.operand("input");
    if (batch_first) x = b.swap_axes(x, 0, 1);
    auto weight = weights.begin();
    const auto next_weight = [&] { return b.widen(*weight++); };
    std::vector<Values> last(first.size());
    for (std::int64_t index = 0; index < count; ++index) {
      Values outputs;
      for (int direction = 0; direction < directions; ++direction) {
        RecurrentLayer layer{cell, next_weight(), next_weight()};
        if (has_biases) layer.input_bias = next_weight();
        if (has_biases) layer.hidden_bias = next_weight();
        if (projects) layer.projection = next_weight();
        layer.reverse = direction == 1;
        layer.candidate = activation;
        const Recurrence result =
            recur(b, layer, x, map(first, [&](Value all) {
                    return b.squeeze(b.slice(b.widen(all), 0, std::ssize(last[0]), 1), {0});
                  }));
        outputs.push_back(result.outputs);
        for (std::size_t i = 0; i < last.size(); ++i) {
          last[i].push_back(b.unsqueeze(result.state[i], 0));
        }
      }
      x = b.concat(outputs, 2);
    }
    Values results{batch_first ? b.swap_axes(x, 0, 1) : x};
    for (const Values& states : last) results.push_back(b.concat(states, 0));
    return results;
  };
}

const AtLoad kConverters([] {
  define({"lstm.input"}, layers(Cell::lstm));
  define({"gru.input"}, layers(Cell::gru));
  define({"rnn_tanh.input"}, layers(Cell::plain));
  define({"rnn_relu.input"}, layers(Cell::plain, relu));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
