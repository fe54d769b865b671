// Any convolution or matmul as matrix products, a tile of results at a time.

#include "ops/conv.h"
#include "targets/cpu/methods.h"
#include "targets/cpu/products/panels.h"
#include "targets/cpu/products/unfolding.h"
#include "targets/cpu/staging.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {
namespace {

// A block of the left matrix, two panels and a tile of results share the second-level cache.
constexpr std::int64_t kTileRows = 200;
constexpr std::int64_t kTileColumns = 384;
constexpr std::int64_t kBlockWords = 384;

MatrixAxes axes_of(const Step& step) {
  const int rank = step.output.rank();
  return step.as<ops::Conv>() != nullptr ? MatrixAxes::of_image(rank)
                                         : MatrixAxes::of_last_axis(rank);
}

/// Where the matrices of an operand lie.
struct Matrices {
  Address address;
  std::int64_t batch_stride, row_stride, column_stride;

  Matrices(const Operand& operand, const MatrixProduct::Matrix& matrix)
      : address(operand),
        batch_stride(matrix.batch_stride.value()),
        row_stride(matrix.row_stride.value()),
        column_stride(matrix.column_stride.value()) {}

  StridedMatrix at(const Memory& memory, std::int64_t index) const {
    return {memory.floats(address) + index * batch_stride, row_stride, column_stride};
  }
};

std::optional<MatrixProduct::Matrix> left_in_rows(const Step& step) {
  const std::optional<MatrixProduct> product = as_matrix_product(step);
  const auto matrix = product ? product->matrix(step.inputs[0]) : std::nullopt;
  const bool suits = matrix && matrix->column_stride == 1 && step.inputs[0].dtype == DType::float32;
  return suits ? matrix : std::nullopt;
}

std::optional<MatrixProduct::Matrix> right_in_lines(const Step& step) {
  const Operand& right = step.inputs[1];
  if (right.dtype != DType::float32) return std::nullopt;
  if (step.as<ops::Conv>() != nullptr) {
    if (!right.is_dense(channels_last(right.rank()))) return std::nullopt;
    const ProductSizes sizes(step);
    return {{sizes.depth * sizes.columns, 1, sizes.depth}};
  }
  const auto matrix = as_matrix_product(step).value().weights(step);
  return matrix && (matrix->row_stride == 1 || matrix->column_stride == 1) ? matrix : std::nullopt;
}

class TiledProduct final : public Kernel {
 public:
  TiledProduct(const Step& step, std::optional<RowFormula> prologue, RowFormula epilogue,
               const KernelRequest& request)
      : sizes_(step),
        is_conv_(step.as<ops::Conv>() != nullptr),
        panels_(loops_for(step), sizes_.depth, sizes_.columns),
        block_depth_(even_block_depth()),
        left_(step.inputs[0],
              left_in_rows(step).value_or(MatrixProduct::Matrix{step.inputs[1].shape[1], 0, 1})),
        unfolding_(left_in_rows(step) ? std::nullopt : std::optional<Unfolding>(step)),
        prologue_(std::move(prologue)),
        epilogue_(std::move(epilogue)),
        output_(step.output),
        output_stride_(axes_of(step).row_stride(step.output).value()),
        tiling_(sizes_.matrices, {sizes_.rows, panels_.count()},
                {kTileRows, std::max<std::int64_t>(1, kTileColumns / panels_.width())},
                sizes_.columns > sizes_.rows, request.threads,
                [&](Extent tile) { return tile_cycles(tile); }),
        threads_(request.threads) {
    if (request.plan.is_constant(step.inputs[1])) {
      packed_ = packed_weights(step, panels_, request);
    } else {
      right_.emplace(step.inputs[1], right_in_lines(step).value());
    }
    wide_stride_ = round_up(block_depth_, 16) + 16;
    const std::int64_t block = tiling_.most_rows() * wide_stride_;
    wide_offset_ = unfolding_ || panels_.loops().per_word > 1 ? block : 0;
    panel_offset_ = wide_offset_ + (prologue_ ? block : 0);
    room_ = panel_offset_ + (right_ ? round_up(block_depth_ * panels_.width(), 16) : 0);
  }

  std::string name() const override { return fmt::format("tiled{}", panels_.type_suffix()); }
  std::int64_t scratch_bytes() const override { return threads_ * room_ * 4; }

  void run(const Memory& memory) override {
    parallel_items(tiling_.count(), tiling_.tile_cycles(), [&](std::int64_t item, int thread) {
      run_tile(memory, tiling_[item], reinterpret_cast<float*>(memory.scratch) + thread * room_);
    });
  }

 private:
  std::int64_t even_block_depth() const {
    const std::int64_t blocks = ceil_div(panels_.words(sizes_.depth), kBlockWords);
    return blocks == 1 ? sizes_.depth : round_up(ceil_div(sizes_.depth, blocks), 32);
  }

  /// Multiplying, then what fetching each operand adds to that.
  double tile_cycles(Extent tile) const {
    const auto rows = static_cast<double>(tile.rows);
    const auto columns = static_cast<double>(tile.columns * panels_.width());
    const bool weights_stay_near = panels_.matrix_words() < 64 * 1024;
    const double per_word = rows * columns / static_cast<double>(panels_.loops().lanes) +
                            columns * (weights_stay_near ? 0.04 : 0.15) +
                            rows * (unfolding_ || prologue_ ? 2 : 1);
    return per_word * static_cast<double>(panels_.words(sizes_.depth)) + 500;
  }

  Rows left_block(const Memory& memory, const Tiling::Tile& tile, Interval depth,
                  float* room) const {
    const StridedMatrix matrix = left_.at(memory, tile.matrix);
    const Extent extent{tile.rows.size(), depth.size()};
    const OutRows staged = panels_.left_in(room, depth.size());
    if (unfolding_) return unfolding_->copy(matrix.data, tile.rows, depth, staged);
    const Corner corner{tile.rows.begin, depth.begin};
    const Rows left = Rows{matrix.data, matrix.row_stride}.from(corner.row, corner.column);
    if (!prologue_) return panels_.narrowed(left, extent, room);
    return prologue_->apply(memory, corner, left, {room + wide_offset_, wide_stride_}, extent,
                            staged);
  }

  const float* packed_panel(std::int64_t matrix, std::int64_t panel, std::int64_t depth) const {
    return packed_->as<float>() + matrix * panels_.matrix_words() + panel * panels_.panel_words() +
           panels_.words(depth) * panels_.width();
  }

  /// The weights that follow these: in this tile, or else most likely in the next.
  const float* next_panel(const Tiling::Tile& tile, std::int64_t panel, Interval depth) const {
    if (panel + 1 < tile.panels.end) return packed_panel(tile.matrix, panel + 1, depth.begin);
    if (depth.end < sizes_.depth) return packed_panel(tile.matrix, tile.panels.begin, depth.end);
    return panel + 1 < panels_.count() ? packed_panel(tile.matrix, panel + 1, 0) : nullptr;
  }

  void run_tile(const Memory& memory, const Tiling::Tile& tile, float* room) const {
    const OutRows output{memory.floats(output_), output_stride_};
    const Finish head = epilogue_.head(memory);
    for (std::int64_t k = 0; k < sizes_.depth; k += block_depth_) {
      const Interval depth{k, std::min(k + block_depth_, sizes_.depth)};
      const bool is_last = depth.end == sizes_.depth;
      Block block{.left = left_block(memory, tile, depth, room),
                  .panel = {room + panel_offset_, panels_.width()},
                  .depth = panels_.words(depth.size()),
                  .adds = k > 0};
      for (std::int64_t panel = tile.panels.begin; panel < tile.panels.end; ++panel) {
        if (right_) {
          panels_.pack(right_->at(memory, tile.matrix), panel, k, depth.size(),
                       room + panel_offset_);
        } else {
          block.panel.data = packed_panel(tile.matrix, panel, k);
          block.next_panel = next_panel(tile, panel, depth);
        }
        const Corner corner{
            tile.rows.begin + (is_conv_ ? 0 : tile.matrix * sizes_.rows),
            panel * panels_.width() + (is_conv_ ? tile.matrix * sizes_.columns : 0)};
        block.out = output.from(corner.row, corner.column);
        block.extent = {tile.rows.size(), panels_.columns_in(panel)};
        if (is_last) block.finish = head.from(corner.row, corner.column);
        panels_.loops().multiply(block);
        if (is_last) epilogue_.apply_tail(memory, corner, block.out, block.extent);
      }
    }
  }

  ProductSizes sizes_;
  bool is_conv_;
  Panels panels_;
  std::int64_t block_depth_;
  Matrices left_;
  std::optional<Unfolding> unfolding_;
  std::optional<RowFormula> prologue_;
  std::shared_ptr<const Tensor> packed_;
  std::optional<Matrices> right_;  ///< If it is not packed ahead of time.
  RowFormula epilogue_;
  Address output_;
  std::int64_t output_stride_;
  Tiling tiling_;
  int threads_;
  // A thread's room, in floats: the left block in the loops' type, a prologue's, and a panel.
  std::int64_t wide_stride_, wide_offset_, panel_offset_, room_;
};

std::optional<double> tiled_cycles(const Step& step, const KernelRequest&) {
  if (!multiplies_floats(step)) return std::nullopt;
  const ProductSizes sizes(step);
  const ProductLoops& loops = loops_for(step);
  const auto vectors = static_cast<double>(ceil_div(sizes.columns, loops.lanes));
  const auto words = static_cast<double>(ceil_div(sizes.depth, loops.per_word));
  return static_cast<double>(sizes.matrices * sizes.rows) * (vectors * (words + 2) + words / 4);
}

std::unique_ptr<Kernel> make_tiled(const Step& step, const KernelRequest& request) {
  const MatrixAxes axes = axes_of(step);
  const bool is_conv = step.as<ops::Conv>() != nullptr;
  SplitStep split(step);
  std::optional<RowFormula> prologue;
  if (left_in_rows(step) && !step.prologue.empty()) {
    prologue = RowFormula::match(step, step.prologue, axes, ProductSizes(step).depth, request);
  }
  const bool is_readable = left_in_rows(step) || (is_conv && lies_in_lines(step.inputs[0]));
  if (!is_readable || (!step.prologue.empty() && !prologue)) {
    split.stage_input(0, DType::float32, axes.order());
  }
  if (!request.plan.is_constant(step.inputs[1]) && !right_in_lines(step)) {
    split.stage_input(1, DType::float32, is_conv ? axes.order() : row_major(step.inputs[1].rank()));
  }
  RowFormula epilogue = take_epilogue(split, axes, request);
  return with_stages(
      split,
      std::make_unique<TiledProduct>(split.core, std::move(prologue), std::move(epilogue), request),
      request);
}

const AtLoad kRegistration([] { product_methods().add("tiled", {tiled_cycles, make_tiled}); });

}  // namespace
}  // namespace tensorkiln::cpu
