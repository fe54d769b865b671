// Converters in C++, for the operators of tests/python/test_plugins.py.

#include <tensorkiln/converter.h>

namespace {

using namespace tensorkiln::plugin;
using tensorkiln::DType;

Results swish(Graph& graph, Call& call) {
  const Value x = call[0].value();
  if (x.shape().size() > 2) throw Decline("too many axes");
  return graph.add(graph.mul(x, graph.sigmoid(graph.mul(x, call["beta"]))), call["shift"]);
}

/// Calls each method that is not elementwise, for `x` [N, 2, 4, 4].
Results tour(Graph& graph, Call& call) {
  const Value x = call["x"].value();
  const Size n = x.shape()[0];
  if (!(n > 1) || n * 4 % 2 != 0 || (n * 6 - n * 2) / 4 != n) throw Decline("bad arithmetic");
  std::vector<float> numbers(16);
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(i) / 8;
  const Value weight = graph.constant({numbers.data(), DType::float32, {2, 2, 2, 2}});
  const Value rows = graph.reshape(x, {n, -1});
  const Values sorted = graph.sort(rows, 1, true);
  const Value boxes = graph.reshape(graph.running_sum(graph.abs(rows), 1), {-1, 4});
  const Value kept = graph.non_max_suppression(boxes, graph.reduce_sum(boxes, {1}), 0.5);
  const Value heads = graph.slice(boxes, 0, 0, 1);
  return {graph.conv(x, weight, {2}, {1}),
          graph.conv_transpose(x, weight, {2}, {1}, {1}, 1, {1}),
          graph.pool("mean", x, {2}),
          graph.pad(x, {0, 0, 1, 2}, {0, 0, 2, 1}, "reflect"),
          graph.resample(x, call["size"].sizes(), "linear", true),
          graph.grid_sample(x, graph.transpose(x, {0, 2, 3, 1}), "linear", "border"),
          graph.roi_align(x, heads, graph.iota(1), {2}, 1, 2, true),
          graph.dft(graph.reshape(rows, {n, 16, 2}), 1),
          graph.attention(x, x, graph.flip(x, {-1}), 0.5),
          graph.einsum("ij,kj->ik", {rows, graph.softmax(rows, 1)}),
          graph.matmul(graph.standardize(x, {3}), graph.log_softmax(x, 2)),
          graph.scatter(rows, sorted[1], graph.running_product(graph.cos(rows), 1), 1, "add"),
          graph.concat({sorted[0], graph.gather(rows, sorted[1], 1)}, 0),
          graph.reduce_sum(graph.take(graph.reshape(x, {-1}), graph.nonzero(graph.less(x, 0)), 0)),
          graph.reduce_sum(kept),
          graph.cast(graph.broadcast(graph.constant(n), {2}), call["dtype"].dtype()),
          graph.select(graph.less(x, 0), 0.5, x)};
}

Results control(Graph& graph, Call& call) {
  const Value x = call[0].value();
  const Value total = graph.reduce_sum(x);
  const Values chosen = graph.branch(
      graph.less(total, 0), [&] { return graph.neg(x); }, [&] { return graph.exp(x); });
  const Values smoothed = graph.scan(
      [&](const Values& in) -> Results {
        const Value next = graph.add(graph.mul(in[0], 0.5), in[1]);
        return {next, next};
      },
      {graph.constant(0.0)}, {x});
  const Values doubled = graph.repeat_while(
      [&](const Values& in) -> Results {
        const Value next = graph.mul(in[1], 2);
        return {graph.less(next, 100), next};
      },
      {graph.constant(true), graph.add(graph.abs(total), 1)});
  return {chosen[0], smoothed[1], doubled[1]};
}

Results scale_and_sum(Graph& graph, Call& call) {
  const Value x = call[0].value();
  return graph.custom("c::scale_and_sum", {x}, {{"scale", call["scale"]}},
                      {{x.dtype(), x.shape()}, {x.dtype(), {x.shape()[0]}}});
}

Results misbehave(Graph& graph, Call& call) {
  const Value x = call[0].value();
  const std::string how = call["how"].text();
  if (how == "throw") throw std::logic_error("out of ideas");
  if (how == "kind") return call["how"].value();
  if (how == "axis") return graph.softmax(x, 7);
  if (how == "compare" && x.shape()[0] == 3) return x;
  if (how == "count") return {x, x};
  if (how == "escape") {
    std::optional<Value> inner;
    const auto block = [&] { return inner.emplace(graph.neg(x)); };
    graph.branch(graph.less(graph.reduce_sum(x), 0), block, block);
    return *inner;
  }
  return x;
}

Results negate(Graph& graph, Call& call) {
  const Value x = call[0].value();
  if (x.shape() != Shape{7, 13}) throw Decline("other tests need the real one");
  return graph.neg(x);
}

Results twice(Graph& graph, Call& call) { return graph.mul(call[0], 2); }
Results scale(Graph& graph, Call& call) { return graph.mul(call[0], call["factor"]); }

}  // namespace

TENSORKILN_PLUGIN(registry) {
  registry.add_converter("kiln_plugin::swish", swish);
  registry.add_converter("kiln_plugin::tour", tour);
  registry.add_converter("kiln_plugin::control", control);
  registry.add_converter("kiln_plugin::scale_and_sum", scale_and_sum);
  registry.add_converter("kiln_plugin::misbehave", misbehave);
  registry.add_converter("aten::asinh", negate);
  registry.add_converter("kiln_plugin::old", twice, {"", {{"torch", "<2.3"}}});
  registry.add_converter("kiln_plugin::old", twice, {"cuda", {{"torch", ">=2.3"}}});
  registry.add_converter("com.example::PluginScale", scale);
}
