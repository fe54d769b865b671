#include "frontends/common/grid_sample.h"

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln::frontends {
namespace {

const AtLoad kDefinitions(define_ops<GridSample>);

bool is_image_and_grid(const Type& x, const Type& grid) {
  return x.rank() == 4 && grid.rank() == 4 && grid.shape[0] == x.shape[0] && grid.shape[3] == 2 &&
         is_float(x.dtype) && grid.dtype == x.dtype;
}

}  // namespace

Type GridSample::infer(const Types& inputs) const {
  expect_inputs(inputs, 2);
  TK_RULE(is_image_and_grid(inputs[0], inputs[1]), "the grid does not fit the image");
  TK_RULE(degree == 0 || degree == 1 || degree == 3, "the degree must be 0, 1 or 3");
  const Shape& image = inputs[0].shape;
  return {inputs[0].dtype, {image[0], image[1], inputs[1].shape[1], inputs[1].shape[2]}};
}

Tensor GridSample::evaluate(const Tensors& inputs) const {
  Graph graph;
  Builder b(graph);
  const Values values =
      map(inputs, [&](const Tensor& x) { return b.widen(graph.add_input("", x.type())); });
  graph.outputs.push_back({"", b.cast(spell(b, values), inputs[0].dtype)});
  return tensorkiln::evaluate(graph, inputs).front();
}

Value GridSample::spell(Builder& b, const Values& inputs) const {
  const Interpolation interpolation = degree == 0   ? Interpolation::nearest
                                      : degree == 1 ? Interpolation::linear
                                                    : Interpolation::cubic;
  return spell_grid_sample(b, inputs[0], inputs[1], {interpolation, outside, align_corners});
}

Value grid_sample(Builder& b, Value x, Value grid, const GridSampling& how) {
  if (!is_image_and_grid(b.type(x), b.type(grid))) return spell_grid_sample(b, x, grid, how);
  const int degree = how.interpolation == Interpolation::cubic    ? 3
                     : how.interpolation == Interpolation::linear ? 1
                                                                  : 0;
  return b.emit(GridSample{degree, how.outside, how.align_corners}, {x, grid});
}

Graph spell_grid_samples(Graph graph) {
  if (!any_of(graph.nodes(), [](const Node& n) { return n.op.is<GridSample>(); })) return graph;
  graph = rewrite_computation(graph, [](Rewriter& b, const Node& node) -> MaybeValue {
    const auto* op = node.op.as<GridSample>();
    return op != nullptr ? MaybeValue(op->spell(b, node.inputs)) : std::nullopt;
  });
  return fold_constants(remove_dead_code(merge_duplicates(remove_no_ops(fold_constants(graph)))));
}

}  // namespace tensorkiln::frontends
