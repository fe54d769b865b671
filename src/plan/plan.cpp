#include "plan/plan.h"

#include "ops/product.h"

namespace tensorkiln {
namespace {

/// Strides of axes of size 1 are shown as 0, so that equal layouts read the same.
std::string layout_text(const Operand& operand) {
  return fmt::format(
      "{} by ({})", Type{operand.dtype, operand.shape}.text(),
      fmt::join(broadcast_strides(operand.shape, operand.strides, operand.shape), ", "));
}

template <class OperandText>
std::string formula_text(const Formula& formula, OperandText operand_text) {
  std::vector<std::string> lines;
  for (const Term& term : formula.terms) {
    std::string text = "subject";
    if (term.kind == Term::Kind::load) text = operand_text(formula.operands[term.operand]);
    if (term.kind == Term::Kind::number) text = fmt::format("{}", term.number);
    if (term.kind == Term::Kind::apply) {
      const std::string name(term.fn == ops::Fn::cast ? enum_name(term.dtype) : enum_name(term.fn));
      text = fmt::format("{}(t{})", name, fmt::join(term.arguments, ", t"));
    }
    lines.push_back(fmt::format("t{} = {}", lines.size(), text));
  }
  return fmt::format("{}", fmt::join(lines, "; "));
}

template <class OperandText>
std::string step_text(const Step& step, OperandText operand_text) {
  std::string text = operand_text(step.output) + " =";
  if (step.op) {
    text +=
        fmt::format(" {}({})", step.op->text(), fmt::join(map(step.inputs, operand_text), ", "));
  }
  if (!step.prologue.empty()) text += "\n    before: " + formula_text(step.prologue, operand_text);
  if (!step.epilogue.empty()) {
    text += (step.op ? "\n    after: " : " ") + formula_text(step.epilogue, operand_text);
  }
  return text;
}

}  // namespace

Tensor Operand::at(void* buffer_start, const Bindings& bindings) const {
  return {dtype, sizes_at(shape, bindings), sizes_at(strides, bindings),
          static_cast<std::byte*>(buffer_start) + offset.at(bindings) * bytes_of(dtype), nullptr};
}

Formula Formula::load(const Operand& operand) {
  return {{{.kind = Term::Kind::load, .dtype = compute_type(operand.dtype), .operand = 0}},
          {operand}};
}

Formula Formula::with_subject(const Operand& operand) const {
  if (empty()) return load(operand);
  Formula result = *this;
  for (Term& term : result.terms) {
    if (term.kind != Term::Kind::subject) continue;
    term.kind = Term::Kind::load;
    term.operand = static_cast<int>(operands.size());
  }
  result.operands.push_back(operand);
  return result;
}

bool Step::is_product() const { return op && ops::is_product(*op); }

std::vector<Operand> Step::reads() const {
  std::vector<Operand> result = inputs;
  for (const Formula* formula : {&prologue, &epilogue}) {
    result.insert(result.end(), formula->operands.begin(), formula->operands.end());
  }
  return result;
}

std::string Step::summary() const {
  std::vector<std::string_view> names;
  const auto add_functions = [&](const Formula& formula) {
    for (const Term& term : formula.terms) {
      if (term.kind == Term::Kind::apply) names.push_back(enum_name(term.fn));
    }
  };
  add_functions(prologue);
  if (op) names.push_back(op->name());
  add_functions(epilogue);
  return names.empty() ? "copy" : fmt::format("{}", fmt::join(names, "+"));
}

std::string Step::signature() const {
  return fmt::format("{} in {}", step_text(*this, layout_text), precision);
}

Tensor Plan::constant(const Operand& operand) const {
  TK_ASSERT(is_constant(operand));
  return buffers[operand.buffer].data.restrided(static_sizes(operand.shape),
                                                {operand.strides, operand.offset});
}

std::string to_text(const Plan& plan) {
  const auto operand_text = [&](const Operand& operand) {
    constexpr std::array kKinds{"input", "output", "constant", "scratch"};
    const auto kind = static_cast<std::size_t>(plan.buffers[operand.buffer].kind);
    const std::string offset = operand.offset == 0 ? "" : fmt::format("+{}", operand.offset);
    return fmt::format("{}{}{} {}", kKinds[kind], operand.buffer, offset, layout_text(operand));
  };
  std::vector<std::string> lines;
  for (const Step& step : plan.steps) {
    lines.push_back(fmt::format("kernel {}: {}", lines.size(), step_text(step, operand_text)));
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace tensorkiln
