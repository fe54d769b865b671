#include "ops/reduce.h"

#include <cmath>
#include <limits>

#include "plan/memory.h"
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

/// The reduced axes in memory order.
Ints reduced_axes(const Step& step) {
  Ints axes = step.inputs[0].order();
  std::erase_if(axes,
                [&](std::int64_t axis) { return !contains(step.as<ops::Reduce>()->axes, axis); });
  return axes;
}

struct Split {
  int threads;
  int workers;    ///< Threads of one block that share an output.
  int parts = 1;  ///< Blocks that share an output.
};

/// Room in the workspace for each part's totals, as a further first axis of the output.
Operand part_totals(const Step& step, int parts) {
  const Operand& output = step.output;
  Operand totals{compute_type(step.inputs[0].dtype), output.shape,
                 dense_strides(output.shape, output.order())};
  totals.shape.insert(totals.shape.begin(), parts);
  totals.strides.insert(totals.strides.begin(), product(output.shape));
  return totals;
}

void declare_part_writer(KernelWriter& writer, const Tiling& tiling, int parts) {
  const Operand totals = part_totals(writer.problem().step, parts);
  const auto shifted = [](const Ints& axes) {
    return map(axes, [](std::int64_t axis) { return axis + 1; });
  };
  Tiling writing{totals.shape, shifted(tiling.row_axes), shifted(tiling.column_axes), tiling.lanes};
  writing.row_axes.insert(writing.row_axes.begin(), 0);
  declare_formula(writer, "Epilogue", {}, writing, totals.dtype, totals.dtype, &totals);
}

Part write_reduction(const Problem& problem, const Tiling& tiling, const Split& split) {
  const auto [threads, workers, parts] = split;
  const Step& step = problem.step;
  const ops::Reduce& reduce = *step.as<ops::Reduce>();
  const Operand& input = step.inputs[0];
  const Ints reduced = reduced_axes(step);
  const Dim terms = product(pick(input.shape, reduced));
  // Neighbouring threads must read neighbouring memory, be that other terms or other outputs.
  const bool workers_adjacent = tiling.column_stride(input) != 1;
  const Dim per_row = floor_div(tiling.columns(), Dim(tiling.lanes));
  const Dim outputs = tiling.rows() * per_row;

  KernelWriter writer(problem, "reduce.cuh");
  if (parts > 1) {
    declare_part_writer(writer, tiling, parts);
  } else {
    declare_epilogue(writer, tiling);
  }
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
      writer.opaque_size(tiling.rows()),
      writer.divisor(per_row),
      count,
      writer.divisor(parts),
      neutral_element(reduce.kind, input.dtype),
      std::string("read"),
      fmt::format("[](auto x, auto y) {{ return fn::{}(x, y); }}", combining_function(reduce.kind)),
      fmt::format("[&](auto total) {{ return total{}; }}",
                  reduce.kind == Reduction::mean ? " / " + count : "")};
  body += fmt::format("  reduce<Epilogue, {}, {}, {}>(\n      args, {});\n", threads / workers,
                      workers, workers_adjacent, fmt::join(arguments, ",\n      "));
  return writer.finish("reduce", body,
                       {ceil_div(outputs, Dim(threads / workers)) * parts, threads});
}

Tiling choose_tiling(const Step& step) {
  const Operand& input = step.inputs[0];
  std::vector<Operand> operands = step.epilogue.operands;
  operands.push_back(input);
  Tiling tiling = tiling_by_memory(step.output, operands);
  if (tiling.column_stride(input) == 1)
    tiling.lanes = std::min<int>(8, 16 / static_cast<int>(size_of(input.dtype)));
  while (!tiling.columns().divisible_by(tiling.lanes)) tiling.lanes /= 2;
  return tiling;
}

/// For few outputs of many terms: blocks reduce a share each, and a second kernel their totals.
Candidate in_two_stages(const Problem& problem, const Tiling& tiling, const Split& split) {
  const Step& step = problem.step;
  ops::Reduce reduce = *step.as<ops::Reduce>();
  if (reduce.kind == Reduction::mean) reduce.kind = Reduction::sum;
  const Operand totals = part_totals(step, split.parts);
  Step second = step;
  second.op = reduce;
  Operand& terms = second.inputs[0];
  terms = {totals.dtype, step.output.shape, {totals.strides.begin() + 1, totals.strides.end()}};
  terms.shape[reduce.axes[0]] = split.parts;
  terms.strides[reduce.axes[0]] = totals.strides[0];
  return {fmt::format("reduce {} of {} in {} parts", split.workers, split.threads, split.parts),
          {write_reduction(problem, tiling, split),
           write_reduction(problem.with(second), choose_tiling(second), {128, 32})},
          ceil_div(product(totals.shape) * bytes_of(totals.dtype), Dim(kBufferAlignment)) *
              kBufferAlignment};
}

Candidates reduce_candidates(const Problem& problem) {
  const Step& step = problem.step;
  const Tiling tiling = choose_tiling(step);
  // The likeliest number of workers for each output is the fewest that fill the GPU.
  const std::int64_t terms = product(pick(step.inputs[0].shape, reduced_axes(step))).opt();
  const std::int64_t outputs = product(step.output.shape).opt() / tiling.lanes;
  const std::int64_t enough = std::int64_t{problem.machine.multiprocessors} * 512;
  Candidates candidates;
  for (const auto& [threads, workers] :
       {std::pair(128, 1), {128, 4}, {256, 16}, {128, 32}, {256, 128}, {1024, 256}, {1024, 1024}}) {
    if (workers > 1 && workers > terms) break;
    // A few threads on a long sum would take minutes just to time.
    if (workers < 1024 && terms / workers > 4096 && 16 * outputs * workers < enough) continue;
    const bool is_better = outputs * workers < 4 * enough && 2 * std::int64_t{workers} <= terms;
    candidates.insert(is_better ? candidates.begin() : candidates.end(),
                      {fmt::format("reduce {} of {}", workers, threads),
                       {write_reduction(problem, tiling, {threads, workers})}});
  }

  constexpr std::int64_t kLongSum = 2048;
  const int workers = tiling.lanes > 1 ? 32 : 256;
  const auto parts =
      static_cast<int>(std::min({2 * enough / std::max<std::int64_t>(outputs * workers, 1),
                                 terms / (16 * workers), std::int64_t{512}}));
  if (terms < kLongSum || parts < 4) return candidates;
  if (terms > 256 * kLongSum) candidates.clear();
  candidates.insert(candidates.begin(), in_two_stages(problem, tiling, {256, workers, parts}));
  return candidates;
}

const AtLoad kRegistration([] {
  kernel_registry().add(std::string(ops::Reduce::kName), reduce_candidates);
});

}  // namespace
}  // namespace tensorkiln::cuda
