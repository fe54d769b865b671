#include "targets/cpu/kernel.h"

#include "plan/reference.h"
#include "targets/cpu/methods.h"
#include "targets/cpu/stopwatch.h"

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

std::unique_ptr<Kernel> make_fast(const Step& step, const KernelRequest& request,
                                  std::string_view method) {
  std::vector<RankedMethod> methods = rank_methods(step, request);
  std::ranges::stable_partition(methods, [&](const auto& each) { return each.name == method; });
  for (const RankedMethod& each : methods) {
    if (std::unique_ptr<Kernel> kernel = each.make(step, request)) return kernel;
  }
  const auto factory = own_kernels().find(std::string(step.op ? step.op->name() : kFormula));
  return factory ? (*factory)(step, request) : nullptr;
}

}  // namespace

std::vector<double> Kernel::run_timed(const Memory& memory) {
  const Stopwatch stopwatch;
  run(memory);
  return {stopwatch.seconds()};
}

Registry<KernelFactory>& own_kernels() {
  static Registry<KernelFactory> kernels;
  return kernels;
}

Step with_static_sizes(Step step, const Bindings& bindings) {
  const auto bind = [&](Operand& operand) {
    operand.shape = to_shape(sizes_at(operand.shape, bindings));
    operand.strides = to_shape(sizes_at(operand.strides, bindings));
    operand.offset = operand.offset.at(bindings);
  };
  if (step.op) step.op = step.op->at(bindings);
  for (auto* operands : {&step.inputs, &step.prologue.operands, &step.epilogue.operands}) {
    for (Operand& operand : *operands) bind(operand);
  }
  bind(step.output);
  return step;
}

bool has_empty_operand(const Step& step) {
  return is_empty(step.output) || any_of(step.inputs, is_empty);
}

std::unique_ptr<Kernel> make_kernel(const Step& step, const KernelRequest& request,
                                    std::string_view method) {
  std::unique_ptr<Kernel> kernel =
      has_empty_operand(step) ? nullptr : make_fast(step, request, method);
  return kernel ? std::move(kernel) : std::make_unique<ReferenceKernel>(step);
}

}  // namespace tensorkiln::cpu
