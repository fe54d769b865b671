#pragma once

#include "ir/op.h"

namespace tensorkiln::ops {

/// The same elements in row-major order, in another shape.
struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Shape shape;

  void fields(auto& field) { field("shape", shape); }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
  std::optional<Layout> view(const Shape& input, const Layout& layout) const;
};

/// The result's axis `i` is the input's axis `axes[i]`.
struct Transpose {
  static constexpr std::string_view kName = "transpose";
  Ints axes;

  void fields(auto& field) { field("axes", axes); }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
  std::optional<Layout> view(const Shape& input, const Layout& layout) const;
};

/// `count` elements of one axis, `step` apart, from `start`.
struct Slice {
  static constexpr std::string_view kName = "slice";
  std::int64_t axis = 0;
  Dim start = 0;
  Dim count = 0;
  std::int64_t step = 1;

  void fields(auto& field) {
    field("axis", axis);
    field("start", start);
    field("count", count);
    field("step", step);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
  std::optional<Layout> view(const Shape& input, const Layout& layout) const;
};

/// Repeats the input by NumPy's rule.
struct Broadcast {
  static constexpr std::string_view kName = "broadcast";
  Shape shape;

  void fields(auto& field) { field("shape", shape); }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
  std::optional<Layout> view(const Shape& input, const Layout& layout) const;
};

struct Concat {
  static constexpr std::string_view kName = "concat";
  std::int64_t axis = 0;

  void fields(auto& field) { field("axis", axis); }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

/// Surrounds the input with `fill`. The amounts are by axis, and not negative.
struct Pad {
  static constexpr std::string_view kName = "pad";
  Shape before;
  Shape after;
  double fill = 0;

  void fields(auto& field) {
    field("before", before);
    field("after", after);
    field("fill", fill);
  }
  Type infer(const Types& inputs) const;
  Tensor evaluate(const Tensors& inputs) const;
};

inline void expect_axis(const Type& type, std::int64_t axis) {
  TK_RULE(axis >= 0 && axis < type.rank(), "there is no axis {}", axis);
}

}  // namespace tensorkiln::ops
