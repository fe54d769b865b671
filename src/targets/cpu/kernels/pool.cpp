#include "ops/pool.h"

#include <type_traits>

#include "plan/integer_step.h"
#include "targets/cpu/loops/integer_loops.h"
#include "targets/cpu/staging.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {
namespace {

/// The channels of one pixel are shared out in pieces of this many, for when pixels are few.
constexpr std::int64_t kChannelsPerItem = 256;

/// Pools all channels of a pixel at once, so they must be consecutive in input and output.
/// `T` is float, or int8 for a maximum.
template <class T>
class PoolKernel final : public Kernel {
 public:
  explicit PoolKernel(const Step& step)
      : input_(step.inputs[0]),
        output_(step.output),
        batch_(step.output.shape[0].value()),
        channels_(step.output.shape[1].value()),
        input_batch_stride_(step.inputs[0].strides[0].value()),
        output_batch_stride_(step.output.strides[0].value()) {
    const ops::Pool& pool = *step.as<ops::Pool>();
    kind_ = pool.kind == ops::Pooling::max ? ops::Reduction::max : ops::Reduction::sum;
    const int rank = step.output.rank() - 2;
    for (int axis = 0; axis < rank; ++axis) {
      std::vector<Span>& spans = spans_[spans_.size() - rank + axis];
      const std::int64_t results = step.output.shape[axis + 2].value();
      const std::int64_t stride = step.inputs[0].strides[axis + 2].value();
      spans.clear();
      for (std::int64_t i = 0; i < results; ++i) {
        const ops::Taps taps = pool.taps(axis, i, results, step.inputs[0].shape[axis + 2].value());
        spans.push_back({taps.first * stride,
                         i * step.output.strides[axis + 2].value(),
                         {taps.count, taps.step * stride},
                         taps.divisor});
      }
      taps_per_pixel_ *= spans[results / 2].taps.count;
    }
  }

  std::string name() const override { return "pool"; }

  void run(const Memory& memory) override {
    const std::int64_t pieces = ceil_div(channels_, kChannelsPerItem);
    const std::int64_t heights = std::ssize(spans_[1]);
    const std::int64_t lines = std::ssize(spans_[0]) * heights;
    const std::int64_t cost = std::ssize(spans_[2]) * taps_per_pixel_ * channels_ / pieces;
    parallel_for(batch_ * lines * pieces, cost, [&](Share share) {
      for (std::int64_t i = share.begin; i < share.end; ++i) {
        const std::int64_t channel = i % pieces * kChannelsPerItem;
        const std::int64_t line = i / pieces % lines;
        const std::int64_t image = i / pieces / lines;
        pool_line(reinterpret_cast<T*>(memory.at(input_)) + image * input_batch_stride_ + channel,
                  reinterpret_cast<T*>(memory.at(output_)) + image * output_batch_stride_ + channel,
                  spans_[0][line / heights], spans_[1][line % heights],
                  std::min(kChannelsPerItem, channels_ - channel));
      }
    });
  }

 private:
  /// One window along one axis.
  struct Span {
    std::int64_t input = 0;
    std::int64_t output = 0;
    Stretch taps = {};
    std::int64_t divisor = 1;
  };

  void pool_line(const T* input, T* output, const Span& z, const Span& y,
                 std::int64_t channels) const {
    for (const Span& x : spans_[2]) {
      const T* first = input + z.input + y.input + x.input;
      T* out = output + z.output + y.output + x.output;
      if constexpr (std::is_same_v<T, float>) {
        reduce_rows(kind_, first, {z.taps, y.taps, x.taps},
                    static_cast<float>(z.divisor * y.divisor * x.divisor), out, channels);
      } else {
        max_of_rows(first, {z.taps, y.taps, x.taps}, out, channels);
      }
    }
  }

  Address input_;
  Address output_;
  std::int64_t batch_;
  std::int64_t channels_;
  std::int64_t input_batch_stride_;
  std::int64_t output_batch_stride_;
  ops::Reduction kind_;
  std::int64_t taps_per_pixel_ = 1;
  /// By axis, then by result. An axis that is absent has one window of one tap.
  std::array<std::vector<Span>, 3> spans_{{{Span{}}, {Span{}}, {Span{}}}};
};

bool has_consecutive_channels(const Operand& operand) {
  return operand.shape[1] == 1 || operand.strides[1] == 1;
}

std::unique_ptr<Kernel> make_integer_pool(const Step& step, const KernelRequest& request) {
  const AxisOrder order = channels_last(step.output.rank());
  SplitStep split(step);
  if (!has_consecutive_channels(step.inputs[0])) split.stage_input(0, DType::int8, order);
  const std::vector<Term>& terms = step.epilogue.terms;
  const bool only_casts = terms.size() == 2 && terms[1].fn == ops::Fn::cast;
  if (!only_casts || step.output.dtype != DType::int8 || !has_consecutive_channels(step.output)) {
    split.stage_output(DType::int8, order);
  }
  return with_stages(split, std::make_unique<PoolKernel<std::int8_t>>(split.core), request);
}

std::unique_ptr<Kernel> make_pool(const Step& step, const KernelRequest& request) {
  if (reads_integers(step)) return make_integer_pool(step, request);
  if (!computes_in_float32(step)) return nullptr;
  const AxisOrder order = channels_last(step.output.rank());
  SplitStep split(step);
  if (!is_plain_input(step, 0) || !has_consecutive_channels(step.inputs[0])) {
    split.stage_input(0, DType::float32, order);
  }
  require_bare_output(split, has_consecutive_channels(step.output), order);
  return with_stages(split, std::make_unique<PoolKernel<float>>(split.core), request);
}

const AtLoad kRegistration([] { own_kernels().add(std::string(ops::Pool::kName), make_pool); });

}  // namespace
}  // namespace tensorkiln::cpu
