// A direct convolution, for a build with no oneDNN and for what oneDNN has no fast kernel for.

#include "ops/conv.h"

#include "targets/cpu/integer_product.h"
#include "targets/cpu/threads.h"
#include "targets/cpu/vector_loops.h"
#include "targets/cpu/window_walk.h"

namespace tensorkiln::cpu {
namespace {

/// Input and output are dense with channels last, and the weights are [taps..., channels, filters].
class DirectConv final : public Kernel {
 public:
  DirectConv(const Step& step, DenseInput weights)
      : walk_(step.as<ops::Conv>()->window, step.inputs[0], step.output),
        groups_(step.as<ops::Conv>()->groups),
        input_(step.inputs[0]),
        output_(step.output),
        weights_(std::move(weights)),
        depth_(step.inputs[1].shape[1].value()),
        filters_(step.output.shape[1].value()),
        pixels_(product(step.output.shape).value() / filters_) {}

  std::string name() const override { return "direct conv"; }

  void run(const Memory& memory) override {
    parallel_for(pixels_, walk_.taps() * depth_ * filters_, [&](Share share) {
      for (std::int64_t pixel = share.begin; pixel < share.end; ++pixel) convolve(memory, pixel);
    });
  }

 private:
  void convolve(const Memory& memory, std::int64_t pixel) const {
    const std::int64_t width = filters_ / groups_;
    float* out = memory.floats(output_) + pixel * filters_;
    std::fill_n(out, filters_, 0.0F);
    walk_.for_each_tap(pixel, [&](std::int64_t tap, std::int64_t source) {
      if (source < 0) return;
      const float* in = memory.floats(input_) + source * groups_ * depth_;
      const float* weights = weights_.in(memory) + tap * depth_ * filters_;
      if (filters_ == groups_ && depth_ == 1) {
        for (std::int64_t i = 0; i < filters_; ++i) out[i] += in[i] * weights[i];
        return;
      }
      for (std::int64_t group = 0; group < groups_; ++group) {
        add_vector_product(in + group * depth_, weights + group * width, {depth_, filters_},
                           out + group * width, width);
      }
    });
  }

  WindowWalk walk_;
  std::int64_t groups_;
  Address input_;
  Address output_;
  DenseInput weights_;
  std::int64_t depth_;
  std::int64_t filters_;
  std::int64_t pixels_;
};

std::unique_ptr<Kernel> make_conv(const Step& step, const KernelRequest& request) {
  if (reads_integers(step)) return make_integer_product(step, request);
  if (!computes_in_float32(step)) return nullptr;
  const AxisOrder order = channels_last(step.output.rank());
  AxisOrder filters_last = iota(2, step.output.rank());
  filters_last.insert(filters_last.end(), {1, 0});

  SplitStep split(step);
  require_dense_input(split, 0, order);
  DenseInput weights(split, 1, filters_last, request);
  require_bare_output(split, step.output.is_dense(order), order);
  return with_stages(split, std::make_unique<DirectConv>(split.core, std::move(weights)), request);
}

const AtLoad kRegistration([] { own_kernels().add(std::string(ops::Conv::kName), make_conv); });

}  // namespace
}  // namespace tensorkiln::cpu
