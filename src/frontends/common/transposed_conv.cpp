// With a stride of s, the results at q * s + r for one phase r are an ordinary convolution by the
// taps r, r + s, ... So one convolution gives every phase as channels, which are then interleaved.
// That is s times less work along each axis than putting zeros between the input's elements.

#include "frontends/common/transposed_conv.h"

#include "frontends/common/indexing.h"
#include "ops/movement.h"

namespace tensorkiln::frontends {
namespace {

/// One spatial axis of the convolution that gives the phases.
struct PhasedAxis {
  PhasedAxis(const ops::Window& window, int axis)
      : size(window.size[axis]),
        phases(window.stride[axis]),
        // With one phase the convolution can do the dilating.
        spread(phases == 1 ? 1 : window.dilation[axis]),
        dilation(window.dilation[axis] / spread),
        taps(ceil_div((size - 1) * spread + 1, phases)) {}

  /// By phase and then tap, the place in the given kernel, or `size` where the weight is zero.
  Tensor places() const {
    Tensor result = Tensor::empty(DType::int64, {phases * taps});
    for (std::int64_t i = 0; i < phases * taps; ++i) {
      const std::int64_t at = (taps - 1 - i % taps) * phases + i / taps;
      result.as<std::int64_t>()[i] = at % spread == 0 ? std::min(at / spread, size) : size;
    }
    return result;
  }

  std::int64_t size;
  std::int64_t phases;
  std::int64_t spread;
  std::int64_t dilation;
  std::int64_t taps;
};

/// As [groups * phases... * K / groups, C / groups, taps...].
Value phased_weights(Builder& b, Value weight, const std::vector<PhasedAxis>& axes,
                     const Dim& groups) {
  const int rank = b.rank(weight);
  const Dim inputs = floor_div(b.size(weight, 0), groups);
  Shape split{groups, inputs, b.size(weight, 1)};
  Shape joined{groups * b.size(weight, 1), inputs};
  ops::Pad zeros{Shape(rank, 0), Shape(rank, 0)};
  std::map<std::int64_t, Value> places;
  Ints order{0};
  Ints inner{2, 1};
  for (int i = 0; i < std::ssize(axes); ++i) {
    zeros.after[i + 2] = 1;
    places[i + 2] = b.constant(axes[i].places());
    split.insert(split.end(), {axes[i].phases, axes[i].taps});
    order.push_back(3 + 2 * i);
    inner.push_back(4 + 2 * i);
    joined[0] = joined[0] * axes[i].phases;
    joined.emplace_back(axes[i].taps);
  }
  order.insert(order.end(), inner.begin(), inner.end());
  const Value taps = remap(b, b.emit(zeros, {weight}), places);
  return b.reshape(b.transpose(b.reshape(taps, split), order), joined);
}

Value interleave(Builder& b, Value x, const std::vector<PhasedAxis>& axes, const Dim& groups,
                 const Dim& per_group) {
  const auto rank = std::ssize(axes);
  Shape split{b.size(x, 0), groups};
  Shape joined{b.size(x, 0), groups * per_group};
  Ints order{0};
  for (int i = 0; i < rank; ++i) {
    split.emplace_back(axes[i].phases);
    order.insert(order.end(), {3 + rank + i, 2 + i});
    joined.insert(joined.end() - 1, b.size(x, 2 + i) * axes[i].phases);
  }
  split.push_back(per_group);
  split.insert(split.end(), b.shape(x).begin() + 2, b.shape(x).end());
  order.insert(order.end(), {1, 2 + rank});
  // Joined with the channels last, which is how convolutions write and read them.
  const Value image = b.reshape(b.transpose(b.reshape(x, split), order), joined);
  return b.transpose(image, inverse_permutation(channels_last(b.rank(x))));
}

}  // namespace

Value transposed_conv(Builder& b, Value x, Value weight, const ops::Conv& conv, const Ints& extra) {
  const ops::Window& given = conv.window;
  std::vector<PhasedAxis> axes;
  ops::Conv phased{{}, conv.groups};
  Ints starts;
  Shape sizes;
  for (int i = 0; i < given.rank(); ++i) {
    const PhasedAxis& axis = axes.emplace_back(given, i);
    // The wanted results end this far after the start of the last input's own.
    const std::int64_t end =
        (axis.size - 1) * given.dilation[i] + 1 + extra[i] - given.pad_after[i];
    const std::int64_t reach = (axis.taps - 1) * axis.dilation;
    const std::int64_t skipped = std::min(given.pad_before[i] / axis.phases, reach);
    phased.window.size.push_back(axis.taps);
    phased.window.stride.push_back(1);
    phased.window.dilation.push_back(axis.dilation);
    phased.window.pad_before.push_back(reach - skipped);
    phased.window.pad_after.push_back(std::max<std::int64_t>(ceil_div(end, axis.phases) - 1, 0));
    starts.push_back(given.pad_before[i] - skipped * axis.phases);
    sizes.push_back((b.size(x, 2 + i) - 1) * axis.phases + end - given.pad_before[i]);
  }
  const Value phases = b.emit(phased, {x, phased_weights(b, weight, axes, conv.groups)});
  Value result = interleave(b, phases, axes, conv.groups, b.size(weight, 1));
  for (int i = 0; i < given.rank(); ++i) result = b.slice(result, 2 + i, starts[i], sizes[i]);
  return result;
}

}  // namespace tensorkiln::frontends
