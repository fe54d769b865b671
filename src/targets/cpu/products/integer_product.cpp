#include "targets/cpu/products/integer_product.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ops/conv.h"
#include "plan/memory.h"
#include "targets/cpu/loops/integer_loops.h"
#include "targets/cpu/methods.h"
#include "targets/cpu/products/window_walk.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {
namespace {

/// A block's rows stay in the cache while a block of filters passes them.
constexpr std::int64_t kBlockRows = 4 * kStripRows;
constexpr std::int64_t kBlockFilters = 256;

/// [rows, depth] times [depth, filters], for each group. A convolution has a row for each pixel.
struct Sizes {
  explicit Sizes(const Step& step) {
    const auto* conv = step.as<ops::Conv>();
    const Shape& weights = step.inputs[1].shape;
    groups = conv != nullptr ? conv->groups : 1;
    filters = weights[conv != nullptr ? 0 : 1].value() / groups;
    channels = weights[conv != nullptr ? 1 : 0].value();
    taps = conv != nullptr ? product(conv->window.size) : 1;
    rows = product(step.output.shape).value() / groups / filters;
  }

  bool is_depthwise() const { return groups > 1 && filters == 1 && channels == 1; }
  std::int64_t even_depth() const { return round_up(taps * channels, 2); }
  std::int64_t padded_filters() const { return round_up(filters, panel_width()); }

  std::int64_t groups, filters, channels, taps, rows;
};

/// Depthwise weights as [taps, groups], and others as each group's panels.
Tensor pack(const Tensor& weights, const Sizes& sizes, bool is_conv) {
  AxisOrder order = is_conv ? channels_last(weights.rank()) : AxisOrder{1, 0};
  if (sizes.is_depthwise()) std::rotate(order.begin(), order.begin() + 1, order.end());
  Tensor plain = weights.dense(DType::int8, order);
  if (sizes.is_depthwise()) return plain;

  const std::int64_t width = panel_width();
  const std::int64_t depth = sizes.taps * sizes.channels;
  Tensor packed =
      Tensor::empty(DType::int8, {sizes.groups * sizes.padded_filters() * sizes.even_depth()});
  std::fill_n(packed.as<std::int8_t>(), packed.elements(), 0);
  for (std::int64_t i = 0; i < sizes.groups * sizes.filters; ++i) {
    const std::int64_t place = i / sizes.filters * sizes.padded_filters() + i % sizes.filters;
    const std::int8_t* from = plain.as<std::int8_t>() + i * depth;
    std::int8_t* to =
        packed.as<std::int8_t>() + place / width * width * sizes.even_depth() + place % width * 2;
    for (std::int64_t k = 0; k < depth; ++k) to[k / 2 * 2 * width + k % 2] = from[k];
  }
  return packed;
}

class IntegerProduct final : public Kernel {
 public:
  IntegerProduct(const Step& step, ScalingEpilogue epilogue, const KernelRequest& request)
      : sizes_(step),
        epilogue_(std::move(epilogue)),
        input_(step.inputs[0]),
        output_(step.output),
        gives_int8_(step.output.dtype == DType::int8),
        threads_(request.threads) {
    const auto* conv = step.as<ops::Conv>();
    if (conv != nullptr) walk_.emplace(conv->window, step.inputs[0], step.output);
    if (epilogue_.residual) residual_.emplace(*epilogue_.residual);
    const Tensor weights = request.plan.constant(step.inputs[1]);
    weights_ = request.weights.get(weights, fmt::format("{} in {} groups", name(), sizes_.groups),
                                   [&] { return pack(weights, sizes_, conv != nullptr); });
  }

  std::string name() const override { return walk_ ? "int8 conv" : "int8 matmul"; }
  std::int64_t scratch_bytes() const override { return threads_ * (sums_bytes() + rows_bytes()); }

  void run(const Memory& memory) override {
    if (sizes_.is_depthwise()) {
      return parallel_for(sizes_.rows, sizes_.taps * sizes_.groups,
                          [&](Share share) { run_depthwise(memory, share); });
    }
    const std::int64_t blocks =
        ceil_div(sizes_.rows, kBlockRows) * sizes_.groups * ceil_div(sizes_.filters, kBlockFilters);
    parallel_for(blocks, kBlockRows * sizes_.even_depth() * std::min(sizes_.filters, kBlockFilters),
                 [&](Share share) { run_blocks(memory, share); });
  }

 private:
  std::int64_t sums_bytes() const {
    return round_up(4 * std::max(kBlockRows * kBlockFilters, sizes_.groups), kBufferAlignment);
  }
  std::int64_t rows_bytes() const {
    return round_up(2 * kBlockRows * sizes_.even_depth(), kBufferAlignment);
  }
  std::byte* scratch(const Memory& memory, int thread) const {
    return memory.scratch + thread * (sums_bytes() + rows_bytes());
  }
  static std::int8_t* bytes(const Memory& memory, const Address& address) {
    return reinterpret_cast<std::int8_t*>(memory.at(address));
  }

  void run_depthwise(const Memory& memory, Share share) const {
    auto* sums = reinterpret_cast<std::int32_t*>(scratch(memory, share.thread));
    const std::int64_t channels = sizes_.groups;
    for (std::int64_t row = share.begin; row < share.end; ++row) {
      std::fill_n(sums, channels, 0);
      walk_->for_each_tap(row, [&](std::int64_t tap, std::int64_t source) {
        if (source < 0) return;
        add_products(bytes(memory, input_) + source * channels,
                     weights_->as<std::int8_t>() + tap * channels, sums, channels);
      });
      finish(memory, sums, row, 0, channels);
    }
  }

  void run_blocks(const Memory& memory, Share share) const {
    auto* sums = reinterpret_cast<std::int32_t*>(scratch(memory, share.thread));
    auto* rows = reinterpret_cast<std::int16_t*>(scratch(memory, share.thread) + sums_bytes());
    const std::int64_t depth = sizes_.even_depth();
    const std::int64_t across = ceil_div(sizes_.filters, kBlockFilters);
    // The last strip and an odd depth read beyond what is gathered.
    std::fill_n(rows, kBlockRows * depth, 0);
    for (std::int64_t block = share.begin; block < share.end; ++block) {
      const std::int64_t first_filter = block % across * kBlockFilters;
      const std::int64_t group = block / across % sizes_.groups;
      const std::int64_t first_row = block / across / sizes_.groups * kBlockRows;
      const std::int64_t height = std::min(kBlockRows, sizes_.rows - first_row);
      const std::int64_t width = std::min(kBlockFilters, sizes_.filters - first_filter);
      const bool has_new_rows = block == share.begin || first_filter == 0;
      for (std::int64_t row = 0; has_new_rows && row < height; ++row) {
        gather(memory, first_row + row, group, rows + row * depth);
      }
      const std::int8_t* panels =
          weights_->as<std::int8_t>() + (group * sizes_.padded_filters() + first_filter) * depth;
      for (std::int64_t filter = 0; filter < width; filter += panel_width()) {
        for (std::int64_t row = 0; row < height; row += kStripRows) {
          multiply_strip(rows + row * depth, panels + filter * depth, depth,
                         sums + row * kBlockFilters + filter, kBlockFilters);
        }
      }
      for (std::int64_t row = 0; row < height; ++row) {
        finish(memory, sums + row * kBlockFilters, first_row + row,
               group * sizes_.filters + first_filter, width);
      }
    }
  }

  void gather(const Memory& memory, std::int64_t row, std::int64_t group, std::int16_t* to) const {
    const std::int64_t channels = sizes_.channels;
    const auto take = [&](std::int64_t tap, std::int64_t source) {
      if (source < 0) {
        std::fill_n(to + tap * channels, channels, 0);
      } else {
        convert(bytes(memory, input_) + (source * sizes_.groups + group) * channels,
                to + tap * channels, channels);
      }
    };
    walk_ ? walk_->for_each_tap(row, take) : take(0, row);
  }

  void finish(const Memory& memory, const std::int32_t* sums, std::int64_t row,
              std::int64_t channel, std::int64_t count) const {
    const std::int64_t at = row * sizes_.groups * sizes_.filters + channel;
    const Scaling scaling{&epilogue_.scale[channel],
                          &epilogue_.bias[channel],
                          residual_ ? bytes(memory, *residual_) + at : nullptr,
                          epilogue_.residual_scale,
                          epilogue_.low,
                          epilogue_.high,
                          static_cast<std::int32_t>(epilogue_.zero)};
    gives_int8_ ? scale_sums(sums, scaling, bytes(memory, output_) + at, count)
                : scale_sums(sums, scaling, memory.floats(output_) + at, count);
  }

  Sizes sizes_;
  ScalingEpilogue epilogue_;
  Address input_;
  Address output_;
  std::optional<Address> residual_;
  std::optional<WindowWalk> walk_;
  std::shared_ptr<const Tensor> weights_;
  bool gives_int8_;
  int threads_;
};

/// It is for where oneDNN is absent or would not be exact, and so much slower that none is timed.
std::optional<double> integer_cycles(const Step& step, const KernelRequest&) {
  return reads_integers(step) ? std::optional(ProductSizes(step).multiplications()) : std::nullopt;
}

std::unique_ptr<Kernel> make_integer_product(const Step& step, const KernelRequest& request) {
  const IntegerSplit parts(step, request.plan);
  return with_stages(parts.split,
                     std::make_unique<IntegerProduct>(parts.split.core, parts.epilogue, request),
                     request);
}

const AtLoad kRegistration([] {
  product_methods().add("int8", {integer_cycles, make_integer_product});
});

}  // namespace

IntegerSplit::IntegerSplit(const Step& step, const Plan& plan) : split(step) {
  const int rank = step.output.rank();
  const AxisOrder order = step.as<ops::Conv>() != nullptr ? channels_last(rank) : row_major(rank);
  if (!step.inputs[0].is_dense(order)) split.stage_input(0, DType::int8, order);
  std::optional<ScalingEpilogue> matched = match_scaling_epilogue(plan, step);
  if (matched && (!matched->residual || matched->residual->is_dense(order))) {
    split.core.epilogue = {};
    if (!step.output.is_dense(order)) split.stage_output(step.output.dtype, order);
  } else {
    require_bare_output(split, step.output.is_dense(order), order);
    matched = match_scaling_epilogue(plan, split.core);
  }
  epilogue = std::move(matched).value();
}

}  // namespace tensorkiln::cpu
