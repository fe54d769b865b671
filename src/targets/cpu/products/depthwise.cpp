#include "targets/cpu/products/depthwise.h"

#include "ops/conv.h"
#include "targets/cpu/loops/product_loops.h"
#include "targets/cpu/methods.h"
#include "targets/cpu/staging.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {

namespace {

Tensor by_partner(const Tensor& source, Extent window) {
  const std::int64_t channels = source.sizes[0];
  const std::int64_t group = source.sizes[1];
  const Tensor plain = source.dense(DType::float32);
  Tensor packed = Tensor::empty(DType::float32, {window.rows, group, window.columns, channels});
  float* to = packed.as<float>();
  for (std::int64_t y = 0; y < window.rows; ++y) {
    for (std::int64_t partner = 0; partner < group; ++partner) {
      for (std::int64_t x = 0; x < window.columns; ++x) {
        for (std::int64_t c = 0; c < channels; ++c) {
          const std::int64_t pair = c * group + (c % group ^ partner);
          *to++ = plain.as<float>()[(pair * window.rows + y) * window.columns + x];
        }
      }
    }
  }
  return packed;
}

}  // namespace

bool is_depthwise(const Step& step, const Plan& plan) {
  const auto* conv = step.as<ops::Conv>();
  if (conv == nullptr || conv->groups == 1 || conv->window.rank() > 2) return false;
  const std::int64_t lanes = product_loops(false).lanes;
  const std::int64_t group = step.inputs[1].shape[1].value();
  return multiplies_floats(step) && plan.is_constant(step.inputs[1]) && group > 0 &&
         lanes % group == 0 && conv->groups * group >= lanes &&
         step.output.shape[1] == conv->groups * group &&
         conv->window.with_rank(2).size[0] * group <= Depthwise::kMostTaps;
}

Depthwise::Depthwise(const Step& step, RowFormula epilogue, const KernelRequest& request)
    : epilogue_(std::move(epilogue)), group_(step.inputs[1].shape[1].value()) {
  const ops::Window window = step.as<ops::Conv>()->window.with_rank(2);
  const int rank = step.output.rank();
  input_height_ = rank == 4 ? step.inputs[0].shape[2].value() : 1;
  output_height_ = rank == 4 ? step.output.shape[2].value() : 1;
  window_ = window.size[0];
  stride_ = window.stride[0];
  dilation_ = window.dilation[0];
  padding_ = window.pad_before[0];
  line_.width = step.inputs[0].shape.back().value();
  line_.window = window.size[1];
  line_.stride = window.stride[1];
  line_.dilation = window.dilation[1];
  line_.padding = window.pad_before[1];
  line_.extent = {step.output.shape.back().value(), step.output.shape[1].value()};
  line_.weight_stride = channels();
  line_.has_partners = group_ > 1;
  const Tensor source = request.plan.constant(step.inputs[1]);
  weights_ = request.weights.get(source, "depthwise", [&] {
    return by_partner(source, {window_, line_.window});
  });
}

double Depthwise::line_cycles() const {
  return static_cast<double>(line_.extent.rows * channels() *
                             (window_ * line_.window * group_ + 8)) /
         16;
}

void Depthwise::compute(const Memory& memory, std::int64_t line, Interval some,
                        std::span<const DepthwiseLine::Taps> taps, std::int64_t pixel_stride,
                        OutRows out) const {
  const std::int64_t row = line * line_.extent.rows;
  DepthwiseLine work = line_;
  work.taps = taps;
  work.pixel_stride = pixel_stride;
  work.out = out.from(0, some.begin);
  work.extent.columns = some.size();
  work.finish = epilogue_.head(memory).from(row, some.begin);
  loop_(work);
  epilogue_.apply_tail(memory, {row, some.begin}, work.out, work.extent);
}

namespace {

class DepthwiseConv final : public Kernel {
 public:
  DepthwiseConv(const Step& step, const MatrixAxes& axes, Depthwise depthwise, int threads)
      : depthwise_(std::move(depthwise)),
        images_(step.output.shape[0].value()),
        input_(step.inputs[0]),
        output_(step.output),
        input_stride_(axes.row_stride(step.inputs[0]).value()),
        output_stride_(axes.row_stride(step.output).value()) {
    // The threads part the image as the product before did, and so find it in their own caches.
    const std::int64_t pixels = product(pick(step.inputs[0].shape, axes.rows)).value();
    if (depthwise_.channels() > pixels) {
      parts_ = std::clamp<std::int64_t>(depthwise_.channels() / kChannelsTogether, 1, threads);
    }
  }

  std::string name() const override { return "depthwise"; }

  void run(const Memory& memory) override {
    const Extent in = depthwise_.input_size();
    const Extent out = depthwise_.output_size();
    const Rows input{memory.floats(input_), input_stride_};
    const OutRows output{memory.floats(output_), output_stride_};
    const std::int64_t lines = images_ * out.rows;
    const double cycles = depthwise_.line_cycles() / static_cast<double>(parts_);
    parallel_items(parts_ * lines, cycles, [&](std::int64_t item, int) {
      const std::int64_t line = item % lines;
      const std::int64_t image = line / out.rows;
      const auto input_line = [&](std::int64_t y) {
        return input[(image * in.rows + y) * in.columns];
      };
      depthwise_.compute(memory, image, line % out.rows, channels_of(item / lines), input_line,
                         input_stride_, output.from(line * out.columns, 0));
    });
  }

 private:
  static constexpr std::int64_t kChannelsTogether = 64;

  Interval channels_of(std::int64_t part) const {
    const std::int64_t all = depthwise_.channels();
    const Interval blocks = part_of(all / kChannelsTogether, parts_, part);
    return {blocks.begin * kChannelsTogether,
            part + 1 == parts_ ? all : blocks.end * kChannelsTogether};
  }

  Depthwise depthwise_;
  std::int64_t images_;
  Address input_;
  Address output_;
  std::int64_t input_stride_;
  std::int64_t output_stride_;
  std::int64_t parts_ = 1;  ///< Of the channels.
};

std::optional<double> depthwise_cycles(const Step& step, const KernelRequest& request) {
  if (!is_depthwise(step, request.plan)) return std::nullopt;
  return ProductSizes(step).multiplications() / static_cast<double>(product_loops(false).lanes);
}

std::unique_ptr<Kernel> make_depthwise(const Step& step, const KernelRequest& request) {
  const MatrixAxes axes = MatrixAxes::of_image(step.output.rank());
  SplitStep split(step);
  if (!axes.row_stride(step.inputs[0])) split.stage_input(0, DType::float32, axes.order());
  RowFormula epilogue = take_epilogue(split, axes, request);
  Depthwise depthwise(split.core, std::move(epilogue), request);
  return with_stages(
      split,
      std::make_unique<DepthwiseConv>(split.core, axes, std::move(depthwise), request.threads),
      request);
}

const AtLoad kRegistration([] {
  product_methods().add("depthwise", {depthwise_cycles, make_depthwise});
});

}  // namespace
}  // namespace tensorkiln::cpu
