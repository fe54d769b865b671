// A depthwise convolution does so little with each element that it waits for memory. In a chain it
// gets its lines from the convolution before it, and hands them on, while they are in the cache.

#include "targets/cpu/products/chain.h"

#include "ops/conv.h"
#include "targets/cpu/methods.h"
#include "targets/cpu/products/depthwise.h"
#include "targets/cpu/products/panels.h"
#include "targets/cpu/products/unfolding.h"
#include "targets/cpu/stopwatch.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {
namespace {

/// They are read again for every line, so they must stay in the second-level cache.
constexpr std::int64_t kMostLinkWeights = std::int64_t{96} << 10;
/// A thread's part of a smaller image stays in the cache anyway.
constexpr std::int64_t kFewestChainedElements = std::int64_t{32} << 10;
/// Fewer pixels than this are too few for a product.
constexpr std::int64_t kShortestLine = 12;

const MatrixAxes kPixels = MatrixAxes::of_image(4);

/// The fewest parts of each image that keep all threads busy.
std::int64_t count_bands(const Shape& output, std::int64_t threads) {
  return std::min(output[2].value(), threads / std::gcd(output[0].value(), threads));
}

bool chain_pays(const Step& depthwise, int threads) {
  const Ints image = static_sizes(depthwise.inputs[0].shape);
  const ops::Window& window = depthwise.as<ops::Conv>()->window;
  // Neighbouring bands both compute the lines between them.
  const std::int64_t lines_done_twice =
      (count_bands(depthwise.output.shape, threads) - 1) *
      ((window.size[0] - 1) * window.dilation[0] + 1 - window.stride[0]);
  return image[3] >= kShortestLine && product(image) >= kFewestChainedElements * threads &&
         lines_done_twice * 5 <= image[2];
}

/// A convolution with few weights, a line of results at a time.
class Link {
 public:
  static bool takes(const Step& step, const KernelRequest& request) {
    const auto* conv = step.as<ops::Conv>();
    return conv != nullptr && conv->groups == 1 && step.output.rank() == 4 &&
           multiplies_floats(step) && step.prologue.empty() && !has_empty_operand(step) &&
           request.plan.is_constant(step.inputs[1]) && lies_in_lines(step.inputs[0]) &&
           product(step.inputs[1].shape).value() <= kMostLinkWeights &&
           (conv->window.is_point() || step.inputs[0].shape[1].value() < 16);
  }

  Link(const Step& step, RowFormula epilogue, const KernelRequest& request)
      : panels_(loops_for(step), ProductSizes(step).depth, ProductSizes(step).columns),
        weights_(packed_weights(step, panels_, request)),
        epilogue_(std::move(epilogue)),
        pixels_(step.output.shape[3].value()) {}

  std::int64_t depth() const { return panels_.depth(); }
  std::int64_t room() const { return pixels_ * panels_.left_stride(depth()); }
  std::string_view type_suffix() const { return panels_.type_suffix(); }

  OutRows left_in(float* room) const { return panels_.left_in(room, depth()); }
  Rows narrowed(Rows left, float* room) const {
    return panels_.narrowed(left, {pixels_, depth()}, room);
  }
  bool takes_bfloat16() const { return panels_.loops().per_word == 2; }

  /// Lines are numbered through the batch. `left` has the products' type.
  void compute(const Memory& memory, std::int64_t line, Rows left, OutRows out) const {
    panels_.multiply(left, weights_->as<float>(), out, pixels_,
                     epilogue_.head(memory).from(line * pixels_, 0));
    epilogue_.apply_tail(memory, {line * pixels_, 0}, out, {pixels_, panels_.columns()});
  }

 private:
  Panels panels_;
  std::shared_ptr<const Tensor> weights_;
  RowFormula epilogue_;
  std::int64_t pixels_;
};

class ChainKernel final : public Kernel {
 public:
  ChainKernel(std::span<const Step> steps, std::optional<Link> before, Depthwise depthwise,
              std::optional<Link> after, int threads)
      : before_(std::move(before)),
        depthwise_(std::move(depthwise)),
        after_(std::move(after)),
        input_(steps.front().inputs[0]),
        output_(steps.back().output),
        input_stride_(kPixels.row_stride(steps.front().inputs[0]).value_or(0)),
        output_stride_(kPixels.row_stride(steps.back().output).value()),
        images_(steps.back().output.shape[0].value()),
        bands_(count_bands(steps.back().output.shape, threads)),
        pixel_stride_(round_up(depthwise_.channels(), 16)),
        threads_(threads) {
    if (after_ && after_->takes_bfloat16()) depthwise_.prefer_bfloat16();
    const std::int64_t width = depthwise_.input_size().columns;
    if (before_ && (!as_matrix_product(steps[0]) || !kPixels.row_stride(steps[0].inputs[0]))) {
      unfolding_.emplace(steps[0]);
    }
    line_offset_ = before_ ? depthwise_.span() * width * pixel_stride_ : 0;
    link_offset_ = line_offset_ + (after_ ? depthwise_.output_size().columns * pixel_stride_ : 0);
    room_ = link_offset_ + std::max(before_ ? before_->room() : 0, after_ ? after_->room() : 0);
  }

  std::string name() const override {
    return fmt::format("chain{}", (before_ ? before_ : after_)->type_suffix());
  }
  std::int64_t scratch_bytes() const override { return threads_ * room_ * 4; }

  void run(const Memory& memory) override { run(memory, nullptr); }

  std::vector<double> run_timed(const Memory& memory) override {
    Shares shares{};
    const Stopwatch whole;
    run(memory, &shares);
    const double scale = whole.seconds() / std::max(shares[0] + shares[1] + shares[2], 1e-12);
    return map(std::span(shares.begin() + (before_ ? 0 : 1), shares.end() - (after_ ? 0 : 1)),
               [&](double share) { return share * scale; });
  }

 private:
  /// The seconds that each of the three convolutions takes in the first band.
  using Shares = std::array<double, 3>;

  void run(const Memory& memory, Shares* shares) const {
    const std::int64_t height = depthwise_.output_size().rows;
    const std::int64_t rows_of_a_band = height / bands_;
    const double cycles = depthwise_.line_cycles() * static_cast<double>(rows_of_a_band);
    parallel_items(images_ * bands_, cycles, [&](std::int64_t item, int thread) {
      run_band(memory, item / bands_, part_of(height, bands_, item % bands_),
               reinterpret_cast<float*>(memory.scratch) + thread * room_,
               item == 0 ? shares : nullptr);
    });
  }

  void run_before(const Memory& memory, std::int64_t line, float* to, float* room) const {
    const std::int64_t width = depthwise_.input_size().columns;
    const Rows input{memory.floats(input_), input_stride_};
    const Rows left = unfolding_ ? unfolding_->copy(input.data, {line * width, (line + 1) * width},
                                                    {0, before_->depth()}, before_->left_in(room))
                                 : before_->narrowed(input.from(line * width, 0), room);
    before_->compute(memory, line, left, {to, pixel_stride_});
  }

  void run_band(const Memory& memory, std::int64_t image, Interval band, float* room,
                Shares* shares) const {
    const Extent in = depthwise_.input_size();
    const Extent out = depthwise_.output_size();
    const auto timed = [&](int part, const auto& work) {
      if (shares == nullptr) return work();
      const Stopwatch stopwatch;
      work();
      (*shares)[part] += stopwatch.seconds();
    };
    // The lines under the window take turns in a ring.
    const auto input_line = [&](std::int64_t y) {
      return before_ ? room + y % depthwise_.span() * in.columns * pixel_stride_
                     : memory.floats(input_) + (image * in.rows + y) * in.columns * input_stride_;
    };
    const bool narrows = depthwise_.gives_bfloat16();
    std::int64_t next = 0;
    for (std::int64_t y = band.begin; y < band.end; ++y) {
      const std::int64_t end = std::min(depthwise_.top(y) + depthwise_.span(), in.rows);
      for (next = std::max(next, depthwise_.top(y)); before_ && next < end; ++next) {
        timed(0, [&] {
          run_before(memory, image * in.rows + next, input_line(next), room + link_offset_);
        });
      }
      const std::int64_t line = image * out.rows + y;
      const OutRows result =
          OutRows{memory.floats(output_), output_stride_}.from(line * out.columns, 0);
      const OutRows middle = narrows  ? after_->left_in(room + link_offset_)
                             : after_ ? OutRows{room + line_offset_, pixel_stride_}
                                      : result;
      timed(1, [&] {
        depthwise_.compute(memory, image, y, {0, depthwise_.channels()}, input_line,
                           before_ ? pixel_stride_ : input_stride_, middle);
      });
      if (!after_) continue;
      timed(2, [&] {
        const Rows left = middle.read_only();
        after_->compute(memory, line, narrows ? left : after_->narrowed(left, room + link_offset_),
                        result);
      });
    }
  }

  std::optional<Link> before_;
  Depthwise depthwise_;
  std::optional<Link> after_;
  std::optional<Unfolding> unfolding_;
  Address input_;
  Address output_;
  std::int64_t input_stride_, output_stride_;
  std::int64_t images_, bands_;
  std::int64_t pixel_stride_;
  int threads_;
  // A thread's room, in floats: the ring, the depthwise results, a link's left matrix.
  std::int64_t line_offset_, link_offset_, room_;
};

/// Whether `reader` alone reads what `writer` gives, and as it was written.
bool hands_on(const Step& writer, const Step& reader, const Ints& readers, const Plan& plan) {
  const Operand& given = writer.output;
  const Operand& taken = reader.inputs[0];
  return plan.buffers[given.buffer].kind == Buffer::Kind::scratch && readers[given.buffer] == 1 &&
         given.dtype == DType::float32 && taken.buffer == given.buffer &&
         taken.offset == given.offset && taken.shape == given.shape &&
         taken.strides == given.strides;
}

}  // namespace

Chain make_chain(std::span<const Step> steps, const Ints& readers, const KernelRequest& request) {
  const Plan& plan = request.plan;
  const std::size_t middle = is_depthwise(steps[0], plan) ? 0 : 1;
  if (middle >= steps.size() || !is_depthwise(steps[middle], plan)) return {};
  const Step& depthwise = steps[middle];
  if (depthwise.output.rank() != 4 || has_empty_operand(depthwise)) return {};
  if (request.preferred.empty() ? !chain_pays(depthwise, request.threads)
                                : request.preferred != "chain")
    return {};
  const auto epilogue_of = [&](const Step& step) {
    return RowFormula::match(step, step.epilogue, kPixels, step.output.shape[1].value(), request);
  };
  const auto link_of = [&](const Step& step) -> std::optional<Link> {
    std::optional<RowFormula> epilogue =
        Link::takes(step, request) ? epilogue_of(step) : std::nullopt;
    return epilogue ? std::optional<Link>({step, std::move(*epilogue), request}) : std::nullopt;
  };
  std::optional<Link> before;
  if (middle == 1 && hands_on(steps[0], depthwise, readers, plan)) before = link_of(steps[0]);
  if (middle == 1 ? !before : !kPixels.row_stride(depthwise.inputs[0])) return {};

  std::optional<Link> after;
  if (const Step* next = middle + 1 < steps.size() ? &steps[middle + 1] : nullptr;
      next != nullptr && as_matrix_product(*next) && hands_on(depthwise, *next, readers, plan) &&
      next->output.rank() == 4 && kPixels.row_stride(next->output)) {
    after = link_of(*next);
  }
  std::optional<RowFormula> epilogue = epilogue_of(depthwise);
  if (!epilogue || (!after && (!before || !kPixels.row_stride(depthwise.output)))) return {};
  steps = steps.first(middle + (after ? 2 : 1));
  return {std::make_unique<ChainKernel>(steps, std::move(before),
                                        Depthwise(depthwise, std::move(*epilogue), request),
                                        std::move(after), request.threads),
          steps.size()};
}

}  // namespace tensorkiln::cpu
