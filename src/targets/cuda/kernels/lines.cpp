#include "ops/lines.h"

#include "plan/memory.h"
#include "targets/cuda/codegen/formula.h"
#include "targets/cuda/kernels/bare_output.h"

namespace tensorkiln::cuda {
namespace {

constexpr int kThreads = 256;

Ints other_axes(const Operand& operand, std::int64_t axis) {
  Ints axes = operand.order();
  std::erase(axes, axis);
  return axes;
}

Dim count_lines(const Operand& operand, std::int64_t axis) {
  return product(pick(operand.shape, other_axes(operand, axis)));
}

/// Statements that declare `x0`, `x1`, ... as the operands' lines of number `line`.
std::string write_lines(KernelWriter& writer, const std::vector<Operand>& operands,
                        std::int64_t axis) {
  std::string code = write_offsets(writer, operands, other_axes(operands[0], axis), "line", "at");
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const std::string start = writer.pointer(operands[i]);
    code +=
        fmt::format("    const Line<{0}> x{1}{{{2} + at[{1}], {3}}};\n",
                    type_name(operands[i].dtype), i, start, writer.size(operands[i].strides[axis]));
  }
  return code;
}

Candidates scan_candidates(const Problem& problem) {
  const ops::Scan& scan = *problem.step.as<ops::Scan>();
  const Operand& input = problem.step.inputs[0];
  const DType dtype = compute_type(input.dtype);
  const SplitStep split = with_bare_output(problem.step, dtype);
  const Dim& length = input.shape[scan.axis];
  const Dim lines = count_lines(input, scan.axis);
  // A stretch's own product could overflow where the running one is long since zero.
  const bool multiplies = scan.kind == ops::Reduction::product;
  const bool alone = multiplies || length.opt() < 32 ||
                     (input.strides[scan.axis] != 1 && lines.opt() > 16 * length.opt());
  const int workers = alone ? 1 : length.opt() < 2048 ? 32 : kThreads;

  KernelWriter writer(problem, "lines.cuh");
  std::string body = fmt::format(
      "    Index line = Index(blockIdx.x) * {} + threadIdx.x / {};\n"
      "    const bool exists = line < {};\n    await_predecessor();\n",
      kThreads / workers, workers, writer.opaque_size(lines));
  body += write_lines(writer, {input, split.core.output}, scan.axis);
  body += fmt::format("    scan<{}, {}, {}, {}>(x0, x1, exists ? {} : 0);\n", multiplies,
                      is_float(dtype) ? "double" : "long long", workers, kThreads,
                      writer.opaque_size(length));
  const Dim blocks = ceil_div(lines, Dim(kThreads / workers));
  return {surround("scan", problem, split, writer.finish("scan", body, {blocks, kThreads}))};
}

/// A kernel with a thread for each element. The operands are the keys, and then lists of places.
Part sort_part(const Problem& problem, const std::vector<Operand>& operands, std::int64_t width) {
  const ops::Sort& sort = *problem.step.as<ops::Sort>();
  const Dim elements = product(operands[0].shape);
  KernelWriter writer(problem, "lines.cuh");
  const std::string count = writer.opaque_size(elements);
  std::string body = fmt::format(
      "    Index line = Index(blockIdx.x) * blockDim.x + threadIdx.x;\n"
      "    if (line >= {}) return;\n    const Divisor length = {};\n"
      "    const Index place = length.take(line);\n    await_predecessor();\n",
      count, writer.opaque_divisor(operands[0].shape[sort.axis]));
  body += write_lines(writer, operands, sort.axis);
  const bool merges = operands.size() == 3;
  const std::string_view name = merges ? "merge_runs" : "sort_runs";
  body += fmt::format("    {}<{}>(x0, x1, {}place, length.value, {});\n", name, sort.descending,
                      merges ? "x2, " : "", writer.opaque_size(width));
  return writer.finish(name, body, {ceil_div(elements, Dim(kThreads)), kThreads});
}

/// Sorting a mask is how the places of its true elements are found.
Candidate partition_candidate(const Problem& problem) {
  constexpr int kWideBlock = 1024;
  const ops::Sort& sort = *problem.step.as<ops::Sort>();
  const Operand& keys = problem.step.inputs[0];
  const SplitStep split = with_bare_output(problem.step, DType::int64);
  KernelWriter writer(problem, "lines.cuh");
  std::string body = "    Index line = blockIdx.x;\n    await_predecessor();\n";
  body += write_lines(writer, {keys, split.core.output}, sort.axis);
  body += fmt::format("    partition<{}, {}>(x0, x1, {});\n", sort.descending, kWideBlock,
                      writer.opaque_size(keys.shape[sort.axis]));
  return surround("partition", problem, split,
                  writer.finish("partition", body, {count_lines(keys, sort.axis), kWideBlock}));
}

/// A merge sort, whose passes go back and forth between the output and a temporary.
Candidates sort_candidates(const Problem& problem) {
  constexpr std::int64_t kFirstWidth = 128;
  const Operand& keys = problem.step.inputs[0];
  if (keys.dtype == DType::boolean) return {partition_candidate(problem)};
  const std::int64_t longest = keys.shape[problem.step.as<ops::Sort>()->axis].bounds().max;
  Ints widths;
  for (std::int64_t width = kFirstWidth; width < longest; width *= 2) widths.push_back(width);

  SplitStep split = with_bare_output(problem.step, DType::int64);
  const Dim word = bytes_of(DType::int64);
  Operand to = split.core.output;
  Operand spare{DType::int64, keys.shape, dense_strides(keys.shape, to.order()),
                floor_div(split.temporary_bytes, word)};
  if (!widths.empty()) {
    const Dim blocks = ceil_div(product(keys.shape) * word, Dim(kBufferAlignment));
    split.temporary_bytes = split.temporary_bytes + blocks * kBufferAlignment;
  }
  if (widths.size() % 2 == 1) std::swap(to, spare);
  Candidate candidate =
      surround("sort", problem, split, sort_part(problem, {keys, to}, kFirstWidth));
  for (const std::int64_t width : widths) {
    std::swap(to, spare);
    candidate.parts.insert(candidate.parts.end() - std::ssize(split.after),
                           sort_part(problem, {keys, spare, to}, width));
  }
  return {candidate};
}

const AtLoad kRegistration([] {
  kernel_registry().add(std::string(ops::Scan::kName), scan_candidates);
  kernel_registry().add(std::string(ops::Sort::kName), sort_candidates);
});

}  // namespace
}  // namespace tensorkiln::cuda
