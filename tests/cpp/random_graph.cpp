#include "random_graph.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "frontends/common/indexing.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"

namespace tensorkiln::test {
namespace {

using ops::Fn;

/// Every value has four axes, of which the second and the last are static.
class Generator {
 public:
  explicit Generator(Random& random) : random_(random) {}

  Graph generate(bool symbolic) {
    const Dim batch = symbolic ? model_.symbol("n", 1, 3, 2) : Dim(random_.between(1, 2));
    const Dim height = symbolic ? model_.symbol("h", 3, 9, 6) : Dim(random_.between(1, 8));
    const Shape shape{batch, some_channels(), height, random_.between(1, 7)};
    for (auto count = random_.between(1, 2); count > 0; --count)
      values_.push_back(model_.input(shape));

    using Rule = Value (Generator::*)(Value);
    const std::vector<Rule> rules{
        &Generator::conv,        &Generator::conv,       &Generator::conv,
        &Generator::norm,        &Generator::activation, &Generator::merge,
        &Generator::merge,       &Generator::concat,     &Generator::concat,
        &Generator::pool,        &Generator::reduce,     &Generator::linear,
        &Generator::mix,         &Generator::slice,      &Generator::rearrange,
        &Generator::pad,         &Generator::activation, &Generator::dense_layer,
        &Generator::standardize, &Generator::softmax,    &Generator::attend,
        &Generator::gelu,        &Generator::flip,       &Generator::idle,
        &Generator::last_rows};
    for (auto count = random_.between(2, 14); count > 0; --count) {
      const Value x = random_.one_in(4) ? random_.among(values_) : values_.back();
      values_.push_back((this->*random_.among(rules))(x));
    }
    model_.output(values_.back());
    while (random_.one_in(3)) model_.output(random_.among(values_));
    return model_.graph;
  }

 private:
  std::int64_t some_channels() { return random_.among<std::int64_t>({1, 3, 4, 8, 8, 16, 19, 32}); }
  std::int64_t channels(Value x) const { return b_.size(x, 1).value(); }

  Value per_channel(Value x, double low, double high) {
    return model_.weight(random_.tensor({channels(x), 1, 1}, low, high));
  }

  Value product_weights(const Ints& sizes, std::int64_t depth) {
    const double limit = std::sqrt(2.0 / static_cast<double>(depth));
    return model_.weight(random_.tensor(sizes, -limit, limit));
  }

  /// Another value whose shape differs from x's at most along `free_axis`; else x itself.
  Value partner(Value x, int free_axis = -1) {
    Values fitting;
    for (const Value other : values_) {
      Shape shape = b_.shape(other);
      if (free_axis >= 0) shape[free_axis] = b_.size(x, free_axis);
      if (other != x && shape == b_.shape(x)) fitting.push_back(other);
    }
    return fitting.empty() ? x : random_.among(fitting);
  }

  ops::Window window() {
    const std::int64_t size = random_.one_in(2) ? 1 : 3;
    return square_window(2, size, random_.one_in(4) ? 2 : 1, size / 2);
  }

  Value conv_with(Value x, const ops::Window& window, std::int64_t groups, std::int64_t filters) {
    const Ints sizes{filters, channels(x) / groups, window.size[0], window.size[1]};
    return b_.emit(ops::Conv{window, groups},
                   {x, product_weights(sizes, product(sizes) / filters)});
  }

  Value conv(Value x) {
    const std::int64_t groups = random_.one_in(4) ? std::gcd(channels(x), some_channels()) : 1;
    const std::int64_t filters =
        random_.one_in(2) ? channels(x) : round_up(some_channels(), groups);
    Value y = conv_with(x, window(), groups, filters);
    if (random_.one_in(2)) y = b_.add(y, per_channel(y, -0.5, 0.5));
    if (random_.one_in(3)) y = norm(y);
    if (random_.one_in(2)) y = b_.add(y, partner(y));
    return random_.one_in(2) ? b_.max(y, 0.0) : y;
  }

  /// As in DenseNet: what a convolution's prologue and concatenation in place are for.
  Value dense_layer(Value x) {
    const Value grown = conv_with(b_.max(norm(x), 0.0), square_window(2, 1, 1, 0), 1, 8);
    return b_.concat({x, grown}, 1);
  }

  Value norm(Value x) {
    const Value centred = b_.sub(x, per_channel(x, -0.3, 0.3));
    const Value scaled = b_.div(centred, b_.apply(Fn::sqrt, {per_channel(x, 0.8, 2)}));
    return b_.add(scaled, per_channel(x, -0.3, 0.3));
  }

  Value activation(Value x) {
    switch (random_.between(0, 4)) {
      case 0: return b_.max(x, 0.0);
      case 1: return b_.min(b_.max(x, -0.25), 0.5);
      case 2: return b_.mul(x, b_.apply(Fn::sigmoid, {x}));
      case 3: return b_.select(b_.less(x, 0.0), b_.mul(x, 0.1), x);
      default: return b_.apply(random_.among<Fn>({Fn::tanh, Fn::erf, Fn::sin, Fn::neg}), {x});
    }
  }

  Value merge(Value x) {
    const Value other = partner(x);
    if (random_.one_in(4)) return b_.mul(x, b_.apply(Fn::tanh, {other}));
    return b_.apply(random_.among<Fn>({Fn::add, Fn::sub, Fn::max}), {x, other});
  }

  Value concat(Value x) {
    const int axis = random_.among<int>({0, 1, 1, 1, 2, 3});
    if (b_.type(x).elements().bounds().max > 8000) return x;
    Values pieces{x, partner(x, axis)};
    if (random_.one_in(3)) pieces.insert(pieces.begin(), partner(x, axis));
    return b_.concat(pieces, axis);
  }

  Value pool(Value x) {
    using ops::Pooling;
    if (random_.one_in(4)) return b_.emit(ops::Pool{Pooling::mean, {}, false, {2, 3}}, {x});
    const auto kind = random_.among<Pooling>({Pooling::max, Pooling::mean, Pooling::padded_mean});
    return b_.emit(ops::Pool{kind, window(), random_.one_in(2)}, {x});
  }

  Value reduce(Value x) {
    using ops::Reduction;
    Ints axes = random_.permutation(4);
    axes.resize(random_.between(1, 3));
    const auto kind = random_.among<Reduction>({Reduction::mean, Reduction::max, Reduction::min});
    const Value reduced = b_.reduce(kind, x, axes);
    return random_.one_in(3) ? reduced : b_.sub(x, reduced);
  }

  Value linear(Value x) {
    const std::int64_t depth = b_.size(x, 3).value();
    const std::int64_t width = random_.one_in(2) ? depth : random_.between(1, 9);
    const Value weights = b_.swap_axes(product_weights({width, depth}, depth), 0, 1);
    Value y = b_.emit(ops::MatMul{}, {x, weights});
    if (random_.one_in(2)) y = b_.add(y, model_.weight(random_.tensor({width})));
    return random_.one_in(2) ? b_.add(y, partner(y)) : y;
  }

  /// A product of two run-time values.
  Value mix(Value x) {
    const Value other = b_.mul(b_.apply(Fn::tanh, {partner(x)}), 0.25);
    return b_.emit(ops::MatMul{}, {b_.swap_axes(x, 2, 3), other});
  }

  // The next four spell out what a pass raises, now and then in a way that it must leave alone.

  /// Later nodes and the outputs may read it too.
  Value exposed(Value x) {
    if (random_.one_in(4)) values_.push_back(x);
    return x;
  }

  Ints some_axes() {
    Ints axes = random_.permutation(4);
    axes.resize(random_.between(1, 2));
    std::sort(axes.begin(), axes.end());
    return axes;
  }

  Value standardize(Value x) {
    using ops::Reduction;
    const Ints axes = some_axes();
    const Value centred = exposed(b_.sub(x, b_.reduce(Reduction::mean, x, axes)));
    const Value variance = b_.reduce(Reduction::mean, b_.mul(centred, centred),
                                     random_.one_in(4) ? some_axes() : axes);
    const Value deviation = b_.apply(Fn::sqrt, {b_.add(variance, 0.5)});
    return random_.one_in(2) ? b_.div(centred, deviation) : b_.mul(centred, b_.div(1.0, deviation));
  }

  Value softmax_along(Value x, const Ints& axes) {
    using ops::Reduction;
    const Value highest = b_.reduce(Reduction::max, x, random_.one_in(6) ? Ints{0, 1, 2, 3} : axes);
    const Value powers = b_.apply(Fn::exp, {b_.sub(x, highest)});
    return b_.div(powers, b_.reduce(Reduction::sum, powers, axes));
  }

  Value softmax(Value x) { return softmax_along(b_.apply(Fn::tanh, {x}), some_axes()); }

  Value attend(Value x) {
    const std::int64_t depth = b_.size(x, 3).value();
    const std::int64_t width = random_.among<std::int64_t>({3, 8, 16});
    const auto project = [&] {
      const Value y = b_.emit(ops::MatMul{}, {x, product_weights({depth, width}, depth)});
      return random_.one_in(2) ? b_.add(y, model_.weight(random_.tensor({width}))) : y;
    };
    const Value queries = exposed(project());
    const Value keys = b_.apply(Fn::tanh, {project()});
    const Value values = project();
    Value scores = b_.mul(b_.emit(ops::MatMul{}, {queries, b_.swap_axes(keys, 2, 3)}), 0.25);
    if (random_.one_in(2)) {
      const Value places = frontends::counting(b_, b_.size(x, 2));
      scores = b_.select(b_.less(b_.unsqueeze(places, 1), places),
                         -std::numeric_limits<double>::infinity(), scores);
    }
    return b_.emit(ops::MatMul{}, {softmax_along(scores, {random_.one_in(6) ? 2 : 3}), values});
  }

  Value gelu(Value x) {
    const double factor = random_.one_in(4) ? 0.75 : 1 / std::numbers::sqrt2;
    const Value curve = exposed(b_.add(b_.apply(Fn::erf, {b_.mul(x, factor)}), 1.0));
    return random_.one_in(2) ? b_.mul(b_.mul(x, curve), 0.5) : b_.mul(b_.mul(0.5, x), curve);
  }

  Value flip(Value x) { return frontends::flip(b_, x, some_axes()); }

  Value idle(Value x) {
    const std::int64_t axis = random_.between(0, 3);
    const Value whole = b_.slice(b_.mul(x, 1.0), axis, 0, b_.size(x, axis));
    return b_.concat({b_.slice(partner(x), axis, 0, 0), whole}, axis);
  }

  /// A residual block along the last axis, of which one position is read. Now and then a value
  /// inside has another reader, or the arithmetic crosses the positions.
  Value last_rows(Value x) {
    const std::int64_t width = b_.size(x, 3).value();
    Value y = b_.emit(ops::MatMul{}, {x, product_weights({width, width}, width)});
    y = b_.add(activation(b_.add(y, per_channel(y, -0.5, 0.5))), partner(y));
    if (random_.one_in(4)) values_.push_back(y);
    y = b_.sub(y, b_.reduce(ops::Reduction::mean, y, {random_.between(1, 3)}));
    const std::int64_t axis = random_.between(0, 3);
    return b_.slice(y, axis, random_.one_in(2) ? Dim(0) : b_.size(y, axis) - 1, 1);
  }

  Value slice(Value x) {
    const std::int64_t axis = random_.between(0, 3);
    const std::int64_t step = random_.between(1, 2);
    const Dim size = b_.size(x, axis);
    const std::int64_t start = random_.between(0, (size.bounds().min - 1) / 2);
    return b_.slice(x, axis, start, ceil_div(size - start, Dim(step)), step);
  }

  Value rearrange(Value x) {
    const Shape shape = b_.shape(x);
    switch (random_.between(0, 2)) {
      case 0: return b_.swap_axes(x, 1, 3);
      case 1: return b_.swap_axes(x, 0, 2);
      default: return b_.reshape(x, {shape[0], shape[3], shape[2], shape[1]});
    }
  }

  Value pad(Value x) {
    const auto amounts = [&] {
      return Shape{0, random_.between(0, 1), random_.between(0, 2), random_.between(0, 2)};
    };
    return b_.emit(ops::Pad{amounts(), amounts(), random_.one_in(2) ? 0 : 0.5}, {x});
  }

  Random& random_;
  Model model_;
  Builder& b_ = model_.b;
  Values values_;
};

}  // namespace

Graph random_graph(Random& random, bool symbolic) { return Generator(random).generate(symbolic); }

Bindings random_bindings(Random& random, const Graph& graph) {
  return map(graph.symbols,
             [&](const Symbol& symbol) { return random.between(symbol.min, symbol.max); });
}

}  // namespace tensorkiln::test
