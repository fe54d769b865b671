#include "targets/cpu/kernel.h"

#include "plan/reference.h"

namespace tensorkiln::cpu {
namespace {

bool is_empty(const Operand& operand) { return contains(operand.shape, Dim(0)); }

class ReferenceKernel final : public Kernel {
 public:
  explicit ReferenceKernel(Step step) : step_(std::move(step)) {}

  std::string name() const override { return "reference"; }

  void run(const Memory& memory) override {
    if (is_empty(step_.output)) return;
    evaluate(step_, {},
             [&](const Operand& operand) { return operand.at(memory.start(operand.buffer), {}); });
  }

 private:
  Step step_;
};

std::unique_ptr<Kernel> make_from(const Registry<KernelFactory>& kernels, const Step& step,
                                  const KernelRequest& request) {
  const auto factory = kernels.find(std::string(step.op ? step.op->name() : kFormula));
  return factory ? (*factory)(step, request) : nullptr;
}

}  // namespace

Registry<KernelFactory>& own_kernels() {
  static Registry<KernelFactory> kernels;
  return kernels;
}

Registry<KernelFactory>& onednn_kernels() {
  static Registry<KernelFactory> kernels;
  return kernels;
}

std::unique_ptr<Kernel> make_kernel(const Step& step, const KernelRequest& request) {
  std::unique_ptr<Kernel> kernel;
  if (!is_empty(step.output) && !any_of(step.inputs, is_empty)) {
    if (request.use_onednn) kernel = make_from(onednn_kernels(), step, request);
    if (!kernel) kernel = make_from(own_kernels(), step, request);
  }
  return kernel ? std::move(kernel) : std::make_unique<ReferenceKernel>(step);
}

}  // namespace tensorkiln::cpu
