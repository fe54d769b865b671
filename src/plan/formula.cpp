#include "plan/formula.h"

#include <map>

namespace tensorkiln {

Formula make_formula(const Graph& graph, const std::vector<const Node*>& nodes,
                     std::optional<Value> subject, DType stored,
                     const std::function<Operand(Value)>& operand_of) {
  Formula formula;
  if (nodes.empty()) return formula;
  const Shape& shape = graph.type(nodes.back()->output()).shape;
  std::map<Value, std::int64_t> term_of;

  const auto define = [&](Value value, Term term) {
    formula.terms.push_back(std::move(term));
    return term_of[value] = std::ssize(formula.terms) - 1;
  };
  const auto read = [&](Value value) {
    if (const auto found = term_of.find(value); found != term_of.end()) return found->second;
    Term term{.dtype = compute_type(graph.type(value).dtype)};
    if (const std::optional<double> number = graph.literal(value); number && value != subject) {
      term.kind = Term::Kind::number;
      term.number = *number;
    } else if (value != subject) {
      Operand operand = operand_of(value);
      operand.strides = broadcast_strides(operand.shape, operand.strides, shape);
      operand.shape = shape;
      term.kind = Term::Kind::load;
      term.operand = static_cast<int>(formula.operands.size());
      formula.operands.push_back(std::move(operand));
    }
    return define(value, term);
  };

  if (subject) read(*subject);
  for (const Node* node : nodes) {
    const auto& op = *node->op.as<ops::Elementwise>();
    const Ints arguments = map(node->inputs, read);
    const bool storing_does_it = node == nodes.back() && op.fn == ops::Fn::cast &&
                                 op.dtype == stored && is_half(stored) &&
                                 arguments[0] + 1 == std::ssize(formula.terms);
    if (!storing_does_it) define(node->output(), {Term::Kind::apply, op.dtype, op.fn, arguments});
  }
  if (subject && formula.terms.size() == 1) formula.terms.clear();
  return formula;
}

}  // namespace tensorkiln
