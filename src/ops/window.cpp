#include "ops/window.h"

#include "ir/elements.h"
#include "support/limits.h"

namespace tensorkiln::ops {

Window Window::with_rank(int new_rank) const {
  const auto extend = [&](Ints values, std::int64_t neutral) {
    values.insert(values.begin(), new_rank - rank(), neutral);
    return values;
  };
  return {extend(size, 1), extend(stride, 1), extend(dilation, 1), extend(pad_before, 0),
          extend(pad_after, 0)};
}

Shape Window::slide(const Shape& input, bool ceil_mode) const {
  TK_RULE(rank() >= 1 && rank() <= 3, "a window has 1 to 3 axes, not {}", rank());
  for (const Ints* field : {&stride, &dilation, &pad_before, &pad_after}) {
    TK_RULE(field->size() == size.size(), "the window's fields differ in length");
  }
  TK_RULE(std::ssize(input) == rank() + 2, "a window over {} axes needs an input with {}", rank(),
          rank() + 2);
  Shape result = input;
  for (int i = 0; i < rank(); ++i) {
    TK_RULE(
        size[i] > 0 && stride[i] > 0 && dilation[i] > 0 && pad_before[i] >= 0 && pad_after[i] >= 0,
        "the window's size, stride and dilation must be positive, and its padding not negative");
    TK_RULE(std::max({stride[i], dilation[i], pad_before[i], pad_after[i]}) <= limits::kWindowStep,
            "the window's stride, dilation and padding must fit 32 bits");
    const Dim starts = input[i + 2] + pad_before[i];
    const Dim slack = starts + pad_after[i] - Dim(size[i] - 1) * dilation[i] - 1;
    result[i + 2] = ceil_mode ? min(ceil_div(slack, stride[i]) + 1, ceil_div(starts, stride[i]))
                              : floor_div(slack, stride[i]) + 1;
    TK_RULE(result[i + 2].opt() > 0, "the window is larger than axis {}", i + 2);
  }
  return result;
}

void Window::for_each_tap(const Ints& position, const Ints& input_sizes,
                          const std::function<void(std::int64_t, std::int64_t)>& visit) const {
  std::int64_t number = 0;
  for_each_index(size, [&](const Ints& tap) {
    std::int64_t at = 0;
    bool inside = true;
    for (int i = 0; i < rank(); ++i) {
      const std::int64_t coordinate =
          position[i] * stride[i] - pad_before[i] + tap[i] * dilation[i];
      inside = inside && coordinate >= 0 && coordinate < input_sizes[i];
      at = at * input_sizes[i] + coordinate;
    }
    if (inside) visit(number, at);
    ++number;
  });
}

}  // namespace tensorkiln::ops
