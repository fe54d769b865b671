#include "targets/cpu/products/panels.h"

#include "ops/conv.h"
#include "targets/cpu/pages.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {

Panels::Panels(const ProductLoops& loops, std::int64_t depth, std::int64_t columns)
    : loops_(&loops),
      row_loops_(&row_loops(loops.per_word)),
      depth_(depth),
      columns_(columns),
      width_(round_up(ceil_div(columns, ceil_div(columns, loops.widest_panel)), loops.lanes)) {}

std::int64_t Panels::left_stride(std::int64_t depth) const {
  const std::int64_t stride = round_up(words(depth), 16);
  return stride % 128 == 0 ? stride + 16 : stride;
}

std::string Panels::name() const {
  return fmt::format("panels {} {} {}{}", depth_, columns_, width_, type_suffix());
}

void Panels::pack(const StridedMatrix& matrix, std::int64_t panel, std::int64_t first,
                  std::int64_t depth, float* to) const {
  constexpr std::int64_t kRowsAtOnce = 64;
  constexpr std::int64_t kWidest = 64;
  alignas(64) std::array<float, kRowsAtOnce * kWidest> wide;
  const std::int64_t columns = columns_in(panel);
  for (std::int64_t done = 0; done < depth; done += kRowsAtOnce) {
    const std::int64_t rows = std::min(kRowsAtOnce, depth - done);
    const float* from =
        matrix.data + (first + done) * matrix.row_stride + panel * width_ * matrix.column_stride;
    float* packed = to + words(done) * width_;
    const OutRows floats{loops_->narrow_panel != nullptr ? wide.data() : packed, width_};
    if (columns < width_) std::fill_n(floats.data, rows * width_, 0.0F);
    if (matrix.column_stride == 1) {
      row_loops_->apply({}, {from, matrix.row_stride}, floats, {rows, columns});
    } else {
      row_loops_->transpose({from, matrix.column_stride}, floats, {columns, rows});
    }
    if (loops_->narrow_panel != nullptr) {
      loops_->narrow_panel(floats.read_only(), {packed, width_}, {rows, width_});
    }
  }
}

void Panels::pack(const StridedMatrix& matrix, float* to) const {
  for (std::int64_t i = 0; i < count(); ++i) pack(matrix, i, 0, depth_, to + i * panel_words());
}

Rows Panels::narrowed(Rows left, Extent extent, float* room) const {
  if (row_loops_->narrow == nullptr) return left;
  const OutRows narrow = left_in(room, extent.columns);
  row_loops_->narrow(nullptr, left, narrow, extent);
  return narrow.read_only();
}

void Panels::multiply(Rows left, const float* matrix, OutRows out, std::int64_t rows,
                      const Finish& finish) const {
  for (std::int64_t i = 0, panels = count(); i < panels; ++i) {
    loops_->multiply({.left = left,
                      .panel = {matrix + i * panel_words(), width_},
                      .out = out.from(0, i * width_),
                      .extent = {rows, columns_in(i)},
                      .depth = words(depth_),
                      .finish = finish.from(0, i * width_)});
  }
}

std::shared_ptr<const Tensor> packed_weights(const Step& step, const Panels& panels,
                                             const KernelRequest& request) {
  const Tensor source = request.plan.constant(step.inputs[1]);
  const bool is_conv = step.as<ops::Conv>() != nullptr;
  return request.weights.get(source, fmt::format("{} {}", panels.name(), is_conv), [&] {
    // A filter's depth runs over its taps, then its channels.
    const int rank = source.rank();
    AxisOrder order = is_conv ? channels_last(rank) : row_major(rank);
    const bool by_column = is_conv || source.strides[rank - 2] < source.strides[rank - 1];
    if (by_column && !is_conv) std::swap(order[rank - 2], order[rank - 1]);
    const Tensor plain = source.dense(DType::float32, order);

    const std::int64_t size = panels.depth() * panels.columns();
    const std::int64_t count = source.elements() / size * panels.count();
    Tensor packed = allocate_pages(count * panels.panel_words() * 4);
    parallel_for(count, panels.panel_words(), [&](Share share) {
      for (std::int64_t i = share.begin; i < share.end; ++i) {
        const StridedMatrix matrix{plain.as<float>() + i / panels.count() * size,
                                   by_column ? 1 : panels.columns(),
                                   by_column ? panels.depth() : 1};
        panels.pack(matrix, i % panels.count(), 0, panels.depth(),
                    packed.as<float>() + i * panels.panel_words());
      }
    });
    return packed;
  });
}

}  // namespace tensorkiln::cpu
