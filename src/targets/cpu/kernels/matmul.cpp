// A direct matmul, for a build with no oneDNN and for what oneDNN has no fast kernel for.

#include "ops/matmul.h"

#include "targets/cpu/integer_product.h"
#include "targets/cpu/threads.h"
#include "targets/cpu/vector_loops.h"

namespace tensorkiln::cpu {
namespace {

/// Every operand is dense and row-major.
class DirectMatMul final : public Kernel {
 public:
  DirectMatMul(const Step& step, DenseInput right)
      : left_(step.inputs[0]),
        right_(std::move(right)),
        output_(step.output),
        depth_(step.inputs[0].shape.back().value()),
        columns_(step.output.shape.back().value()),
        rows_(product(step.output.shape).value() / columns_),
        rows_per_matrix_(step.inputs[1].rank() == 2 ? rows_ : step.output.shape.end()[-2].value()) {
  }

  std::string name() const override { return "direct matmul"; }

  void run(const Memory& memory) override {
    parallel_for(rows_, depth_ * columns_, [&](Share share) {
      for (std::int64_t row = share.begin; row < share.end; ++row) {
        const float* matrix = right_.in(memory) + row / rows_per_matrix_ * depth_ * columns_;
        float* out = memory.floats(output_) + row * columns_;
        std::fill_n(out, columns_, 0.0F);
        add_vector_product(memory.floats(left_) + row * depth_, matrix, {depth_, columns_}, out,
                           columns_);
      }
    });
  }

 private:
  Address left_;
  DenseInput right_;
  Address output_;
  std::int64_t depth_;
  std::int64_t columns_;
  std::int64_t rows_;
  std::int64_t rows_per_matrix_;
};

std::unique_ptr<Kernel> make_matmul(const Step& step, const KernelRequest& request) {
  if (reads_integers(step)) return make_integer_product(step, request);
  if (!computes_in_float32(step)) return nullptr;
  const AxisOrder order = row_major(step.output.rank());
  SplitStep split(step);
  require_dense_input(split, 0, order);
  DenseInput right(split, 1, row_major(step.inputs[1].rank()), request);
  require_bare_output(split, step.output.is_dense(order), order);
  return with_stages(split, std::make_unique<DirectMatMul>(split.core, std::move(right)), request);
}

const AtLoad kRegistration([] { own_kernels().add(std::string(ops::MatMul::kName), make_matmul); });

}  // namespace
}  // namespace tensorkiln::cpu
