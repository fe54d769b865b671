#include "plan/reference.h"

#include "plan/integer_step.h"

namespace tensorkiln {
namespace {

using Resolve = std::function<Tensor(const Operand&)>;

Tensor widened(const Tensor& tensor) {
  return is_half(tensor.dtype) ? tensor.clone(DType::float32) : tensor;
}

Tensor apply(const Formula& formula, const Tensor& subject, const Resolve& resolve) {
  Tensors values;
  for (const Term& term : formula.terms) {
    switch (term.kind) {
      case Term::Kind::subject: values.push_back(subject); break;
      case Term::Kind::load: values.push_back(resolve(formula.operands[term.operand])); break;
      case Term::Kind::number: values.push_back(Tensor::scalar(term.dtype, term.number)); break;
      case Term::Kind::apply:
        values.push_back(
            ops::Elementwise{term.fn, term.dtype}.evaluate(pick(values, term.arguments)));
        break;
    }
    values.back() = widened(values.back());
  }
  return values.empty() ? subject : values.back();
}

}  // namespace

void evaluate(const Step& step, const Bindings& bindings, const Resolve& resolve) {
  Tensor subject;
  if (step.op) {
    Tensors inputs = map(step.inputs, [&](const Operand& input) {
      return reads_integers(step) ? resolve(input).clone(DType::float32) : widened(resolve(input));
    });
    inputs[0] = apply(step.prologue, inputs[0], resolve);
    subject = step.op->at(bindings).evaluate(inputs).front();
  }
  const Tensor output = resolve(step.output);
  copy(apply(step.epilogue, subject, resolve).broadcast_to(output.sizes), output);
}

}  // namespace tensorkiln
