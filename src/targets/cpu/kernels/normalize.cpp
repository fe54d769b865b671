// Layer norms and softmax, a few rows at a time, with their epilogue.

#include "ops/composite.h"
#include "targets/cpu/row_formula.h"
#include "targets/cpu/staging.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {
namespace {

/// As many elements stay in the first-level cache until the epilogue has them.
constexpr std::int64_t kElementsAtOnce = 4096;

class NormalizeKernel final : public Kernel {
 public:
  /// `rows` are the axes that are not normalized; the others are dense in input and output.
  NormalizeKernel(const Step& step, const Ints& rows, RowFormula epilogue)
      : kind_(step.as<ops::Normalize>()->kind),
        epsilon_(static_cast<float>(step.as<ops::Normalize>()->epsilon)),
        input_(step.inputs[0]),
        output_(step.output),
        input_stride_(
            joint_stride(step.output.shape, step.inputs[0].strides, rows).value().value()),
        output_stride_(joint_stride(step.output.shape, step.output.strides, rows).value().value()),
        rows_(product(pick(step.output.shape, rows)).value()),
        length_(product(step.output.shape).value() / rows_),
        epilogue_(std::move(epilogue)) {}

  std::string name() const override { return "normalize"; }

  void run(const Memory& memory) override {
    const Rows input{memory.floats(input_), input_stride_};
    const OutRows output{memory.floats(output_), output_stride_};
    const std::int64_t at_once = ceil_div(kElementsAtOnce, length_);
    parallel_for(rows_, length_ * 2, [&](Share share) {
      for (std::int64_t first = share.begin; first < share.end; first += at_once) {
        const std::int64_t end = std::min(first + at_once, share.end);
        for (std::int64_t row = first; row < end; ++row) normalize(input[row], output[row]);
        const OutRows block = output.from(first, 0);
        epilogue_.apply(memory, {first, 0}, block.read_only(), block, {end - first, length_});
      }
    });
  }

 private:
  void normalize(const float* from, float* to) const {
    switch (kind_) {
      case ops::Normalization::standard: return loops_.standardize(from, to, length_, epsilon_);
      case ops::Normalization::softmax: return loops_.softmax(from, to, length_);
      case ops::Normalization::log_softmax: return loops_.log_softmax(from, to, length_);
    }
  }

  const RowLoops& loops_ = row_loops();
  ops::Normalization kind_;
  float epsilon_;
  Address input_;
  Address output_;
  std::int64_t input_stride_;
  std::int64_t output_stride_;
  std::int64_t rows_;
  std::int64_t length_;
  RowFormula epilogue_;
};

std::unique_ptr<Kernel> make_normalize(const Step& step, const KernelRequest& request) {
  const Ints& axes = step.as<ops::Normalize>()->axes;
  if (!computes_in_float32(step) || axes.empty()) return nullptr;
  Ints rows = step.inputs[0].order();
  std::erase_if(rows, [&](std::int64_t axis) { return contains(axes, axis); });
  AxisOrder order = rows;
  order.insert(order.end(), axes.begin(), axes.end());

  SplitStep split(step);
  RowFormula epilogue;
  if (axes.size() == 1) {
    const MatrixAxes matrix{rows, static_cast<int>(axes[0])};
    if (!matrix.row_stride(step.inputs[0])) split.stage_input(0, DType::float32, order);
    epilogue = take_epilogue(split, matrix, request);
  } else {
    require_dense_input(split, 0, order);
    require_bare_output(split, step.output.is_dense(order), order);
  }
  return with_stages(
      split, std::make_unique<NormalizeKernel>(split.core, rows, std::move(epilogue)), request);
}

const AtLoad kRegistration([] {
  own_kernels().add(std::string(ops::Normalize::kName), make_normalize);
});

}  // namespace
}  // namespace tensorkiln::cpu
