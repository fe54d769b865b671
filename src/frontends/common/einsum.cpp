#include "frontends/common/einsum.h"

#include <set>

#include "frontends/common/indexing.h"

namespace tensorkiln::frontends {
namespace {

/// A label for each axis: its letter, or for an axis of the ellipsis, its place counted back from
/// -1.
using Labels = Ints;

constexpr std::string_view kEllipsis = "...";

Labels read_labels(std::string_view text, std::int64_t unnamed) {
  const std::size_t at = text.find(kEllipsis);
  if (at == std::string_view::npos) return {text.begin(), text.end()};
  Labels labels = iota(-unnamed, 0);
  labels.insert(labels.begin(), text.begin(), text.begin() + at);
  labels.insert(labels.end(), text.begin() + at + kEllipsis.size(), text.end());
  return labels;
}

struct Equation {
  Equation(std::string_view text, const Ints& ranks) {
    const std::size_t arrow = text.find("->");
    std::string_view left = text.substr(0, arrow);
    std::map<std::int64_t, int> uses;
    for (const std::int64_t rank : ranks) {
      const std::string_view term = left.substr(0, left.find(','));
      left.remove_prefix(std::min(term.size() + 1, left.size()));
      inputs.push_back(read_labels(term, rank - std::ssize(term) + std::ssize(kEllipsis)));
      TK_RULE(std::ssize(inputs.back()) == rank, "'{}' does not name {} axes", term, rank);
      for (const std::int64_t label : inputs.back()) ++uses[label];
    }
    if (arrow != std::string_view::npos) {
      output =
          read_labels(text.substr(arrow + 2), std::distance(uses.begin(), uses.lower_bound(0)));
    } else {
      for (const auto& [label, count] : uses) {
        if (label < 0 || count == 1) output.push_back(label);
      }
    }
    all = output;
    for (const auto& use : uses) {
      if (!contains(output, use.first)) all.push_back(use.first);
    }
  }

  std::vector<Labels> inputs;
  Labels output;
  Labels all;  ///< Those of the output come first.
};

/// `x` with an axis for each of `all`. Where a label repeats, the diagonal is taken.
Value align(Builder& b, Value x, const Labels& labels, const Labels& all) {
  Shape shape(all.size(), 1);
  Ints order;
  for (std::size_t i = 0; i < all.size(); ++i) {
    for (int axis = 0; axis < b.rank(x); ++axis) {
      if (labels[axis] != all[i]) continue;
      order.push_back(axis);
      shape[i] = b.size(x, axis);
    }
  }
  if (std::set(labels.begin(), labels.end()).size() == labels.size()) {
    return b.reshape(b.transpose(x, order), shape);
  }
  const auto places = map(labels, [&](std::int64_t label) -> MaybeValue {
    const auto axis = std::find(all.begin(), all.end(), label) - all.begin();
    return along(b, counting(b, shape[axis]), axis, static_cast<int>(all.size()));
  });
  return index(b, x, places, Negative::is_error);
}

Value sum_over(Builder& b, Value x, Ints axes) {
  std::erase_if(axes, [&](std::int64_t axis) { return b.size(x, axis) == 1; });
  return axes.empty() ? x : b.reduce(ops::Reduction::sum, x, axes);
}

Ints joined(Ints first, const Ints& second, const Ints& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

/// The product of aligned operands, summed over some axes, which remain with size 1.
Value contract(Builder& b, Value x, Value y, const Ints& summed) {
  Ints batch, rows, columns, depth, lone;
  for (int axis = 0; axis < b.rank(x); ++axis) {
    const bool in_x = b.size(x, axis) != 1;
    const bool in_y = b.size(y, axis) != 1;
    if (contains(summed, axis)) {
      (in_x && in_y ? depth : lone).push_back(axis);
    } else {
      (in_x == in_y ? batch : in_x ? rows : columns).push_back(axis);
    }
  }
  x = sum_over(b, x, lone);
  y = sum_over(b, y, lone);
  if (depth.empty()) return b.mul(x, y);

  Shape shape = ops::broadcast_shapes(b.shape(x), b.shape(y));
  const auto matrices = [&](Value v, const Ints& down, const Ints& across, const Ints& absent) {
    Shape sizes = pick(shape, batch);
    sizes.insert(sizes.end(), {product(pick(shape, down)), product(pick(shape, across))});
    return b.reshape(b.transpose(v, joined(joined(batch, down, across), absent, lone)), sizes);
  };
  const Value left = matrices(x, rows, depth, columns);
  const Value products = matmul(b, left, matrices(y, depth, columns, rows));
  for (const std::int64_t axis : depth) shape[axis] = 1;
  const Ints order = joined(joined(batch, rows, columns), depth, lone);
  return b.transpose(b.reshape(products, pick(shape, order)), inverse_permutation(order));
}

}  // namespace

Value einsum(Builder& b, std::string equation, const Values& operands) {
  std::erase(equation, ' ');
  const Equation labels(equation, map(operands, [&](Value x) { return std::int64_t{b.rank(x)}; }));
  const Ints summed = iota(std::ssize(labels.output), std::ssize(labels.all));
  Value result = align(b, operands.at(0), labels.inputs[0], labels.all);
  for (std::size_t i = 1; i < operands.size(); ++i) {
    Ints finished = summed;
    for (std::size_t later = i + 1; later < operands.size(); ++later) {
      std::erase_if(finished, [&](std::int64_t axis) {
        return contains(labels.inputs[later], labels.all[axis]);
      });
    }
    result = contract(b, result, align(b, operands[i], labels.inputs[i], labels.all), finished);
  }
  return b.squeeze(sum_over(b, result, summed), summed);
}

}  // namespace tensorkiln::frontends
