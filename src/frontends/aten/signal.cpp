// Fourier transforms and window functions. Here a complex tensor has a last axis for its two parts.

#include <numbers>

#include "frontends/aten/call.h"
#include "frontends/common/fourier.h"
#include "frontends/common/reals.h"

namespace tensorkiln::frontends::aten {
namespace {

using ops::Fn;

/// Divides by nothing, by the root of the transform's size, or by that size.
Value normalized(Builder& b, Call& call, Value x, const Shape& signal) {
  const std::int64_t power = call.integer("normalization");
  if (power == 0) return x;
  const Value count = real(b, product(pick(signal, call.integers("dim"))));
  return b.mul(x, b.cast(b.div(1.0, power == 1 ? b.apply(Fn::sqrt, {count}) : count), b.dtype(x)));
}

Value along_axes(Builder& b, Value x, const Ints& axes, Direction direction) {
  for (const std::int64_t axis : axes) x = dft(b, x, axis, Dim(b.size(x, axis)), direction);
  return x;
}

Value complex_to_complex(Builder& b, Call& call) {
  const Direction direction = call.flag("forward") ? Direction::forward : Direction::inverse;
  const Value x = along_axes(b, call.operand("self"), call.integers("dim"), direction);
  return normalized(b, call, x, call.result().shape);
}

Value real_to_complex(Builder& b, Call& call) {
  Value x = b.unsqueeze(call.operand("self"), -1);
  const Shape signal = b.shape(x);
  Ints axes = call.integers("dim");
  if (call.flag("onesided")) {
    x = half_dft(b, x, axes.back(), signal[axes.back()], Direction::forward);
    axes.pop_back();
  }
  return normalized(b, call, along_axes(b, x, axes, Direction::forward), signal);
}

Value complex_to_real(Builder& b, Call& call) {
  const Ints axes = call.integers("dim");
  Value x = along_axes(b, call.operand("self"), {axes.begin(), axes.end() - 1}, Direction::inverse);
  x = symmetric_dft(b, x, axes.back(), call.size("last_dim_size"), Direction::inverse);
  return normalized(b, call, b.squeeze(x, {-1}), call.result().shape);
}

auto frequencies(bool has_negative) {
  return [has_negative](Builder& b, Call& call) {
    call.ignore({"dtype", "layout", "device", "pin_memory"});
    const Dim length = call.size("n");
    Value cycles = reals(b, call.result().shape[0]);
    if (has_negative) {
      const Value is_early = b.less(cycles, real(b, ceil_div(length, Dim(2))));
      cycles = b.select(is_early, cycles, b.sub(cycles, real(b, length)));
    }
    return b.cast(b.div(cycles, b.mul(real(b, length), call.number("d"))), call.result().dtype);
  };
}

/// `curve` takes the place in the window, from 0 to 1.
auto window(Value (*curve)(Builder&, Call&, Value)) {
  return [curve](Builder& b, Call& call) {
    call.ignore({"dtype", "layout", "device", "pin_memory"});
    const Dim length = call.size("window_length");
    const bool is_periodic = !call.has("periodic") || call.flag("periodic");
    const Value places =
        b.div(reals(b, length), real(b, max(is_periodic ? length : length - 1, 1)));
    const Value is_single = b.equal(size_value(b, length), 1.0);
    return b.cast(b.select(is_single, 1.0, curve(b, call, places)), call.result().dtype);
  };
}

/// `constant - weight * cos(2 pi turns)`.
Value raised_cosine(Builder& b, Builder::Term constant, double weight, Value turns) {
  return b.sub(constant, b.mul(b.apply(Fn::cos, {b.mul(turns, 2 * std::numbers::pi)}), weight));
}

const AtLoad kConverters([] {
  define({"_fft_c2c"}, complex_to_complex);
  define({"_fft_r2c"}, real_to_complex);
  define({"_fft_c2r"}, complex_to_real);
  define({"fft_fftfreq"}, frequencies(true));
  define({"fft_rfftfreq"}, frequencies(false));
  define({"hann_window"},
         window([](Builder& b, Call&, Value at) { return raised_cosine(b, 0.5, 0.5, at); }));
  define({"hamming_window"}, window([](Builder& b, Call& call, Value at) {
           const double alpha = call.has("alpha") ? call.number("alpha") : 0.54;
           return raised_cosine(b, alpha, call.has("beta") ? call.number("beta") : 0.46, at);
         }));
  define({"blackman_window"}, window([](Builder& b, Call&, Value at) {
           return raised_cosine(b, raised_cosine(b, 0.42, 0.5, at), -0.08, b.mul(at, 2.0));
         }));
  define({"bartlett_window"},
         window([](Builder& b, Call&, Value at) { return b.mul(b.min(at, b.sub(1.0, at)), 2.0); }));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
