#include <numbers>

#include "frontends/common/fourier.h"
#include "frontends/common/patches.h"
#include "frontends/common/reals.h"
#include "frontends/onnx/axes.h"

namespace tensorkiln::frontends::onnx {
namespace {

using ops::Fn;

/// Of a transform whose length only the run tells. Its matrix has the square of it.
constexpr std::int64_t kLongestOpenTransform = 1 << 13;

void expect_signal(Builder& b, Value x) {
  TK_RULE(b.rank(x) >= 2 && (b.size(x, -1) == 1 || b.size(x, -1) == 2),
          "the last axis of {} must hold the one or two parts of a number", b.type(x).text());
}

Value transform(Builder& b, Call& call) {
  const Value x = call.operand(0);
  expect_signal(b, x);
  const bool inverts = call.flag("inverse");
  const bool is_one_sided = call.flag("onesided");
  const std::optional<Dim> given =
      call.has(1) ? std::optional(call.sizes.read_one(call.scalar(1), 2, kLongestOpenTransform))
                  : std::nullopt;
  Value axis = size_value(b, call.opset < 20 ? call.integer("axis", 1) : -2);
  if (call.opset >= 20 && call.has(2)) axis = call.scalar(2);
  axis = b.select(b.less(axis, 0.0), b.add(axis, static_cast<double>(b.rank(x))), axis);
  return for_axes(b, call, b.reshape(axis, {1}), b.rank(x) - 1, [&](const Ints& axes) {
    const Dim size = b.size(x, axes[0]);
    const Dim length = given.value_or(inverts && is_one_sided ? at_least((size - 1) * 2, 1) : size);
    if (!inverts) return (is_one_sided ? half_dft : dft)(b, x, axes[0], length, Direction::forward);
    const Value sums =
        (is_one_sided ? symmetric_dft : dft)(b, x, axes[0], length, Direction::inverse);
    return b.div(sums, b.cast(size_value(b, length), b.dtype(x)));
  });
}

Value transform_frames(Builder& b, Call& call) {
  Value x = call.operand(0);
  if (b.rank(x) == 2) x = b.unsqueeze(x, 2);  // As PyTorch exports it.
  expect_signal(b, x);
  const Dim size = b.size(x, 1);
  const Dim step = call.sizes.read_one(call.scalar(1), 1);
  Dim length = call.has(2) ? b.size(call.tensor(2), 0) : size;
  if (call.has(3)) {
    length = call.sizes.read_one(call.scalar(3), length.opt(),
                                 std::min(size.bounds().max, kLongestOpenTransform));
  }
  call.sizes.require(step - 1, "a positive step between frames");
  call.sizes.require(size - length, fmt::format("a signal of at least one frame, {}", length));
  Value frames = sliding_windows(b, x, 1, length, step);
  if (call.has(2))
    frames = b.mul(frames, b.unsqueeze(call.sizes.conform(call.operand(2), Shape{length}), 1));
  return (call.flag("onesided", true) ? half_dft : dft)(b, frames, 2, length, Direction::forward);
}

/// The sum over k of `weights[k] * cos(k * angle)`, with the angle going once round.
Converter cosine_window(const std::vector<double>& weights) {
  return [weights](Builder& b, Call& call) {
    const Dim size = call.sizes.read_one(call.scalar(0), 1);
    const Value period = real(b, call.flag("periodic", true) ? size : size - 1);
    const Value angles = b.div(b.mul(reals(b, size), 2 * std::numbers::pi), period);
    Value sum = b.scalar(weights[0], DType::float64);
    for (std::size_t k = 1; k < weights.size(); ++k) {
      sum =
          b.add(sum, b.mul(b.apply(Fn::cos, {b.mul(angles, static_cast<double>(k))}), weights[k]));
    }
    return b.cast(sum, call.type("output_datatype", DType::float32));
  };
}

/// Triangles whose corners are whole bins, evenly spaced on the mel scale.
Value mel_weights(Builder& b, Call& call) {
  const auto real = [&](int input) { return b.reshape(call.operand(input, DType::float64), {}); };
  const Dim bands = call.sizes.read_one(call.scalar(0), 1);
  const Dim bins = call.sizes.read_one(b.add(b.div(call.scalar(1), 2.0), 1.0), 1);
  const auto pitch = [&](Value hertz) { return b.apply(Fn::log1p, {b.div(hertz, 700.0)}); };
  const Value lowest = pitch(real(3));
  const Value spacing = b.div(b.sub(pitch(real(4)), lowest), b.add(real(0), 2.0));
  const Value hertz =
      b.mul(b.apply(Fn::expm1, {b.add(b.mul(reals(b, bands + 2), spacing), lowest)}), 700.0);
  const Value corners = b.apply(Fn::floor, {b.div(b.mul(hertz, b.add(real(1), 1.0)), real(2))});
  const Value peak = b.slice(corners, 0, 1, bands);
  const Value offset = b.sub(b.unsqueeze(reals(b, bins), 1), peak);
  const Value foot =
      b.select(b.less(offset, 0.0), b.slice(corners, 0, 0, bands), b.slice(corners, 0, 2, bands));
  const Value width = b.max(b.apply(Fn::abs, {b.sub(foot, peak)}), 1.0);
  const Value weights = b.max(b.sub(1.0, b.div(b.apply(Fn::abs, {offset}), width)), 0.0);
  return b.cast(weights, call.type("output_datatype", DType::float32));
}

const AtLoad kConverters([] {
  define({"DFT"}, ">=17", transform);
  define({"STFT"}, ">=17", transform_frames);
  define({"HannWindow"}, ">=17", cosine_window({0.5, -0.5}));
  define({"HammingWindow"}, ">=17", cosine_window({25.0 / 46, -21.0 / 46}));
  define({"BlackmanWindow"}, ">=17", cosine_window({0.42, -0.5, 0.08}));
  define({"MelWeightMatrix"}, ">=17", mel_weights);
});

}  // namespace
}  // namespace tensorkiln::frontends::onnx
