#include "targets/cuda/kernels/kernel.h"

#include "ops/conv.h"
#include "ops/matmul.h"

namespace tensorkiln::cuda {
namespace {

Candidates joined(const std::vector<Candidates>& lists) {
  Candidates result;
  for (const Candidates& list : lists) result.insert(result.end(), list.begin(), list.end());
  return result;
}

Candidates conv_candidates(const Problem& problem) {
  return joined({implicit_gemm_candidates(problem),
                 depthwise_candidates(problem),
                 cudnn_candidates(problem),
                 cublas_candidates(problem),
                 {direct_conv_candidate(problem)}});
}

Candidates matmul_candidates(const Problem& problem) {
  return joined({implicit_gemm_candidates(problem),
                 cublas_candidates(problem),
                 {direct_matmul_candidate(problem)}});
}

const AtLoad kRegistration([] {
  kernel_registry().add(std::string(ops::Conv::kName), conv_candidates);
  kernel_registry().add(std::string(ops::MatMul::kName), matmul_candidates);
});

}  // namespace

Registry<Candidates (*)(const Problem&)>& kernel_registry() {
  static Registry<Candidates (*)(const Problem&)> registry;
  return registry;
}

Candidates find_candidates(const Problem& problem) {
  if (!problem.step.op) return {{"elementwise", {elementwise_part(problem)}}};
  const std::string name(problem.step.op->name());
  const auto list = kernel_registry().find(name);
  TK_REQUIRE(UnsupportedError, list, "the CUDA target has no kernel for {}", name);
  return (*list)(problem);
}

Candidate surround(std::string name, const Problem& problem, const SplitStep& split, Part core) {
  Candidate candidate{std::move(name), {}, split.temporary_bytes};
  for (const Step& step : split.before)
    candidate.parts.push_back(elementwise_part(problem.with(step)));
  candidate.parts.push_back(std::move(core));
  for (const Step& step : split.after)
    candidate.parts.push_back(elementwise_part(problem.with(step)));
  return candidate;
}

}  // namespace tensorkiln::cuda
