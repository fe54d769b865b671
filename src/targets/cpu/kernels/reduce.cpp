#include "targets/cpu/loop_nest.h"
#include "targets/cpu/loops/vector_loops.h"
#include "targets/cpu/staging.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {
namespace {

constexpr std::int64_t kColumnsPerItem = 128;

/// The input's axes in memory order, parted into those that stay and those that are combined.
struct Axes {
  explicit Axes(const Step& step) {
    for (const std::int64_t axis : step.inputs[0].order()) {
      (contains(step.as<ops::Reduce>()->axes, axis) ? reduced : kept).push_back(axis);
    }
  }

  AxisOrder reduced_last() const {
    AxisOrder order = kept;
    order.insert(order.end(), reduced.begin(), reduced.end());
    return order;
  }

  Ints kept;
  Ints reduced;
};

Loops input_loops(const Step& step, const Ints& axes) {
  return coalesce(step.inputs[0].shape, {step.inputs[0].strides}, axes);
}

/// Whether each result comes from consecutive elements.
bool reduces_runs(const Step& step, const Axes& axes) {
  const Loops loops = input_loops(step, axes.reduced);
  return loops.sizes.size() == 1 && (loops.sizes[0] == 1 || loops.strides[0][0] == 1);
}

/// Whether neighbouring results come from neighbouring elements.
bool reduces_rows(const Step& step, const Axes& axes) {
  return input_loops(step, axes.kept).strides[0].back() == 1 &&
         input_loops(step, axes.reduced).sizes.size() <= Stretches().size();
}

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(const Step& step, const Axes& axes)
      : kind_(step.as<ops::Reduce>()->kind),
        by_runs_(reduces_runs(step, axes)),
        input_(step.inputs[0]),
        output_(step.output),
        outer_(
            coalesce(step.output.shape, {step.inputs[0].strides, step.output.strides}, axes.kept)),
        columns_(outer_.take_innermost()) {
    LoopNest reduced(input_loops(step, axes.reduced));
    count_ = reduced.iterations();
    for (auto rows = rows_.rbegin(); rows != rows_.rend(); ++rows) {
      const LoopNest::Loop loop = reduced.take_innermost();
      *rows = {loop.size, loop.strides[0]};
    }
    if (kind_ == ops::Reduction::mean) divisor_ = static_cast<float>(count_);
  }

  std::string name() const override { return "reduce"; }

  void run(const Memory& memory) override {
    const std::int64_t width = by_runs_ ? 1 : std::min(kColumnsPerItem, columns_.size);
    const std::int64_t pieces = ceil_div(columns_.size, width);
    parallel_for(outer_.iterations() * pieces, count_ * width, [&](Share share) {
      for (std::int64_t i = share.begin; i < share.end; ++i) {
        const std::int64_t column = i % pieces * width;
        const auto offset = [&](std::size_t tensor) {
          return outer_.offset(tensor, i / pieces) + column * columns_.strides[tensor];
        };
        reduce(memory.floats(input_) + offset(0), memory.floats(output_) + offset(1),
               std::min(width, columns_.size - column));
      }
    });
  }

 private:
  void reduce(const float* input, float* output, std::int64_t width) const {
    if (by_runs_) {
      *output = reduce_run(kind_, input, count_) / divisor_;
      return;
    }
    std::array<float, kColumnsPerItem> results;
    reduce_rows(kind_, input, rows_, divisor_, results.data(), width);
    for (std::int64_t i = 0; i < width; ++i) output[i * columns_.strides[1]] = results[i];
  }

  ops::Reduction kind_;
  bool by_runs_;
  Address input_;
  Address output_;
  LoopNest outer_;
  LoopNest::Loop columns_;
  Stretches rows_;
  std::int64_t count_;
  float divisor_ = 1;
};

/// Sums of int64 that lie in runs, such as the counts of a mask.
class CountKernel final : public Kernel {
 public:
  CountKernel(const Step& step, const Axes& axes)
      : input_(step.inputs[0]),
        output_(step.output),
        runs_(
            coalesce(step.output.shape, {step.inputs[0].strides, step.output.strides}, axes.kept)),
        length_(LoopNest(input_loops(step, axes.reduced)).iterations()) {}

  std::string name() const override { return "reduce"; }

  void run(const Memory& memory) override {
    // Unsigned, so that a sum may wrap.
    const auto* input = reinterpret_cast<const std::uint64_t*>(memory.at(input_));
    auto* output = reinterpret_cast<std::uint64_t*>(memory.at(output_));
    parallel_for(runs_.iterations(), length_, [&](Share share) {
      for (std::int64_t i = share.begin; i < share.end; ++i) {
        const std::uint64_t* first = input + runs_.offset(0, i);
        output[runs_.offset(1, i)] = std::reduce(first, first + length_);
      }
    });
  }

 private:
  Address input_;
  Address output_;
  LoopNest runs_;
  std::int64_t length_;
};

std::unique_ptr<Kernel> make_count(const Step& step, const KernelRequest& request) {
  const Axes axes(step);
  SplitStep split(step);
  if (!reduces_runs(step, axes)) split.stage_input(0, DType::int64, axes.reduced_last());
  if (step.output.dtype != DType::int64) split.stage_output(DType::int64, step.output.order());
  split.detach_epilogue();
  return with_stages(split, std::make_unique<CountKernel>(split.core, axes), request);
}

std::unique_ptr<Kernel> make_reduce(const Step& step, const KernelRequest& request) {
  if (step.inputs[0].dtype == DType::int64 && step.as<ops::Reduce>()->kind == ops::Reduction::sum) {
    return make_count(step, request);
  }
  if (!computes_in_float32(step)) return nullptr;
  const Axes axes(step);
  SplitStep split(step);
  if (!is_plain_input(step, 0)) split.stage_input(0, DType::float32, step.inputs[0].order());
  if (!reduces_runs(split.core, axes) && !reduces_rows(split.core, axes)) {
    split = SplitStep(step);
    split.stage_input(0, DType::float32, axes.reduced_last());
  }
  require_bare_output(split, true, axes.reduced_last());
  return with_stages(split, std::make_unique<ReduceKernel>(split.core, axes), request);
}

const AtLoad kRegistration([] { own_kernels().add(std::string(ops::Reduce::kName), make_reduce); });

}  // namespace
}  // namespace tensorkiln::cpu
