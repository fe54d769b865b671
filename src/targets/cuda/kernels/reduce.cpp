#include "ops/reduce.h"

#include <cmath>
#include <limits>

#include "targets/cuda/codegen/formula.h"

namespace tensorkiln::cuda {
namespace {

using ops::Reduction;

std::string neutral_element(Reduction kind, DType dtype) {
  if (kind != Reduction::min && kind != Reduction::max) {
    return literal(kind == Reduction::product ? 1 : 0, dtype);
  }
  const double infinity = std::numeric_limits<double>::infinity();
  if (is_float(dtype)) return literal(kind == Reduction::min ? infinity : -infinity, dtype);
  const std::string lowest = literal(
      is_signed(dtype) ? -std::ldexp(1.0, static_cast<int>(size_of(dtype)) * 8 - 1) : 0, dtype);
  return kind == Reduction::max ? lowest : fmt::format("fn::bit_not({})", lowest);
}

std::string_view combining_function(Reduction kind) {
  if (kind == Reduction::sum || kind == Reduction::mean) return "add";
  return kind == Reduction::product ? "mul" : enum_name(kind);
}

Candidates reduce_candidates(const Problem& problem) {
  const Step& step = problem.step;
  const ops::Reduce& reduce = *step.as<ops::Reduce>();
  const Operand& input = step.inputs[0];
  Ints reduced = input.order();
  std::erase_if(reduced, [&](std::int64_t axis) { return !contains(reduce.axes, axis); });
  const Dim terms = product(pick(input.shape, reduced));

  // Neighbouring threads must read neighbouring memory, be that other terms or other outputs.
  std::vector<Operand> operands = step.epilogue.operands;
  operands.push_back(input);
  Tiling tiling = tiling_by_memory(step.output, operands);
  const bool workers_adjacent = tiling.column_stride(input) != 1;
  if (!workers_adjacent) {
    Tiling of_input = tiling;
    of_input.shape = input.shape;
    of_input.choose_lanes(tiling.columns(), input.dtype, problem.machine);
    tiling.lanes = of_input.lanes;
  }
  const Dim per_row = floor_div(tiling.columns(), Dim(tiling.lanes));
  const Dim outputs = tiling.rows() * per_row;

  // More workers for each output while they have terms to share and the GPU has room.
  const int threads =
      outputs.opt() < problem.machine.multiprocessors && workers_adjacent ? 1024 : 256;
  const std::int64_t enough = std::int64_t{problem.machine.multiprocessors} * 1024;
  const std::int64_t most =
      workers_adjacent
          ? threads
          : std::max<std::int64_t>(32, threads / std::max<std::int64_t>(1, outputs.opt()));
  int workers = 1;
  while (2 * workers <= most && 4 * workers <= terms.opt() &&
         (outputs.opt() * workers < enough || (workers_adjacent && workers < 32))) {
    workers *= 2;
  }

  KernelWriter writer(problem, "reduce.cuh");
  declare_epilogue(writer, tiling);
  Tiling reading = tiling;
  reading.row_axes.insert(reading.row_axes.end(), reduced.begin(), reduced.end());
  std::string body = "  const auto read = [&](Index row, Index column, Index term) {\n";
  Operand first_terms = input;
  first_terms.shape = step.output.shape;
  body += write_offsets(writer, {first_terms}, tiling.row_axes, "row", "kept");
  body += write_offsets(writer, {input}, reduced, "term", "along");
  const std::string stride = writer.size(tiling.column_stride(input));
  body += fmt::format(
      "    return load<{}, Epilogue::kLanes>({} + kept[0] + along[0] + column * {}, {});\n  }};\n",
      reading.access(input), writer.pointer(input), stride, stride);
  const std::string count = writer.opaque_size(terms);
  const std::array arguments{
      writer.opaque_size(outputs),
      writer.divisor(per_row),
      count,
      neutral_element(reduce.kind, input.dtype),
      std::string("read"),
      fmt::format("[](auto x, auto y) {{ return fn::{}(x, y); }}", combining_function(reduce.kind)),
      fmt::format("[&](auto total) {{ return total{}; }}",
                  reduce.kind == Reduction::mean ? " / " + count : "")};
  body += fmt::format("  reduce<Epilogue, {}, {}, {}>(\n      args, {});\n", threads / workers,
                      workers, workers_adjacent, fmt::join(arguments, ",\n      "));
  return {{"reduce",
           {writer.finish("reduce", body, {ceil_div(outputs, Dim(threads / workers)), threads})}}};
}

const AtLoad kRegistration([] {
  kernel_registry().add(std::string(ops::Reduce::kName), reduce_candidates);
});

}  // namespace
}  // namespace tensorkiln::cuda
