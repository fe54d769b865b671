#include "targets/cpu/row_formula.h"

#include <cmath>

#include "targets/cpu/activations.h"

namespace tensorkiln::cpu {

const ProductLoops& loops_for(const Step& step) {
  return product_loops(step.allowed_precision == DType::bfloat16);
}

const RowLoops& row_loops_for(const Step& step) { return row_loops(loops_for(step).per_word); }

MatrixAxes MatrixAxes::of_image(int rank) {
  Ints rows = channels_last(rank);
  rows.pop_back();
  return {rows, 1};
}

AxisOrder MatrixAxes::order() const {
  AxisOrder order = rows;
  order.push_back(column);
  return order;
}

std::optional<std::int64_t> MatrixAxes::row_stride(const Operand& operand) const {
  const std::optional<Dim> stride = joint_stride(operand.shape, operand.strides, rows);
  const bool has_rows = operand.shape[column] == 1 || operand.strides[column] == 1;
  if (operand.dtype != DType::float32 || !stride || !has_rows) return std::nullopt;
  return stride->value();
}

/// Reads a formula backwards from its result, and builds the parts forwards on the way out.
class RowFormulaMatcher {
 public:
  RowFormulaMatcher(const Formula& formula, const MatrixAxes& axes, std::int64_t columns,
                    const KernelRequest& request)
      : formula_(formula), axes_(axes), columns_(columns), request_(request) {}

  bool take(std::int64_t index) {
    const Term& term = formula_.terms[index];
    if (term.dtype != DType::float32) return false;
    if (term.kind != Term::Kind::apply) return term.kind == Term::Kind::subject;
    if (const auto found = find_activation(formula_, index)) {
      std::optional<Source> slope = Source{};
      if (found->slope) slope = source_of(formula_.terms[*found->slope]);
      if (!slope || !take(found->argument)) return false;
      Part& part = part_if(false);
      part.numbers.activation = found->activation;
      part.set(&Part::scale, *slope);
      return true;
    }
    if (term.arguments.size() != 2) return false;
    const bool is_swapped = is_leaf(term.arguments[0]);
    const std::int64_t other = term.arguments[is_swapped ? 0 : 1];
    return is_leaf(other) && take(term.arguments[is_swapped ? 1 : 0]) &&
           append(term.fn, formula_.terms[other], is_swapped);
  }

  RowFormula result;

 private:
  using Source = RowFormula::Source;
  using Part = RowFormula::Part;

  bool is_leaf(std::int64_t index) const {
    const Term::Kind kind = formula_.terms[index].kind;
    return kind == Term::Kind::load || kind == Term::Kind::number;
  }

  /// The last part if it has room, else a new one.
  Part& part_if(bool has_room) {
    std::vector<Part>& parts = result.parts_;
    if (!has_room || parts.back().numbers.activation != Activation::none) parts.emplace_back();
    parts.back().is_empty = false;
    return parts.back();
  }

  bool append(ops::Fn fn, const Term& other, bool is_swapped) {
    const Part& last = result.parts_.back();
    const Finish& limits = last.numbers.finish;
    const bool has_high = limits.high != Finish{}.high;
    const bool clamps = has_high || limits.low != Finish{}.low;
    const bool is_number = other.kind == Term::Kind::number && !std::isnan(other.number);
    const auto number = static_cast<float>(other.number);
    if (fn == ops::Fn::max && is_number) {
      part_if(!clamps).numbers.finish.low = number;
      return true;
    }
    if (fn == ops::Fn::min && is_number) {
      part_if(!has_high && limits.low <= number).numbers.finish.high = number;
      return true;
    }
    const bool subtracts = fn == ops::Fn::sub && is_number && !is_swapped;
    if (fn != ops::Fn::add && fn != ops::Fn::mul && !subtracts) return false;
    const std::optional<Source> source = subtracts ? repeated(-number) : source_of(other);
    if (!source) return false;
    const bool is_head = result.parts_.size() == 1;
    const bool is_even = source->rows_per_image == 0;
    Source Part::*slot = source->stride == 0 && is_even ? &Part::bias : &Part::addend;
    if (fn == ops::Fn::mul) slot = &Part::scale;
    const bool has_room = fn != ops::Fn::mul && !clamps && !(last.*slot).exists();
    part_if(has_room && (is_even || !is_head)).set(slot, *source);
    return true;
  }

  Source repeated(float number) const {
    const Tensor row = Tensor::empty(DType::float32, {columns_});
    std::fill_n(row.as<float>(), columns_, number);
    return {std::make_shared<const Tensor>(row)};
  }

  std::optional<Source> source_of(const Term& term) const {
    if (term.kind == Term::Kind::number) return repeated(static_cast<float>(term.number));
    if (term.kind != Term::Kind::load) return std::nullopt;
    Operand operand = formula_.operands[term.operand];
    const std::optional<Dim> even = joint_stride(operand.shape, operand.strides, axes_.rows);
    if (request_.plan.is_constant(operand) && even == Dim(0)) {
      operand.strides = {operand.strides[axes_.column]};
      operand.shape = {columns_};
      return Source{request_.weights.dense(request_.plan.constant(operand), {0})};
    }
    if (const auto stride = axes_.row_stride(operand)) return Source{{}, Address(operand), *stride};
    if (axes_.rows.empty()) return std::nullopt;
    const MatrixAxes image{{axes_.rows.begin() + 1, axes_.rows.end()}, axes_.column};
    const auto stride = image.row_stride(operand);
    if (!stride) return std::nullopt;
    return Source{{},
                  Address(operand),
                  *stride,
                  product(pick(operand.shape, image.rows)).value(),
                  operand.strides[axes_.rows[0]].value()};
  }

  const Formula& formula_;
  const MatrixAxes& axes_;
  std::int64_t columns_;
  const KernelRequest& request_;
};

std::optional<RowFormula> RowFormula::match(const Step& step, const Formula& formula,
                                            const MatrixAxes& axes, std::int64_t columns,
                                            const KernelRequest& request) {
  RowFormulaMatcher matcher(formula, axes, columns, request);
  if (!formula.empty() && !matcher.take(std::ssize(formula.terms) - 1)) return std::nullopt;
  matcher.result.loops_ = &row_loops_for(step);
  return std::move(matcher.result);
}

Rows RowFormula::Source::at(const Memory& memory, Corner corner) const {
  if (!exists()) return {};
  const Rows rows{address ? memory.floats(*address) : constant->as<float>(), stride};
  if (rows_per_image == 0) return rows.from(corner.row, corner.column);
  return rows.from(corner.row % rows_per_image,
                   corner.row / rows_per_image * image_stride + corner.column);
}

Stage RowFormula::Part::at(const Memory& memory, Corner corner) const {
  Stage stage = numbers;
  stage.scale = scale.at(memory, corner);
  stage.finish.bias = bias.at(memory, corner).data;
  stage.finish.addend = addend.at(memory, corner);
  return stage;
}

void RowFormula::apply_part(const Part& part, const Memory& memory, Corner corner, Rows from,
                            OutRows to, Extent extent, bool narrows) const {
  for (std::int64_t done = 0, rows = 0; done < extent.rows; done += rows) {
    const std::int64_t row = corner.row + done;
    rows = extent.rows - done;
    if (part.rows_per_image > 0) {
      rows = std::min(rows, part.rows_per_image - row % part.rows_per_image);
    }
    const Stage stage = part.at(memory, {row, corner.column});
    const Extent some{rows, extent.columns};
    narrows ? loops_->narrow(&stage, from.from(done, 0), to.from(done, 0), some)
            : loops_->apply(stage, from.from(done, 0), to.from(done, 0), some);
  }
}

void RowFormula::apply_tail(const Memory& memory, Corner corner, OutRows block,
                            Extent extent) const {
  for (std::size_t i = 1; i < parts_.size(); ++i) {
    apply_part(parts_[i], memory, corner, block.read_only(), block, extent);
  }
}

Rows RowFormula::apply(const Memory& memory, Corner corner, Rows from, OutRows to, Extent extent,
                       OutRows narrow) const {
  const bool narrows = loops_->narrow != nullptr && narrow.data != nullptr;
  for (const Part& part : parts_) {
    if (narrows && &part == &parts_.back() && part.numbers.activation == Activation::none) {
      apply_part(part, memory, corner, from, narrow, extent, true);
      return narrow.read_only();
    }
    if (part.is_empty) continue;
    apply_part(part, memory, corner, from, to, extent);
    from = to.read_only();
  }
  if (!narrows) return from;
  loops_->narrow(nullptr, from, narrow, extent);
  return narrow.read_only();
}

RowFormula take_epilogue(SplitStep& split, const MatrixAxes& axes, const KernelRequest& request) {
  const Step& core = split.core;
  if (!axes.row_stride(core.output)) split.stage_output(DType::float32, axes.order());
  std::optional<RowFormula> formula =
      RowFormula::match(core, core.epilogue, axes, core.output.shape[axes.column].value(), request);
  if (!formula) split.detach_epilogue();
  return std::move(formula).value_or(RowFormula());
}

}  // namespace tensorkiln::cpu
