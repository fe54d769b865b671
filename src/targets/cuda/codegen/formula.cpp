#include "targets/cuda/codegen/formula.h"

#include "ops/pool.h"

namespace tensorkiln::cuda {
namespace {

constexpr std::int64_t kWidestAccess = 16;

using ops::Fn;

bool applies(const Term& term, Fn fn) { return term.kind == Term::Kind::apply && term.fn == fn; }

/// Whether the term is `fn` of a float32 and a number from `least` to `most`.
bool has_number(const std::vector<Term>& terms, const Term& term, Fn fn, double least,
                double most) {
  if (!applies(term, fn) || term.dtype != DType::float32) return false;
  const Term& number = terms[term.arguments[1]];
  return number.kind == Term::Kind::number && number.number >= least && number.number <= most;
}

/// A cheaper form of a term together with those before it. The compiler drops what is left unused.
std::optional<std::string> shortcut(const Term& term, const std::vector<Term>& terms,
                                    const std::vector<std::string>& loaded) {
  const Term& first = terms[term.arguments[0]];
  if (has_number(terms, term, Fn::add, 1, 1) && applies(first, Fn::erf)) {
    return fmt::format("fn::one_plus_erf(t{})", first.arguments[0]);
  }
  if (term.fn == Fn::cast && term.dtype == DType::float32 && first.kind == Term::Kind::load &&
      first.dtype == DType::int8) {
    return fmt::format("byte_as_float({}, lane)", loaded[first.operand]);
  }
  return std::nullopt;
}

/// If the formula ends by clamping and rounding to int8, the term from which `saturate` does that.
std::optional<std::int64_t> find_saturated(const std::vector<Term>& terms) {
  const auto before = [&](const Term& term) -> const Term& { return terms[term.arguments[0]]; };
  const Term& last = terms.back();
  if (!applies(last, Fn::cast) || last.dtype != DType::int8 || !applies(before(last), Fn::round))
    return std::nullopt;
  const Term& capped = before(before(last));
  if (!has_number(terms, capped, Fn::min, -128, 127) ||
      !has_number(terms, before(capped), Fn::max, -128, 127))
    return std::nullopt;
  if (!has_number(terms, capped, Fn::min, 127, 127)) return before(last).arguments[0];
  return (has_number(terms, before(capped), Fn::max, -128, -128) ? before(capped) : capped)
      .arguments[0];
}

std::string term_expression(const Term& term, const std::vector<Term>& terms,
                            const std::vector<std::string>& loaded) {
  switch (term.kind) {
    case Term::Kind::subject: return "subject[lane]";
    case Term::Kind::load: return fmt::format("widen({}.at[lane])", loaded[term.operand]);
    case Term::Kind::number: return literal(term.number, term.dtype);
    default: break;
  }
  if (const auto cheaper = shortcut(term, terms, loaded)) return *cheaper;
  const std::string arguments = fmt::format("t{}", fmt::join(term.arguments, ", t"));
  if (term.fn != Fn::cast) return fmt::format("fn::{}({})", term.fn, arguments);
  return fmt::format("widen(convert<{}>({}))", type_name(term.dtype), arguments);
}

/// The arguments of `load` or `store` for the operand at `row_offset` and `column`.
std::string lanes_at(KernelWriter& writer, const Tiling& tiling, const Operand& operand,
                     const std::string& row_offset) {
  const std::string pointer = writer.pointer(operand);
  const std::string stride = writer.size(tiling.column_stride(operand));
  const std::string count = tiling.columns().divisible_by(tiling.lanes)
                                ? "kLanes"
                                : writer.opaque_size(tiling.columns()) + " - column";
  return fmt::format("{} + {} + column * {}, {}, {}", pointer, row_offset, stride, stride, count);
}

/// Declares a struct of loaded operands, and the function that loads it.
std::string write_loads(KernelWriter& writer, const Tiling& tiling,
                        const std::vector<Operand>& operands, std::string_view type,
                        std::string_view signature, bool by_row) {
  std::string fields;
  std::string body = by_row ? write_offsets(writer, operands, tiling.row_axes, "row", "at") : "";
  for (std::size_t i = 0; i < operands.size(); ++i) {
    fields += fmt::format("    Lanes<{}, kLanes> x{};\n", type_name(operands[i].dtype), i);
    const std::string where =
        lanes_at(writer, tiling, operands[i], by_row ? fmt::format("at[{}]", i) : "0");
    body += fmt::format("    loaded.x{} = load<{}, kLanes>({});\n", i, tiling.access(operands[i]),
                        where);
  }
  return fmt::format(
      "  struct {0} {{\n{1}  }};\n"
      "  TK_INLINE static {0} {2} {{\n    {0} loaded;\n{3}    return loaded;\n  }}\n",
      type, fields, signature, body);
}

}  // namespace

Dim Tiling::column_stride(const Operand& operand) const {
  return joint_stride(shape, operand.strides, column_axes).value();
}

std::string Tiling::access(const Operand& operand) const {
  const Dim stride = column_stride(operand);
  if (stride == 0) return "Access::same";
  const std::int64_t unit = std::min<std::int64_t>(lanes, kWidestAccess / bytes_of(operand.dtype));
  const bool aligned =
      operand.offset.divisible_by(unit) && all_of(row_axes, [&](std::int64_t axis) {
        return operand.shape[axis] == 1 || operand.strides[axis].divisible_by(unit);
      });
  return stride == 1 && aligned && columns().divisible_by(lanes) ? "Access::packed"
                                                                 : "Access::strided";
}

void Tiling::choose_lanes(const Dim& width, DType dtype, const Machine& machine) {
  constexpr std::int64_t kThreadsWorthHaving = 256;  // For each multiprocessor.
  lanes = static_cast<int>(std::min<std::int64_t>(8, kWidestAccess / bytes_of(dtype)));
  const std::int64_t elements = product(shape).opt();
  while (lanes > 1 && !width.divisible_by(lanes)) lanes /= 2;
  while (lanes > 2 && elements / lanes < kThreadsWorthHaving * machine.multiprocessors) lanes /= 2;
}

Tiling tiling_by_memory(const Operand& output, const std::vector<Operand>& operands) {
  Tiling tiling{output.shape, output.order(), {}};
  while (!tiling.row_axes.empty()) {
    Ints wider = tiling.column_axes;
    wider.insert(wider.begin(), tiling.row_axes.back());
    const auto joins = [&](const Operand& operand) {
      return joint_stride(output.shape, operand.strides, wider).has_value();
    };
    if (!joins(output) || !all_of(operands, joins)) break;
    tiling.column_axes = wider;
    tiling.row_axes.pop_back();
  }
  return tiling;
}

Tiling tiling_by_axis(const Shape& shape, int axis) {
  Tiling tiling{shape, iota(0, std::ssize(shape)), {axis}};
  std::erase(tiling.row_axes, axis);
  return tiling;
}

std::string write_offsets(KernelWriter& writer, const std::vector<Operand>& operands,
                          const Ints& axes, std::string_view index, std::string_view name) {
  if (operands.empty()) return "";
  const Loops loops =
      coalesce(operands[0].shape, map(operands, [](const Operand& o) { return o.strides; }), axes);
  std::string code = fmt::format("    Index {}[{}] = {{}};\n", name, operands.size());
  for (auto loop = std::ssize(loops.sizes) - 1; loop >= 0; --loop) {
    const std::string position =
        loop == 0 ? std::string(index)
                  : fmt::format("{}.take({})", writer.divisor(loops.sizes[loop]), index);
    code += fmt::format("    const Index {}{} = {};\n", index, loop, position);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (loops.strides[i][loop] == 0) continue;
      code += fmt::format("    {}[{}] += {}{} * {};\n", name, i, index, loop,
                          writer.size(loops.strides[i][loop]));
    }
  }
  return code;
}

void declare_formula(KernelWriter& writer, std::string_view name, const Formula& formula,
                     const Tiling& tiling, DType subject, DType result, const Operand* output) {
  std::vector<Operand> columns;
  std::vector<Operand> cells;
  std::vector<std::string> loaded;
  for (const Operand& operand : formula.operands) {
    const bool by_column = writer.problem().plan.is_constant(operand) &&
                           joint_stride(tiling.shape, operand.strides, tiling.row_axes) == Dim(0);
    std::vector<Operand>& list = by_column ? columns : cells;
    loaded.push_back(fmt::format("{}.x{}", by_column ? "columns" : "cells", list.size()));
    list.push_back(operand);
  }

  std::string code = fmt::format(
      "struct {} {{\n  static constexpr int kLanes = {};\n"
      "  using Subject = {};\n  using Result = {};\n",
      name, tiling.lanes, type_name(subject), type_name(result));
  code += write_loads(writer, tiling, columns, "Columns",
                      "load_columns(const Args& args, Index column)", false);
  code += write_loads(writer, tiling, cells, "Cells",
                      "load_cells(const Args& args, Index row, Index column)", true);
  const std::vector<Term> terms =
      formula.empty() ? std::vector{Term{.dtype = subject}} : formula.terms;
  const auto saturated = result == DType::int8 ? find_saturated(terms) : std::nullopt;
  const std::int64_t last = saturated.value_or(std::ssize(terms) - 1);
  code += fmt::format(
      "  TK_INLINE static Lanes<Result, kLanes> apply(const Columns& columns, const Cells& cells,\n"
      "                                               const Subject (&subject)[kLanes]) {{\n"
      "    {} result[kLanes];\n"
      "#pragma unroll\n"
      "    for (int lane = 0; lane < kLanes; ++lane) {{\n",
      type_name(compute_type(terms[last].dtype)));
  for (std::int64_t i = 0; i <= last; ++i) {
    code += fmt::format("      const {} t{} = {};\n", type_name(compute_type(terms[i].dtype)), i,
                        term_expression(terms[i], terms, loaded));
  }
  code += fmt::format("      result[lane] = t{};\n    }}\n    return {}(result);\n  }}\n", last,
                      saturated ? "saturate" : "convert_lanes<Result>");

  if (output != nullptr) {
    code +=
        "  TK_INLINE static void write(const Args& args, Index row, Index column,\n"
        "                              const Lanes<Result, kLanes>& result) {\n";
    code += write_offsets(writer, {*output}, tiling.row_axes, "row", "at");
    code += fmt::format("    store<{}>(result, {});\n  }}\n", tiling.access(*output),
                        lanes_at(writer, tiling, *output, "at[0]"));
  }
  writer.declare(code + "};\n\n");
}

void declare_epilogue(KernelWriter& writer, const Tiling& tiling) {
  const Step& step = writer.problem().step;
  const bool is_layer = step.is_product() || step.as<ops::Pool>() != nullptr;
  const bool is_float = !step.op || (is_layer && step.precision == DType::int8);
  const DType subject = is_float ? DType::float32 : compute_type(step.inputs[0].dtype);
  declare_formula(writer, "Epilogue", step.epilogue, tiling, subject, step.output.dtype,
                  &step.output);
}

Part finish_map(KernelWriter& writer, std::string_view name, const Tiling& tiling,
                const std::string& compute) {
  constexpr int kThreads = 256;
  declare_epilogue(writer, tiling);
  const Dim per_row = floor_div(tiling.columns(), Dim(tiling.lanes));
  const Dim threads = tiling.rows() * per_row;
  const std::string count = writer.opaque_size(threads);
  return writer.finish(name,
                       fmt::format("  map<Epilogue>(args, {}, {},\n                {});\n", count,
                                   writer.divisor(per_row), compute),
                       {ceil_div(threads, Dim(kThreads)), kThreads});
}

}  // namespace tensorkiln::cuda
