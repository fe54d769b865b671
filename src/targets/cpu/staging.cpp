#include "targets/cpu/staging.h"

namespace tensorkiln::cpu {
namespace {

class Sequence final : public Kernel {
 public:
  Sequence(std::vector<std::unique_ptr<Kernel>> kernels, std::int64_t temporary_bytes)
      : kernels_(std::move(kernels)), temporary_bytes_(temporary_bytes) {}

  std::string name() const override {
    return fmt::format("{}", fmt::join(map(kernels_, [](auto& k) { return k->name(); }), ", "));
  }

  std::int64_t scratch_bytes() const override {
    std::int64_t most = 0;
    for (const auto& kernel : kernels_) most = std::max(most, kernel->scratch_bytes());
    return temporary_bytes_ + most;
  }

  void run(const Memory& memory) override {
    const Memory inner{memory.buffers, memory.scratch, memory.scratch + temporary_bytes_};
    for (const auto& kernel : kernels_) kernel->run(inner);
  }

 private:
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::int64_t temporary_bytes_;
};

}  // namespace

bool computes_in_float32(const Step& step) {
  const DType first =
      step.prologue.empty() ? step.inputs[0].dtype : step.prologue.terms.back().dtype;
  return compute_type(first) == DType::float32;
}

bool is_plain_input(const Step& step, int index) {
  return step.inputs[index].dtype == DType::float32 && (index != 0 || step.prologue.empty());
}

bool is_dense_float32(const Operand& operand, const AxisOrder& order) {
  return operand.dtype == DType::float32 && operand.is_dense(order);
}

void require_dense_input(SplitStep& split, int index, const AxisOrder& order) {
  if (is_plain_input(split.core, index) && split.core.inputs[index].is_dense(order)) return;
  split.stage_input(index, DType::float32, order);
}

void require_bare_output(SplitStep& split, bool layout_suits, const AxisOrder& order) {
  if (!layout_suits || split.core.output.dtype != DType::float32) {
    split.stage_output(DType::float32, order);
  } else if (!split.core.epilogue.empty()) {
    split.detach_epilogue();
  }
}

std::unique_ptr<Kernel> with_stages(const SplitStep& split, std::unique_ptr<Kernel> core,
                                    const KernelRequest& request) {
  if (!core || (split.before.empty() && split.after.empty())) return core;
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (const Step& step : split.before) kernels.push_back(make_kernel(step, request));
  kernels.push_back(std::move(core));
  for (const Step& step : split.after) kernels.push_back(make_kernel(step, request));
  return std::make_unique<Sequence>(std::move(kernels), split.temporary_bytes.value());
}

}  // namespace tensorkiln::cpu
