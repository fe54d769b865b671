#include "ops/composite.h"
#include "targets/cuda/codegen/formula.h"

namespace tensorkiln::cuda {
namespace {

constexpr int kChunk = 8;  // Elements in the 16 bytes that a thread copies.
constexpr int kKeysInTile = 64;
constexpr int kQueriesInWarp = 16;

Part write_kernel(const Problem& problem, int warps) {
  const Step& step = problem.step;
  const Shape& shape = step.output.shape;
  const auto depth = static_cast<int>(shape[3].value());
  KernelWriter writer(problem, "attention.cuh");
  Tiling tiling = tiling_by_axis(shape, 3);
  tiling.lanes = 2;
  declare_epilogue(writer, tiling);

  std::vector<std::string> fields = map(step.inputs, [&](const Operand& input) {
    const Shape strides = broadcast_strides(input.shape, input.strides, input.shape);
    return fmt::format("{{{}, {{{}}}}}", writer.pointer(input),
                       fmt::join(map(strides, [&](const Dim& s) { return writer.size(s); }), ", "));
  });
  fields.resize(4, "{}");
  const Dim query_tiles = ceil_div(shape[2], Dim(std::int64_t{warps} * kQueriesInWarp));
  fields.insert(fields.end(),
                {writer.divisor(shape[1]), writer.divisor(query_tiles),
                 writer.opaque_size(shape[2]), writer.opaque_size(step.inputs[1].shape[2]),
                 literal(step.as<ops::Attention>()->scale, DType::float32)});
  Tiling pairs = tiling_by_axis(step.inputs.back().shape, 3);
  pairs.lanes = 2;
  const std::string body = fmt::format(
      "  attention<Epilogue, {}, {}, {}>(args, AttentionProblem<{}, {}>{{\n      {}}});\n", depth,
      warps, pairs.access(step.inputs.back()), type_name(step.precision),
      step.inputs.size() == 4 ? type_name(step.inputs[3].dtype) : "NoMask",
      fmt::join(fields, ",\n      "));
  const int shared_bytes = 4 * kKeysInTile * 2 * (depth + kChunk);
  return writer.finish("attention", body,
                       {shape[0] * shape[1] * query_tiles, 32 * warps, 1, shared_bytes},
                       std::max(1, (depth <= 64 ? 16 : 8) / std::max(warps, 4)));
}

Candidates attention_candidates(const Problem& problem) {
  const DType dtype = problem.step.precision;
  const bool too_old = problem.machine.capability < 80 &&
                       (dtype == DType::bfloat16 || problem.step.output.shape[3].value() > 112);
  TK_REQUIRE(DeviceError, !too_old,
             "attention in bfloat16, or with heads wider than 112, needs compute capability 8.0");
  SplitStep split(problem.step);
  for (int index = 0; index < 3; ++index) {
    const Operand& input = problem.step.inputs[index];
    Tiling chunks = tiling_by_axis(input.shape, 3);
    chunks.lanes = kChunk;
    if (input.dtype != dtype || chunks.access(input) != "Access::packed") {
      split.stage_input(index, dtype, row_major(4));
    }
  }
  return map(std::array{4, 2, 8}, [&](int warps) {
    return surround(fmt::format("attention {}", warps), problem, split,
                    write_kernel(problem.with(split.core), warps));
  });
}

const AtLoad kRegistration([] {
  kernel_registry().add(std::string(ops::Attention::kName), attention_candidates);
});

}  // namespace
}  // namespace tensorkiln::cuda
