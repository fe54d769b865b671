#include "ops/suppress.h"

#include "support/progress.h"

namespace tensorkiln::ops {
namespace {

const AtLoad kDefinitions(define_ops<Suppress>);

template <class T>
T overlap(const T* a, const T* b) {
  const auto extent = [&](int axis) {
    return std::max<T>(0, std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]));
  };
  const auto area = [](const T* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const T shared = extent(0) * extent(1);
  return shared / (area(a) + area(b) - shared);
}

template <class T>
void suppress(const T* boxes, const std::int64_t* groups, double threshold, std::int64_t count,
              std::uint8_t* is_kept) {
  std::map<std::int64_t, std::vector<const T*>> kept;
  for (std::int64_t i = 0; i < count; ++i) {
    poll_interrupt();
    const T* box = boxes + 4 * i;
    std::vector<const T*>& rivals = kept[groups[i]];
    is_kept[i] = groups[i] >= 0 &&
                 !any_of(rivals, [&](const T* rival) { return overlap(rival, box) > threshold; });
    if (is_kept[i] != 0) rivals.push_back(box);
  }
}

}  // namespace

Type Suppress::infer(const Types& inputs) const {
  expect_inputs(inputs, 3);
  const Shape& shape = inputs[0].shape;
  TK_RULE(is_float(inputs[0].dtype) && shape.size() == 3 && shape[2] == 4,
          "the boxes must be floating-point numbers [B, N, 4]");
  TK_RULE((inputs[1] == Type{DType::int64, {shape[0], shape[1]}}), "each box needs an int64 group");
  TK_RULE((inputs[2] == Type{DType::float64, {}}), "the threshold must be one float64");
  return {DType::boolean, inputs[1].shape};
}

Tensor Suppress::evaluate(const Tensors& inputs) const {
  const Tensor boxes = inputs[0].dense(compute_type(inputs[0].dtype));
  const Tensor groups = inputs[1].dense(DType::int64);
  Tensor result = Tensor::empty(DType::boolean, groups.sizes);
  const std::int64_t count = groups.sizes[1];
  for (std::int64_t first = 0; first < groups.elements(); first += count) {
    const auto run = [&](const auto* all) {
      suppress(all + 4 * first, groups.as<std::int64_t>() + first, inputs[2].item(), count,
               result.as<std::uint8_t>() + first);
    };
    boxes.dtype == DType::float32 ? run(boxes.as<float>()) : run(boxes.as<double>());
  }
  return result;
}

}  // namespace tensorkiln::ops
