#pragma once

#include "frontends/common/decompositions.h"

namespace tensorkiln::frontends {

/// With its gates, in the order in which their weights are stacked.
enum class Cell : std::uint8_t {
  plain,
  gru,   ///< Reset, update, candidate.
  lstm,  ///< Input, forget, candidate, output.
};

using Activation = std::function<Value(Builder&, Value)>;

/// One layer in one direction, with G gates of H units, and P results, which is H unless projected.
struct RecurrentLayer {
  Cell cell = Cell::plain;
  Value input_weights;          ///< [G * H, I]
  Value hidden_weights;         ///< [G * H, P]
  MaybeValue input_bias = {};   ///< [G * H]
  MaybeValue hidden_bias = {};  ///< [G * H]
  bool reverse = false;

  Activation gate = {};       ///< By default the sigmoid.
  Activation candidate = {};  ///< By default tanh. A plain cell has only this one.
  Activation output = {};     ///< Of an LSTM's cell state; by default tanh.

  /// Whether a GRU resets its state's product with the weights, or the state before that product.
  bool resets_product = true;
  MaybeValue projection = {};  ///< [P, H], for an LSTM.
  MaybeValue peepholes = {};   ///< [3 * H], for an LSTM's input, forget and output gates.
  bool couples_gates = false;  ///< An LSTM forgets as much as it takes in.
};

struct Recurrence {
  Value outputs;  ///< [T, N, P]
  Values state;
};

/// Runs the layer over [T, N, I]. The state is [N, P], and for an LSTM then its cell state [N, H].
/// Past a sequence's length, of the integers [N], its state stands still and its outputs are zero.
Recurrence recur(Builder& b, const RecurrentLayer& layer, Value x, const Values& state,
                 MaybeValue lengths = {});

}  // namespace tensorkiln::frontends
