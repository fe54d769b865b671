// A direct convolution, for a build with no oneDNN and for what oneDNN has no fast kernel for.

#include "ops/conv.h"

#include "targets/cpu/staging.h"
#include "targets/cpu/threads.h"
#include "targets/cpu/vector_loops.h"

namespace tensorkiln::cpu {
namespace {

constexpr int kAxes = 3;
using Point = std::array<std::int64_t, kAxes>;

Point spatial_sizes(const Operand& operand) {
  const Ints given = static_sizes(ops::spatial(operand.shape));
  Point sizes{1, 1, 1};
  std::copy_backward(given.begin(), given.end(), sizes.end());
  return sizes;
}

/// Input and output are dense with channels last, and the weights are [taps..., channels, filters].
class DirectConv final : public Kernel {
 public:
  DirectConv(const Step& step, DenseInput weights)
      : window_(step.as<ops::Conv>()->window.with_rank(kAxes)),
        groups_(step.as<ops::Conv>()->groups),
        input_(step.inputs[0]),
        output_(step.output),
        weights_(std::move(weights)),
        input_sizes_(spatial_sizes(step.inputs[0])),
        output_sizes_(spatial_sizes(step.output)),
        depth_(step.inputs[1].shape[1].value()),
        filters_(step.output.shape[1].value()),
        pixels_(product(step.output.shape).value() / filters_),
        taps_(product(window_.size)) {}

  std::string name() const override { return "direct conv"; }

  void run(const Memory& memory) override {
    parallel_for(pixels_, taps_ * depth_ * filters_, [&](Share share) {
      for (std::int64_t pixel = share.begin; pixel < share.end; ++pixel) convolve(memory, pixel);
    });
  }

 private:
  /// The number of the input pixel under a tap of an output pixel; -1 in the padding.
  std::int64_t source_of(std::int64_t pixel, std::int64_t tap) const {
    std::int64_t source = 0;
    std::int64_t stride = 1;
    for (int axis = kAxes - 1; axis >= 0; --axis) {
      const std::int64_t at = pixel % output_sizes_[axis] * window_.stride[axis] +
                              tap % window_.size[axis] * window_.dilation[axis] -
                              window_.pad_before[axis];
      if (at < 0 || at >= input_sizes_[axis]) return -1;
      source += at * stride;
      stride *= input_sizes_[axis];
      pixel /= output_sizes_[axis];
      tap /= window_.size[axis];
    }
    return source + pixel * stride;
  }

  void convolve(const Memory& memory, std::int64_t pixel) const {
    const std::int64_t width = filters_ / groups_;
    float* out = memory.floats(output_) + pixel * filters_;
    std::fill_n(out, filters_, 0.0F);
    for (std::int64_t tap = 0; tap < taps_; ++tap) {
      const std::int64_t source = source_of(pixel, tap);
      if (source < 0) continue;
      const float* in = memory.floats(input_) + source * groups_ * depth_;
      const float* weights = weights_.in(memory) + tap * depth_ * filters_;
      if (filters_ == groups_ && depth_ == 1) {
        for (std::int64_t i = 0; i < filters_; ++i) out[i] += in[i] * weights[i];
        continue;
      }
      for (std::int64_t group = 0; group < groups_; ++group) {
        add_vector_product(in + group * depth_, weights + group * width, {depth_, filters_},
                           out + group * width, width);
      }
    }
  }

  ops::Window window_;
  std::int64_t groups_;
  Address input_;
  Address output_;
  DenseInput weights_;
  Point input_sizes_;
  Point output_sizes_;
  std::int64_t depth_;
  std::int64_t filters_;
  std::int64_t pixels_;
  std::int64_t taps_;
};

std::unique_ptr<Kernel> make_conv(const Step& step, const KernelRequest& request) {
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
