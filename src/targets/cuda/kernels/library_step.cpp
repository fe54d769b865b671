#include "targets/cuda/kernels/library_step.h"

namespace tensorkiln::cuda {

std::vector<LibraryStep> library_forms(const Problem& problem, const AxisOrder& order, DType result,
                                       const std::function<bool(const Operand&)>& suits) {
  const Step& step = problem.step;
  const DType dtype = step.precision;
  const bool is_empty = any_of(
      step.inputs, [](const Operand& input) { return product(input.shape).bounds().min <= 0; });
  if (compute_type(dtype) != DType::float32 || is_empty) return {};
  const auto is_usable = [&](const Operand& operand) {
    return operand.dtype == (&operand == &step.output ? result : dtype) &&
           !problem.is_port(operand) && !problem.plan.is_constant(operand) &&
           operand.offset.divisible_by(16 / bytes_of(dtype)) && suits(operand);
  };

  SplitStep split(step);
  if (!step.prologue.empty() || !is_usable(step.inputs[0])) split.stage_input(0, dtype, order);
  if (!problem.plan.is_constant(step.inputs[1]) && !is_usable(step.inputs[1])) {
    split.stage_input(1, dtype, step.inputs[1].rank() == step.output.rank() ? order : row_major(2));
  }

  std::vector<LibraryStep> forms;
  const auto epilogue = match_standard_epilogue(problem.plan, step);
  const bool fuses =
      epilogue && !step.epilogue.empty() && result == dtype && is_usable(step.output) &&
      (!epilogue->clamps() || (epilogue->is_relu() && !problem.numerics.strict_nan)) &&
      (!epilogue->residual || is_usable(*epilogue->residual));
  if (fuses) forms.push_back({split, *epilogue, true});
  if (is_usable(step.output)) {
    split.detach_epilogue();
  } else {
    split.stage_output(result, order);
  }
  forms.push_back({split, {}, false});
  return forms;
}

Candidates library_candidates(std::string_view library, const Problem& problem,
                              const std::vector<LibraryStep>& forms,
                              const MakeLibraryKernel& make) {
  constexpr int kRanks = 10;
  constexpr int kLikelyRanks = 4;
  Candidates candidates;
  for (const LibraryStep& form : forms) {
    const bool is_second_best = !form.fused && forms.size() > 1;
    for (int rank = 0; rank < kRanks; ++rank) {
      const Part core{"", [=](Resources& resources, LibraryHandles& handles) {
                        return make(form, rank, resources, handles);
                      }};
      const std::string name =
          fmt::format("{} {} {}", library, form.fused ? "fused" : "plain", rank);
      candidates.push_back(surround(name, problem, form.split, core));
      if (rank >= (is_second_best ? 1 : kLikelyRanks))
        candidates.back().promise = Promise::unlikely;
    }
  }
  return candidates;
}

LibraryOperands::LibraryOperands(const LibraryStep& form, const AxisOrder& weight_order,
                                 Resources& resources)
    : step_(form.split.core), epilogue_(form.epilogue) {
  if (resources.plan().is_constant(step_.inputs[1])) {
    weights_ =
        resources.constant(rearrange_constant(step_.inputs[1], step_.precision, weight_order));
  }
  if (epilogue_.bias)
    bias_ = resources.constant(rearrange_constant(*epilogue_.bias, step_.precision, {0}));
}

}  // namespace tensorkiln::cuda
