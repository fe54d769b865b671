#include "plan/split.h"

#include <cmath>
#include <utility>

#include "ops/conv.h"
#include "ops/matmul.h"
#include "plan/memory.h"

namespace tensorkiln {
namespace {

Step elementwise_step(Formula formula, Operand output) {
  return {.epilogue = std::move(formula), .output = std::move(output)};
}

/// Sorts a term that is added to the subject into the bias or the residual.
bool take_addend(const Plan& plan, const Step& step, const Term& term, StandardEpilogue& result) {
  if (term.kind != Term::Kind::load || result.clamps()) return false;
  const Operand& operand = step.epilogue.operands[term.operand];
  const int channel = step.as<ops::Conv>() != nullptr ? 1 : operand.rank() - 1;
  const bool is_bias = plan.is_constant(operand);
  for (int axis = 0; axis < operand.rank(); ++axis) {
    if (operand.shape[axis] == 1 || (is_bias && axis == channel)) continue;
    if ((operand.strides[axis] == 0) != is_bias) return false;
  }
  std::optional<Operand>& slot = is_bias ? result.bias : result.residual;
  if (slot ||
      (is_bias && !is_static({operand.shape[channel], operand.strides[channel], operand.offset})))
    return false;
  slot = operand;
  if (is_bias) {
    slot->shape = {operand.shape[channel]};
    slot->strides = {operand.strides[channel]};
  }
  return true;
}

}  // namespace

Operand SplitStep::temporary(DType dtype, const Shape& shape, const AxisOrder& order) {
  const std::int64_t per_block = kBufferAlignment / bytes_of(dtype);
  const Dim offset = floor_div(temporary_bytes, Dim(bytes_of(dtype)));
  temporary_bytes = temporary_bytes + ceil_div(product(shape), Dim(per_block)) * kBufferAlignment;
  return {dtype, shape, dense_strides(shape, order), offset, kWorkspace};
}

void SplitStep::stage_input(int index, DType dtype, const AxisOrder& order) {
  Operand& input = core.inputs[index];
  const Formula formula = index == 0 ? std::exchange(core.prologue, {}) : Formula{};
  const Operand staged = temporary(dtype, input.shape, order);
  before.push_back(elementwise_step(formula.with_subject(input), staged));
  input = staged;
}

void SplitStep::stage_output(DType dtype, const AxisOrder& order) {
  const Operand staged = temporary(dtype, core.output.shape, order);
  const Formula formula = std::exchange(core.epilogue, {}).with_subject(staged);
  after.insert(after.begin(), elementwise_step(formula, std::exchange(core.output, staged)));
}

void SplitStep::detach_epilogue() {
  if (core.epilogue.empty()) return;
  const Formula formula = std::exchange(core.epilogue, {}).with_subject(core.output);
  after.insert(after.begin(), elementwise_step(formula, core.output));
}

std::optional<StandardEpilogue> match_standard_epilogue(const Plan& plan, const Step& step) {
  const std::vector<Term>& terms = step.epilogue.terms;
  StandardEpilogue result;
  // The chain must run from the subject through every function, using each result once.
  std::int64_t chain = -1;
  for (std::int64_t index = 0; index < std::ssize(terms); ++index) {
    const Term& term = terms[index];
    if (term.kind == Term::Kind::subject) chain = index;
    if (term.kind != Term::Kind::apply) continue;
    if (term.arguments.size() != 2 || !contains(term.arguments, chain)) return std::nullopt;
    const Term& other = terms[term.arguments[term.arguments[0] == chain ? 1 : 0]];
    const bool is_limit = other.kind == Term::Kind::number && !std::isnan(other.number);
    if (term.fn == ops::Fn::max && is_limit && !result.clamps()) {
      result.low = other.number;
    } else if (term.fn == ops::Fn::min && is_limit && !result.high &&
               result.low.value_or(other.number) <= other.number) {
      result.high = other.number;
    } else if (term.fn != ops::Fn::add || !take_addend(plan, step, other, result)) {
      return std::nullopt;
    }
    chain = index;
  }
  return result;
}

std::optional<MatrixProduct::Matrix> MatrixProduct::matrix(const Operand& operand) const {
  const auto batch_stride = joint_stride(operand.shape, operand.strides, batch_axes);
  const auto row_stride = joint_stride(operand.shape, operand.strides, row_axes);
  if (!batch_stride || !row_stride) return std::nullopt;
  // An axis of size 1 gets the stride that it would have in a dense matrix, which libraries expect.
  const Dim& width = operand.shape[column_axis];
  const Dim column_stride = width == 1 ? 1 : operand.strides[column_axis];
  return Matrix{*batch_stride, rows == 1 ? width * column_stride : *row_stride, column_stride};
}

std::optional<MatrixProduct::Matrix> MatrixProduct::weights(const Step& step) const {
  const Operand& operand = step.inputs[1];
  const bool is_conv = step.as<ops::Conv>() != nullptr;
  const auto batch_stride = joint_stride(operand.shape, operand.strides, batch_axes);
  if (!batch_stride) return std::nullopt;
  const Dim column_stride = columns == 1 ? 1 : operand.strides[is_conv ? 0 : operand.rank() - 1];
  const Dim row_stride = operand.strides[is_conv ? 1 : operand.rank() - 2];
  return Matrix{*batch_stride, depth == 1 ? columns * column_stride : row_stride, column_stride};
}

std::optional<MatrixProduct> as_matrix_product(const Step& step) {
  MatrixProduct result;
  const int rank = step.output.rank();
  if (const auto* conv = step.as<ops::Conv>()) {
    const ops::Window& window = conv->window;
    if (conv->groups != 1 || !window.is_point() || !all_equal(window.stride, 1))
      return std::nullopt;
    result.row_axes = channels_last(rank);
    result.row_axes.pop_back();
    result.column_axis = 1;
  } else if (step.as<ops::MatMul>() != nullptr) {
    const int batch_rank = step.inputs[1].rank() - 2;
    result.batch_axes = iota(0, batch_rank);
    result.row_axes = iota(batch_rank, rank - 1);
    result.column_axis = rank - 1;
  } else {
    return std::nullopt;
  }
  result.batch = product(pick(step.output.shape, result.batch_axes));
  result.rows = product(pick(step.output.shape, result.row_axes));
  result.columns = step.output.shape[result.column_axis];
  result.depth = step.inputs[0].shape[result.column_axis];
  return result;
}

}  // namespace tensorkiln
