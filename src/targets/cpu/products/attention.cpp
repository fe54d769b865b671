// Attention for a few queries of one head at a time, so that the scores never leave the cache.

#include "ops/composite.h"
#include "targets/cpu/products/panels.h"
#include "targets/cpu/products/tiling.h"
#include "targets/cpu/staging.h"
#include "targets/cpu/threads.h"
#include "targets/cpu/tile.h"

namespace tensorkiln::cpu {
namespace {

constexpr std::int64_t kQueriesAtOnce = 24;

/// An operand of four axes: batch, head, row and column.
struct Heads {
  explicit Heads(const Operand& operand)
      : address(operand), dtype(operand.dtype), strides(static_sizes(operand.strides)) {
    if (operand.shape[3] == 1) strides[3] = 1;
  }

  std::byte* start(const Memory& memory, Corner head, std::int64_t row = 0) const {
    const std::int64_t offset = head.row * strides[0] + head.column * strides[1] + row * strides[2];
    return memory.at(address) + offset * bytes_of(dtype);
  }
  OutRows rows(const Memory& memory, Corner head, std::int64_t first = 0) const {
    return {reinterpret_cast<float*>(start(memory, head, first)), strides[2]};
  }

  Address address;
  DType dtype;
  Ints strides;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Step& step, int threads)
      : loops_(row_loops_for(step)),
        scale_(static_cast<float>(step.as<ops::Attention>()->scale)),
        sizes_(static_sizes(step.output.shape)),
        inputs_(map(step.inputs, [](const Operand& input) { return Heads(input); })),
        output_(step.output),
        keys_(loops_for(step), step.inputs[1].shape[3].value(), step.inputs[1].shape[2].value()),
        values_(loops_for(step), keys_.columns(), sizes_[3]),
        // Each part of a head packs the keys and values again.
        parts_(std::min(
            ceil_div(sizes_[2], kQueriesAtOnce),
            threads == 1 ? 1 : ceil_div(std::int64_t{4} * threads, sizes_[0] * sizes_[1]))),
        score_stride_(round_up(keys_.columns(), 16) + 16),
        threads_(threads) {
    const auto take = [&](std::int64_t floats) {
      return std::exchange(room_, room_ + round_up(floats, 16));
    };
    take(keys_.matrix_words());
    values_offset_ = take(values_.matrix_words());
    scores_offset_ = take(kQueriesAtOnce * score_stride_);
    narrow_offset_ =
        take(kQueriesAtOnce * std::max(score_stride_, keys_.left_stride(keys_.depth())));
    mask_offset_ = take(score_stride_);
  }

  std::string name() const override { return fmt::format("attention{}", keys_.type_suffix()); }
  std::int64_t scratch_bytes() const override { return threads_ * room_ * 4; }

  void run(const Memory& memory) override {
    const auto cycles = static_cast<double>(ceil_div(sizes_[2], parts_) * values_offset_) / 8;
    parallel_items(sizes_[0] * sizes_[1] * parts_, cycles, [&](std::int64_t item, int thread) {
      float* room = reinterpret_cast<float*>(memory.scratch) + thread * room_;
      const Corner head{item / parts_ / sizes_[1], item / parts_ % sizes_[1]};
      const OutRows keys = inputs_[1].rows(memory, head);
      const OutRows values = inputs_[2].rows(memory, head);
      keys_.pack({keys.data, inputs_[1].strides[3], keys.stride}, room);
      values_.pack({values.data, values.stride, inputs_[2].strides[3]}, room + values_offset_);
      const Interval queries = part_of(sizes_[2], parts_, item % parts_);
      const std::int64_t blocks = ceil_div(queries.size(), kQueriesAtOnce);
      for (std::int64_t block = 0; block < blocks; ++block) {
        const Interval some = part_of(queries.size(), blocks, block);
        attend(memory, head, queries.begin + some.begin, some.size(), room);
      }
    });
  }

 private:
  /// `held` is the row of the mask that `room` holds as floats; masks often repeat one.
  Mask mask_of(const Memory& memory, Corner head, std::int64_t query, float* room,
               const std::byte*& held) const {
    if (inputs_.size() < 4) return {};
    const Heads& mask = inputs_[3];
    const Tile row{
        mask.start(memory, head, query), mask.dtype, 1, keys_.columns(), 0, mask.strides[3]};
    if (row.is_dense(DType::float32)) return {reinterpret_cast<const float*>(row.data)};
    if (std::exchange(held, row.data) != row.data) row.gather(room);
    return {room, mask.dtype == DType::boolean};
  }

  void attend(const Memory& memory, Corner head, std::int64_t first, std::int64_t count,
              float* room) const {
    const OutRows scores{room + scores_offset_, score_stride_};
    const Rows queries = inputs_[0].rows(memory, head, first).read_only();
    keys_.multiply(keys_.narrowed(queries, {count, keys_.depth()}, room + narrow_offset_), room,
                   scores, count);
    std::array<float, kQueriesAtOnce> totals;
    const std::byte* held = nullptr;
    for (std::int64_t i = 0; i < count; ++i) {
      totals[i] = loops_.weigh_keys(scores[i], keys_.columns(), scale_,
                                    mask_of(memory, head, first + i, room + mask_offset_, held));
    }
    const OutRows out = output_.rows(memory, head, first);
    values_.multiply(
        values_.narrowed(scores.read_only(), {count, values_.depth()}, room + narrow_offset_),
        room + values_offset_, out, count);
    loops_.divide(out, totals.data(), {count, values_.columns()});
  }

  const RowLoops& loops_;
  float scale_;
  Ints sizes_;  ///< Of the output.
  std::vector<Heads> inputs_;
  Heads output_;
  Panels keys_;
  Panels values_;
  std::int64_t parts_;
  std::int64_t score_stride_;
  int threads_;
  // A thread's room, in floats. It starts with the packed keys.
  std::int64_t room_ = 0;
  std::int64_t values_offset_, scores_offset_, narrow_offset_, mask_offset_;
};

std::unique_ptr<Kernel> make_attention(const Step& step, const KernelRequest& request) {
  if (!computes_in_float32(step)) return nullptr;
  const auto has_rows = [](const Operand& x) { return x.shape[3] == 1 || x.strides[3] == 1; };
  SplitStep split(step);
  for (int i = 0; i < 3; ++i) {
    const Operand& input = step.inputs[i];
    const bool suits = has_rows(input) || (i > 0 && input.strides[2] == 1);
    if (!is_plain_input(step, i) || !suits) split.stage_input(i, DType::float32, row_major(4));
  }
  require_bare_output(split, has_rows(step.output), row_major(4));
  return with_stages(split, std::make_unique<AttentionKernel>(split.core, request.threads),
                     request);
}

const AtLoad kRegistration([] {
  own_kernels().add(std::string(ops::Attention::kName), make_attention);
});

}  // namespace
}  // namespace tensorkiln::cpu
