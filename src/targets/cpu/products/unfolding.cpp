#include "targets/cpu/products/unfolding.h"

#include "ops/conv.h"

namespace tensorkiln::cpu {

bool lies_in_lines(const Operand& image) {
  const std::int64_t channels = image.shape[1].value();
  return image.dtype == DType::float32 && (channels == 1 || image.strides[1] == 1) &&
         (image.shape.back() == 1 || image.strides.back().value() >= channels);
}

Unfolding::Unfolding(const Step& step)
    : image_stride_(step.inputs[0].strides[0].value()), loops_(&row_loops_for(step)) {
  const Operand& image = step.inputs[0];
  const ops::Window window = step.as<ops::Conv>()->window.with_rank(3);
  const std::int64_t channels = step.inputs[1].shape[1].value();
  for (int i = 0; i < 3; ++i) {
    const int axis = image.rank() - 3 + i;
    axes_[i] = {1, 1, window.stride[i], window.pad_before[i], channels};
    if (axis < 2) continue;
    axes_[i].size = image.shape[axis].value();
    axes_[i].results = step.output.shape[axis].value();
    if (axes_[i].size > 1) axes_[i].floats = image.strides[axis].value();
  }
  const Axis& x = axes_[2];
  line_length_ = (x.size - 1) * x.floats + channels;
  const std::int64_t joined = x.floats == channels && window.dilation[2] == 1 ? window.size[2] : 1;
  for (std::int64_t tap = 0; tap < product(window.size); tap += joined) {
    const std::int64_t line = tap / window.size[2];
    runs_.push_back({line / window.size[1] * window.dilation[0],
                     line % window.size[1] * window.dilation[1],
                     tap % window.size[2] * window.dilation[2] * x.floats,
                     {tap * channels, (tap + joined) * channels}});
  }
}

Rows Unfolding::copy(const float* image, Interval rows, Interval depth, OutRows to) const {
  const auto& [z, y, x] = axes_;
  const std::int64_t run_length = runs_[0].depth.size();
  const auto first_run = runs_.begin() + depth.begin / run_length;
  const auto last_run = runs_.begin() + ceil_div(depth.end, run_length);
  for (std::int64_t row = rows.begin, pixels = 0; row < rows.end; row += pixels) {
    const std::int64_t column = row % x.results;
    const std::int64_t line = row / x.results;
    const std::int64_t top = line % y.results * y.stride - y.padding;
    const std::int64_t front = line / y.results % z.results * z.stride - z.padding;
    const float* own = image + line / y.results / z.results * image_stride_;
    pixels = std::min(x.results - column, rows.end - row);
    for (auto run = first_run; run != last_run; ++run) {
      const Interval part{std::max(run->depth.begin, depth.begin),
                          std::min(run->depth.end, depth.end)};
      const std::int64_t at_z = front + run->z;
      const std::int64_t at_y = top + run->y;
      const bool exists = at_z >= 0 && at_z < z.size && at_y >= 0 && at_y < y.size;
      loops_->copy_pieces(
          {exists ? own + at_z * z.floats + at_y * y.floats : nullptr, line_length_,
           (column * x.stride - x.padding) * x.floats + run->from + part.begin - run->depth.begin,
           x.stride * x.floats},
          to.from(row - rows.begin, 0), part.begin - depth.begin, {pixels, part.size()});
    }
  }
  // The rest of the last word.
  if (loops_->narrow != nullptr && depth.size() % 2 == 1) {
    loops_->copy_pieces({}, to, depth.size(), {rows.size(), 1});
  }
  return to.read_only();
}

}  // namespace tensorkiln::cpu
