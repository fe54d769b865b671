#include "ops/gather.h"

#include "targets/cuda/codegen/formula.h"

namespace tensorkiln::cuda {
namespace {

/// The source and then the indices, as the output's shape walks them.
std::vector<Operand> walked_inputs(const Step& step) {
  std::vector<Operand> walked = step.inputs;
  walked[0].strides = step.as<ops::Gather>()->walk(walked[0].shape, walked[0].strides);
  for (Operand& operand : walked) {
    operand.strides = broadcast_strides(operand.shape, operand.strides, step.output.shape);
    operand.shape = step.output.shape;
  }
  return walked;
}

/// How lanes that share their indices reach the source, wherever those indices point.
std::string shared_access(const Step& step, const Tiling& tiling, Operand walked) {
  std::string access = tiling.access(walked);
  for (const std::int64_t axis : step.as<ops::Gather>()->axes) {
    walked.offset = step.inputs[0].strides[axis];
    if (tiling.access(walked) != access) return "Access::strided";
  }
  return access;
}

Candidates gather_candidates(const Problem& problem) {
  const Step& step = problem.step;
  const ops::Gather& gather = *step.as<ops::Gather>();
  const Operand& source = step.inputs[0];
  const std::vector<Operand> walked = walked_inputs(step);
  std::vector<Operand> operands = step.epilogue.operands;
  operands.insert(operands.end(), walked.begin(), walked.end());
  Tiling tiling = tiling_by_memory(step.output, operands);
  tiling.choose_lanes(tiling.columns(), step.output.dtype, problem.machine);

  KernelWriter writer(problem, "gather.cuh");
  const auto first_lane = [&](std::size_t input) {
    return fmt::format("{0} + at[{1}] + column * {2}, {2}", writer.pointer(step.inputs[input]),
                       input, writer.size(tiling.column_stride(walked[input])));
  };
  std::vector<std::string> axes;
  bool shared = true;
  for (std::size_t i = 0; i < gather.axes.size(); ++i) {
    const std::array fields{first_lane(i + 1), writer.opaque_size(source.shape[gather.axes[i]]),
                            writer.size(source.strides[gather.axes[i]])};
    axes.push_back(fmt::format("{{{}}}", fmt::join(fields, ", ")));
    shared = shared && tiling.column_stride(walked[i + 1]) == 0;
  }
  const std::string function = shared ? fmt::format("gather_together<{}, {}>", gather.wraps,
                                                    shared_access(step, tiling, walked[0]))
                                      : fmt::format("gather_apart<{}>", gather.wraps);
  const std::string offsets = write_offsets(writer, walked, tiling.row_axes, "row", "at");
  const std::string start = first_lane(0);
  writer.declare(fmt::format(
      "struct Gather {{\n  const Args& args;\n\n  template <class Result>\n"
      "  TK_INLINE void operator()(Index row, Index column, Result& result) const {{\n{}"
      "    const IndexedAxis axes[] = {{{}}};\n    {}({}, axes, {}, result);\n  }}\n}};\n\n",
      offsets, fmt::join(axes, ", "), function, start, writer.index_fault()));
  return {{"gather", {finish_map(writer, "gather", tiling, "Gather{args}")}}};
}

Candidates iota_candidates(const Problem& problem) {
  const Step& step = problem.step;
  KernelWriter writer(problem, "gather.cuh");
  // In two parts, because an argument may have only 32 bits.
  constexpr std::int64_t kSplit = 1 << 30;
  const Dim& first = step.as<ops::Iota>()->first;
  const auto bounds = first.bounds();
  const bool is_small = bounds.min > -kSplit && bounds.max < kSplit;
  const Dim high = is_small ? Dim(0) : floor_div(first, Dim(kSplit));
  const std::string upper = writer.size(high);
  const std::string lower = writer.size(first - high * kSplit);
  const std::string compute = fmt::format("Counting{{{} * {}LL + {}, {}}}", upper, kSplit, lower,
                                          writer.pointer(step.inputs[0]));
  return {{"iota", {finish_map(writer, "iota", tiling_by_axis(step.output.shape, 0), compute)}}};
}

const AtLoad kRegistration([] {
  kernel_registry().add(std::string(ops::Gather::kName), gather_candidates);
  kernel_registry().add(std::string(ops::Iota::kName), iota_candidates);
});

}  // namespace
}  // namespace tensorkiln::cuda
