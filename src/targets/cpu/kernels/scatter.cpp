// Scattering, on one thread, since the updates of an element must keep their order.

#include "ops/scatter.h"

#include <cmath>

#include "targets/cpu/indexed_rows.h"
#include "targets/cpu/staging.h"

namespace tensorkiln::cpu {
namespace {

using ops::Update;

/// Updates the output, which already holds the first input.
template <class T>
class ScatterKernel final : public Kernel {
 public:
  explicit ScatterKernel(const Step& step)
      : pairs_(step.as<ops::Scatter>()->places, step.output,
               std::span(step.inputs).subspan(1, step.inputs.size() - 2), step.inputs.back(),
               row_major(step.output.rank())),
        update_(step.as<ops::Scatter>()->update),
        updates_(step.inputs.back()),
        output_(step.output) {}

  std::string name() const override { return "scatter"; }

  void run(const Memory& memory) override {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    switch (update_) {
      case Update::replace: return apply(memory, [](T, T value) { return value; });
      case Update::add: return apply(memory, std::plus<Wrapping>());
      case Update::mul: return apply(memory, std::multiplies<Wrapping>());
      case Update::min:
        return apply(memory,
                     [](T old, T value) { return old < value || std::isnan(old) ? old : value; });
      case Update::max:
        return apply(memory,
                     [](T old, T value) { return old > value || std::isnan(old) ? old : value; });
    }
  }

 private:
  template <class Combine>
  void apply(const Memory& memory, Combine combine) {
    const T* updates = reinterpret_cast<const T*>(memory.at(updates_));
    T* output = reinterpret_cast<T*>(memory.at(output_));
    const auto pair = [&](std::int64_t from, std::int64_t to) {
      output[to] = static_cast<T>(combine(output[to], updates[from]));
    };
    const auto stretch = [&](std::int64_t from, std::int64_t to, std::int64_t count) {
      for (std::int64_t i = 0; i < count; ++i) pair(from + i, to + i);
    };
    for (std::int64_t row = 0; row < pairs_.rows(); ++row) {
      if (!pairs_.visit(memory, row, pair, stretch)) break;
    }
    pairs_.report_fault();
  }

  IndexedRows pairs_;
  Update update_;
  Address updates_;
  Address output_;
};

std::unique_ptr<Kernel> make_scatter(const Step& step, const KernelRequest& request) {
  const DType dtype = compute_type(step.inputs[0].dtype);
  if (dtype != DType::float32 && dtype != DType::int64) return nullptr;
  SplitStep split(step);
  if (step.inputs.back().dtype != dtype) {
    split.stage_input(static_cast<int>(step.inputs.size()) - 1, dtype, step.inputs.back().order());
  }
  if (step.output.dtype != dtype) split.stage_output(dtype, step.output.order());
  split.detach_epilogue();
  split.before.push_back({.epilogue = Formula::load(step.inputs[0]), .output = split.core.output});
  if (dtype == DType::int64) {
    return with_stages(split, std::make_unique<ScatterKernel<std::int64_t>>(split.core), request);
  }
  return with_stages(split, std::make_unique<ScatterKernel<float>>(split.core), request);
}

const AtLoad kRegistration([] {
  own_kernels().add(std::string(ops::Scatter::kName), make_scatter);
});

}  // namespace
}  // namespace tensorkiln::cpu
