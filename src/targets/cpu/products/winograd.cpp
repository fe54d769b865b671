// 3 x 3 convolutions by Winograd's method, which takes 16 multiplications for 2 x 2 results, or 36
// for 4 x 4, where the plain way takes 36 or 144.

#include <cmath>

#include "ops/conv.h"
#include "targets/cpu/loops/window_loops.h"
#include "targets/cpu/methods.h"
#include "targets/cpu/pages.h"
#include "targets/cpu/products/panels.h"
#include "targets/cpu/products/tiling.h"
#include "targets/cpu/staging.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {
namespace {

/// The patches of a tile, in both their forms, should stay in the second-level cache.
constexpr std::int64_t kTileWords = std::int64_t{192} << 10;
/// With fewer patches a tile would wait for its weights.
constexpr std::int64_t kFewestPatches = 48;
/// The transformed weights are up to 4 times the size, and beyond this cost more than they save.
constexpr std::int64_t kMostWeightBytes = std::int64_t{17} << 20;

/// By panel, then by place: a panel of the matrix [channels, filters].
Tensor transformed_weights(const Tensor& source, const Panels& panels, const WinogradLoops& loops,
                           std::int64_t places) {
  constexpr std::int64_t kChannelsAtOnce = 16;
  const Tensor plain = source.dense(DType::float32);
  Tensor packed = allocate_pages(places * panels.matrix_words() * 4);
  const std::int64_t width = panels.width();
  const std::int64_t chunk = kChannelsAtOnce * width;
  std::vector<float> taps(9 * chunk);
  std::vector<float> results(places * chunk);
  for (std::int64_t panel = 0; panel < panels.count(); ++panel) {
    std::fill(taps.begin(), taps.end(), 0.0F);
    for (std::int64_t first = 0; first < panels.depth(); first += kChannelsAtOnce) {
      const std::int64_t channels = std::min(kChannelsAtOnce, panels.depth() - first);
      const Rows filters =
          Rows{plain.as<float>(), panels.depth() * 9}.from(panel * width, first * 9);
      row_loops().transpose(filters, {taps.data(), width},
                            {panels.columns_in(panel), channels * 9});
      for (std::int64_t c = 0; c < channels; ++c) {
        loops.transform_weights({&taps[c * 9 * width], width}, width, {&results[c * width], chunk});
      }
      for (std::int64_t place = 0; place < places; ++place) {
        float* to = packed.as<float>() + (panel * places + place) * panels.panel_words();
        panels.pack({&results[place * chunk], width, 1}, 0, 0, channels,
                    to + panels.words(first) * width);
      }
    }
  }
  return packed;
}

class WinogradConv final : public Kernel {
 public:
  WinogradConv(const Step& step, int m, RowFormula epilogue, const KernelRequest& request)
      : m_(m),
        places_(std::int64_t{m + 2} * (m + 2)),
        panels_(loops_for(step), step.inputs[0].shape[1].value(), step.output.shape[1].value()),
        loops_(winograd_loops(m, panels_.loops().per_word)),
        input_(step.inputs[0]),
        output_(step.output),
        padding_(step.as<ops::Conv>()->window.pad_before),
        grid_{ceil_div(output_.size.rows, m), ceil_div(output_.size.columns, m)},
        epilogue_(std::move(epilogue)),
        patch_stride_(panels_.left_stride(panels_.depth())),
        tiling_(1, {step.output.shape[0].value() * grid_.rows * grid_.columns, panels_.count()},
                {std::max(kFewestPatches, kTileWords / places_ / (patch_stride_ + panels_.width())),
                 panels_.count()},
                false, request.threads, [&](Extent tile) { return tile_cycles(tile); }),
        // A cache line more, so that the places of a patch fall into different sets of the cache.
        left_place_(round_up(tiling_.most_rows() * patch_stride_, 32) + 16),
        sum_place_(round_up(tiling_.most_rows() * panels_.width(), 32) + 16),
        threads_(request.threads) {
    const Tensor source = request.plan.constant(step.inputs[1]);
    weights_ = request.weights.get(source, fmt::format("winograd {} {}", m, panels_.name()), [&] {
      return transformed_weights(source, panels_, loops_, places_);
    });
  }

  std::string name() const override {
    return fmt::format("winograd {0}x{0}{1}", m_, panels_.type_suffix());
  }
  std::int64_t scratch_bytes() const override { return threads_ * room() * 4; }

  void run(const Memory& memory) override {
    parallel_items(tiling_.count(), tiling_.tile_cycles(), [&](std::int64_t item, int thread) {
      run_tile(memory, tiling_[item], reinterpret_cast<float*>(memory.scratch) + thread * room());
    });
  }

 private:
  struct Image {
    explicit Image(const Operand& operand)
        : address(operand),
          size{operand.shape[2].value(), operand.shape[3].value()},
          stride(MatrixAxes::of_image(4).row_stride(operand).value()) {}

    OutRows in(const Memory& memory) const { return {memory.floats(address), stride}; }

    Address address;
    Extent size;
    std::int64_t stride;
  };

  std::int64_t room() const { return places_ * (left_place_ + sum_place_); }

  double tile_cycles(Extent tile) const {
    const auto patches = static_cast<double>(tile.rows);
    const auto columns = static_cast<double>(tile.columns * panels_.width());
    const auto lanes = static_cast<double>(panels_.loops().lanes);
    const double per_word = patches * (columns + 8) / lanes + columns * 0.3;
    return per_word * static_cast<double>(places_ * panels_.words(panels_.depth()));
  }

  Patch patch_of(std::int64_t index, const Image& image, int side, Extent padding) const {
    const std::int64_t line = index / grid_.columns;
    const std::int64_t y = line % grid_.rows * m_ - padding.rows;
    const std::int64_t x = index % grid_.columns * m_ - padding.columns;
    const auto within = [&](std::int64_t n) {
      return static_cast<int>(std::clamp<std::int64_t>(n, 0, side));
    };
    const auto [height, width] = image.size;
    return {(line / grid_.rows * height + y) * width + x,
            width,
            within(-y),
            within(height - y),
            within(-x),
            within(width - x)};
  }

  void run_tile(const Memory& memory, const Tiling::Tile& tile, float* room) const {
    const OutRows left{room, left_place_};
    const OutRows sums{room + places_ * left_place_, sum_place_};
    for (std::int64_t i = 0; i < tile.rows.size(); ++i) {
      loops_.to_places(input_.in(memory).read_only(),
                       patch_of(tile.rows.begin + i, input_, m_ + 2, {padding_[0], padding_[1]}),
                       panels_.depth(), left.from(0, i * patch_stride_));
    }
    const std::int64_t width = panels_.width();
    for (std::int64_t panel = tile.panels.begin; panel < tile.panels.end; ++panel) {
      const Rows weights{weights_->as<float>() + panel * places_ * panels_.panel_words(),
                         panels_.panel_words()};
      for (std::int64_t place = 0; place < places_; ++place) {
        panels_.loops().multiply({.left = {left[place], patch_stride_},
                                  .panel = {weights[place], width},
                                  .out = {sums[place], width},
                                  .extent = {tile.rows.size(), panels_.columns_in(panel)},
                                  .depth = panels_.words(panels_.depth()),
                                  .next_panel = weights[place + 1]});
      }
      for (std::int64_t i = 0; i < tile.rows.size(); ++i) {
        store_patch(memory, tile.rows.begin + i, panel, sums.from(0, i * width).read_only());
      }
    }
  }

  void store_patch(const Memory& memory, std::int64_t index, std::int64_t panel, Rows sums) const {
    const Patch patch = patch_of(index, output_, m_, {});
    const std::int64_t first = panel * panels_.width();
    const std::int64_t columns = panels_.columns_in(panel);
    const OutRows out = output_.in(memory).from(0, first);
    loops_.to_results(sums, columns, patch, out, epilogue_.head(memory).from(0, first));
    for (std::int64_t y = 0; epilogue_.has_tail() && y < patch.y_end; ++y) {
      const std::int64_t row = patch.corner + y * patch.width;
      epilogue_.apply_tail(memory, {row, first}, out.from(row, 0), {patch.x_end, columns});
    }
  }

  int m_;
  std::int64_t places_;
  Panels panels_;
  const WinogradLoops& loops_;
  Image input_;
  Image output_;
  Ints padding_;
  Extent grid_;  ///< The patches of one image.
  RowFormula epilogue_;
  std::int64_t patch_stride_;
  Tiling tiling_;
  std::int64_t left_place_;
  std::int64_t sum_place_;
  int threads_;
  std::shared_ptr<const Tensor> weights_;
};

/// Whether the first filter is made of whole numbers. Such weights count or compare, and their user
/// expects exact results.
bool starts_with_whole_numbers(Tensor weights) {
  weights.sizes[0] = 1;
  const Tensor filter = weights.dense(DType::float32);
  return all_of(std::span(filter.as<float>(), filter.elements()),
                [](float weight) { return weight == std::round(weight); });
}

template <int m>
std::optional<double> winograd_cycles(const Step& step, const KernelRequest& request) {
  const auto* conv = step.as<ops::Conv>();
  // Infinity would turn into NaN, and NaN would spread over its patch.
  if (conv == nullptr || request.numerics.strict_nan || !multiplies_floats(step)) return {};
  const ops::Window& window = conv->window;
  if (window.size != Ints{3, 3} || !all_equal(window.stride, 1) || !all_equal(window.dilation, 1) ||
      conv->groups != 1 || !request.plan.is_constant(step.inputs[1])) {
    return {};
  }
  const Ints sizes = static_sizes(step.output.shape);
  const std::int64_t channels = step.inputs[0].shape[1].value();
  const ProductLoops& loops = loops_for(step);
  const std::int64_t places = std::int64_t{m + 2} * (m + 2);
  const std::int64_t words = ceil_div(channels, loops.per_word);
  if (std::min(channels, sizes[1]) < 16) return {};
  if (places * words * sizes[1] * 4 > kMostWeightBytes) return {};
  // The larger patch rounds more, which bfloat16 cannot afford.
  if (m == 4 &&
      (loops.per_word > 1 || starts_with_whole_numbers(request.plan.constant(step.inputs[1]))))
    return {};
  const std::int64_t patches = sizes[0] * ceil_div(sizes[2], m) * ceil_div(sizes[3], m);
  const std::int64_t vectors = ceil_div(sizes[1], loops.lanes);
  const std::int64_t transforms = 7 * (ceil_div(channels, loops.lanes) + vectors);
  return static_cast<double>(places * ((patches + 8) * words * vectors + patches * transforms));
}

template <int m>
std::unique_ptr<Kernel> make_winograd(const Step& step, const KernelRequest& request) {
  const MatrixAxes axes = MatrixAxes::of_image(4);
  SplitStep split(step);
  if (!axes.row_stride(step.inputs[0])) split.stage_input(0, DType::float32, axes.order());
  RowFormula epilogue = take_epilogue(split, axes, request);
  return with_stages(
      split, std::make_unique<WinogradConv>(split.core, m, std::move(epilogue), request), request);
}

const AtLoad kRegistration([] {
  product_methods().add("winograd 2x2", {winograd_cycles<2>, make_winograd<2>});
  product_methods().add("winograd 4x4", {winograd_cycles<4>, make_winograd<4>});
});

}  // namespace
}  // namespace tensorkiln::cpu
