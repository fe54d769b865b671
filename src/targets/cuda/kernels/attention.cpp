#include "ops/composite.h"
#include "targets/cuda/codegen/formula.h"
#include "targets/cuda/device/attention_staging.cuh"

namespace tensorkiln::cuda {
namespace {

constexpr int kChunk = 8;  // Elements in the 16 bytes that a thread copies.
constexpr int kKeysInTile = 64;
constexpr int kQueriesInWarp = 16;
constexpr int kStagingBytes = kQueriesInWarp * kStagingPitch * 4;  // For each warp's results.

Part write_kernel(const Problem& problem, int warps, bool by_warpgroups) {
  const Step& step = problem.step;
  const Shape& shape = step.output.shape;
  const auto depth = static_cast<int>(shape[3].value());
  const double scale = step.as<ops::Attention>()->scale;
  const bool adds_mask = step.inputs.size() == 4 && is_float(step.inputs[3].dtype);
  KernelWriter writer(problem, "attention.cuh");
  Tiling tiling = tiling_by_axis(shape, 3);
  tiling.lanes = kChunk;
  declare_epilogue(writer, tiling);

  std::vector<std::string> fields = map(step.inputs, [&](const Operand& input) {
    const Shape strides = broadcast_strides(input.shape, input.strides, input.shape);
    return fmt::format("{{{}, {{{}}}}}", writer.pointer(input),
                       fmt::join(map(strides, [&](const Dim& s) { return writer.size(s); }), ", "));
  });
  fields.resize(4, "{}");
  const Dim query_tiles = ceil_div(shape[2], Dim(std::int64_t{warps} * kQueriesInWarp));
  fields.insert(
      fields.end(),
      {writer.divisor(shape[1]), writer.divisor(query_tiles), writer.opaque_size(shape[2]),
       writer.opaque_size(step.inputs[1].shape[2]), literal(scale, DType::float32)});
  Tiling pairs = tiling_by_axis(step.inputs.back().shape, 3);
  pairs.lanes = 2;
  const std::string body = fmt::format(
      "  using Products = {}Attention<{}, {}>;\n"
      "  attention<Epilogue, Products, {}, {}, {}, {}>(args, AttentionProblem<{}, {}>{{\n      "
      "{}}});\n",
      by_warpgroups ? "Warpgroup" : "Warp", type_name(step.precision), depth, depth, warps,
      pairs.access(step.inputs.back()), adds_mask || !(scale > 0), type_name(step.precision),
      step.inputs.size() == 4 ? type_name(step.inputs[3].dtype) : "NoMask",
      fmt::join(fields, ",\n      "));
  const int shared_bytes =
      std::max(4 * kKeysInTile * 2 * (depth <= 64 ? 64 : 128), warps * kStagingBytes);
  return writer.finish("attention", body,
                       {shape[0] * shape[1] * query_tiles, 32 * warps, 1, shared_bytes},
                       std::max(1, (depth <= 64 ? 16 : 8) / std::max(warps, 4)));
}

Candidates attention_candidates(const Problem& problem) {
  const DType dtype = problem.step.precision;
  TK_REQUIRE(DeviceError, problem.machine.capability >= 80 || dtype != DType::bfloat16,
             "attention in bfloat16 needs compute capability 8.0");
  SplitStep split(problem.step);
  for (int index = 0; index < 3; ++index) {
    const Operand& input = problem.step.inputs[index];
    Tiling chunks = tiling_by_axis(input.shape, 3);
    chunks.lanes = kChunk;
    if (input.dtype != dtype || chunks.access(input) != "Access::packed") {
      split.stage_input(index, dtype, row_major(4));
    }
  }
  Candidates candidates;
  const auto add = [&](int warps, bool by_warpgroups) {
    candidates.push_back(
        surround(fmt::format("attention {} {}", by_warpgroups ? "wgmma" : "mma", warps), problem,
                 split, write_kernel(problem.with(split.core), warps, by_warpgroups)));
  };
  if (problem.machine.capability == 90) {
    add(4, true);
    add(8, true);
  }
  for (const int warps : {4, 2, 8}) add(warps, false);
  return candidates;
}

const AtLoad kRegistration([] {
  kernel_registry().add(std::string(ops::Attention::kName), attention_candidates);
});

}  // namespace
}  // namespace tensorkiln::cuda
