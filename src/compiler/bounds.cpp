#include "compiler/bounds.h"

#include "ops/movement.h"

namespace tensorkiln {

void assume_bounds(const Graph& graph, std::vector<Assumption>& assumptions) {
  for (const Node& node : graph.nodes()) {
    const auto assume = [&](const Dim& margin, const char* text) {
      const auto is_same = [&](const Assumption& other) { return other.margin == margin; };
      if (margin.bounds().min >= 0 || any_of(assumptions, is_same)) return;
      assumptions.push_back({margin, text, node.provenance.origin});
    };
    if (node.op.is_barrier()) continue;
    const Type& result = graph.type(node.output());
    for (const Dim& size : result.shape) assume(size, "sizes that are not negative");
    if (const auto* slice = node.op.as<ops::Slice>()) {
      const Dim last = slice->start + (slice->count - 1) * slice->step;
      for (const Dim& room :
           {slice->start, graph.type(node.inputs[0]).shape[slice->axis] - 1 - last}) {
        assume(max(room, 0 - slice->count), "a slice that lies within its tensor");
      }
    } else if (node.op.is<ops::Reshape>()) {
      const Dim excess = result.elements() - graph.type(node.inputs[0]).elements();
      assume(min(excess, 0 - excess), "a new shape with the same number of elements");
    } else if (const auto* pad = node.op.as<ops::Pad>()) {
      for (const Shape* amounts : {&pad->before, &pad->after}) {
        for (const Dim& amount : *amounts) assume(amount, "padding that is not negative");
      }
    }
  }
}

}  // namespace tensorkiln
