#include "ops/composite.h"
#include "targets/cuda/codegen/formula.h"

namespace tensorkiln::cuda {
namespace {

constexpr int kWarp = 32;

Part write_kernel(const Problem& problem, const Tiling& tiling, int row_threads,
                  std::int64_t runs) {
  const ops::Normalize& normalize = *problem.step.as<ops::Normalize>();
  const Operand& input = problem.step.inputs[0];
  KernelWriter writer(problem, "normalize.cuh");
  declare_epilogue(writer, tiling);
  std::string body = "  const auto read = [&](Index row, Index column) {\n";
  body += write_offsets(writer, {input}, tiling.row_axes, "row", "at");
  const std::string stride = writer.size(tiling.column_stride(input));
  body +=
      fmt::format("    return load<{}, Epilogue::kLanes>({} + at[0] + column * {}, {});\n  }};\n",
                  tiling.access(input), writer.pointer(input), stride, stride);
  const std::array sizes{writer.opaque_size(tiling.rows()), writer.opaque_size(tiling.columns())};
  body += fmt::format("  normalize<Normalization::{}, Epilogue, {}, {}>(args, {}, {}, read);\n",
                      normalize.kind, row_threads, runs, fmt::join(sizes, ", "),
                      literal(normalize.epsilon, DType::float32));
  const int threads = row_threads <= kWarp ? 4 * kWarp : row_threads;
  return writer.finish("normalize", body,
                       {ceil_div(tiling.rows(), Dim(threads / row_threads)), threads});
}

Candidates normalize_candidates(const Problem& problem) {
  constexpr std::int64_t kMostHeld = 32;  // Elements in one thread's registers.
  const Operand& input = problem.step.inputs[0];
  Tiling tiling = tiling_by_axis(input.shape, input.rank() - 1);
  tiling.lanes = is_half(input.dtype) ? 8 : 4;
  while (!tiling.columns().divisible_by(tiling.lanes)) tiling.lanes /= 2;
  const std::int64_t widest = tiling.columns().bounds().max;

  Candidates candidates;
  for (const int row_threads : {4, 8, 16, kWarp, 128, 512}) {
    const std::int64_t runs = ceil_div(widest, std::int64_t{row_threads} * tiling.lanes);
    if (runs * tiling.lanes > kMostHeld || (row_threads < kWarp && runs > 3)) continue;
    candidates.push_back(
        {fmt::format("normalize {}", row_threads),
         {write_kernel(problem, tiling, row_threads, std::max<std::int64_t>(runs, 1))}});
    if (runs <= 1) break;
  }
  return candidates;
}

const AtLoad kRegistration([] {
  kernel_registry().add(std::string(ops::Normalize::kName), normalize_candidates);
});

}  // namespace
}  // namespace tensorkiln::cuda
