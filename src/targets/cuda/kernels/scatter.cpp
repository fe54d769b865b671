// Each element of the result has one thread that applies all of its updates, in order. So there are
// no atomics, and sums are the same on every run.
//
// Along the axes that no index changes, threads take a lane each. Within a lane several threads
// read all the indices, and each applies the updates of the places that it owns.

#include "ops/scatter.h"

#include "targets/cuda/codegen/formula.h"
#include "targets/cuda/kernels/bare_output.h"

namespace tensorkiln::cuda {
namespace {

constexpr int kScatterThreads = 128;

/// A power of two, as large as there are idle threads and work for them.
std::int64_t choose_owners(const Dim& lanes, const Dim& turns, const Machine& machine) {
  const std::int64_t threads = std::int64_t{1024} * machine.multiprocessors;
  std::int64_t owners = 1;
  while (owners < turns.opt() && 2 * owners * std::max<std::int64_t>(lanes.opt(), 1) <= threads)
    owners *= 2;
  return owners;
}

/// Statements that give `offset` and `number` of the element that the indices name.
std::string write_places(KernelWriter& writer, const Step& step) {
  const ops::Gather& places = step.as<ops::Scatter>()->places;
  std::string code = "    Index offset = 0;\n    Index number = 0;\n";
  for (std::size_t i = 1; i <= places.axes.size(); ++i) {
    const std::int64_t axis = places.axes[i - 1];
    const std::string indices = writer.pointer(step.inputs[i]);
    const std::string size = writer.opaque_size(step.output.shape[axis]);
    const std::string stride = writer.size(step.output.strides[axis]);
    code += fmt::format(
        "    const Index place{0} = place_of<{1}>({2}[base[{0}] + at[{0}]], {3}, fault);\n"
        "    if (place{0} < 0) continue;\n"
        "    offset += place{0} * {4};\n    number = number * {3} + place{0};\n",
        i, places.wraps, indices, size, stride);
  }
  return code;
}

Part scatter_part(const Problem& problem) {
  const Step& step = problem.step;
  const ops::Scatter& scatter = *step.as<ops::Scatter>();
  const Operand& updates = step.inputs.back();
  std::vector<Operand> walked = step.inputs;
  walked[0].strides = scatter.places.walk(step.output.shape, step.output.strides);
  walked[0].shape = updates.shape;
  for (Operand& operand : walked) {
    operand.strides = broadcast_strides(operand.shape, operand.strides, updates.shape);
    operand.shape = updates.shape;
  }
  const auto is_lane = [&](std::int64_t axis) {
    return !contains(scatter.places.axes, axis) && step.output.shape[axis] != 1;
  };
  Ints lane_axes = step.output.order();
  Ints turn_axes = row_major(updates.rank());
  std::erase_if(lane_axes, std::not_fn(is_lane));
  std::erase_if(turn_axes, is_lane);
  const Dim lanes = product(pick(updates.shape, lane_axes));
  const Dim turns = product(pick(updates.shape, turn_axes));
  // More owners must not take the threads' numbers beyond 32 bits at the largest shape.
  const bool may_grow =
      lanes.bounds().max * choose_owners(lanes, turns, problem.machine) < (1 << 30);
  const std::int64_t owners = may_grow ? choose_owners(lanes, turns, problem.machine) : 1;

  KernelWriter writer(problem, "gather.cuh");
  std::string body = fmt::format(
      "    Index owner = Index(blockIdx.x) * blockDim.x + threadIdx.x;\n"
      "    if (owner >= {}) return;\n",
      writer.opaque_size(lanes * owners));
  body += fmt::format("    Index lane = {}.take(owner);\n", writer.divisor(lanes));
  body += write_offsets(writer, walked, lane_axes, "lane", "base");
  body += fmt::format("    IndexFault* fault = owner == 0 ? {} : nullptr;\n", writer.index_fault());
  body += fmt::format(
      "    await_predecessor();\n"
      "    for (Index next = 0; next < {}; ++next) {{\n    Index turn = next;\n",
      writer.opaque_size(turns));
  body += write_offsets(writer, walked, turn_axes, "turn", "at");
  body += write_places(writer, step);
  body +=
      fmt::format("    if ((number & {}) != owner) continue;\n", writer.opaque_size(owners - 1));
  body += fmt::format("    auto& element = {}[base[0] + offset];\n", writer.pointer(step.output));
  const std::string value =
      fmt::format("widen({0}[base[{1}] + at[{1}]])", writer.pointer(updates), walked.size() - 1);
  body += scatter.update == ops::Update::replace
              ? fmt::format("    element = {};\n", value)
              : fmt::format("    element = fn::{}(element, {});\n", scatter.update, value);
  return writer.finish("scatter", body + "    }\n",
                       {ceil_div(lanes * owners, Dim(kScatterThreads)), kScatterThreads});
}

Candidates scatter_candidates(const Problem& problem) {
  const Operand& target = problem.step.inputs[0];
  SplitStep split = with_bare_output(problem.step, compute_type(target.dtype));
  split.before.push_back({.epilogue = Formula::load(target), .output = split.core.output});
  return {surround("scatter", problem, split, scatter_part(problem.with(split.core)))};
}

const AtLoad kRegistration([] {
  kernel_registry().add(std::string(ops::Scatter::kName), scatter_candidates);
});

}  // namespace
}  // namespace tensorkiln::cuda
