// Scans, sorts and counting. Each line is one thread's.

#include "ops/lines.h"

#include <bit>
#include <cmath>

#include "ops/gather.h"
#include "targets/cpu/loop_nest.h"
#include "targets/cpu/staging.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {
namespace {

template <class T>
struct Line {
  T* first;
  std::int64_t stride;

  T& operator[](std::int64_t i) const { return first[i * stride]; }
};

/// Runs `body(from, to, length, scratch)`, where `scratch` has `scratch_words` for each element.
template <class From, class To, class Body>
class LineKernel final : public Kernel {
 public:
  LineKernel(const Step& step, std::int64_t axis, std::int64_t scratch_words, int threads,
             Body body)
      : name_(step.op->name()),
        lines_(coalesce(step.output.shape, {step.inputs[0].strides, step.output.strides},
                        other_axes(step.output, axis))),
        length_(step.output.shape[axis].value()),
        input_stride_(step.inputs[0].strides[axis].value()),
        output_stride_(step.output.strides[axis].value()),
        input_(step.inputs[0]),
        output_(step.output),
        words_(scratch_words * length_),
        threads_(std::min<std::int64_t>(threads, lines_.iterations())),
        body_(body) {}

  std::string name() const override { return name_; }

  std::int64_t scratch_bytes() const override { return threads_ * words_ * 8; }

  void run(const Memory& memory) override {
    const std::int64_t lines = lines_.iterations();
    // A share of the scratch belongs to each part, whichever thread takes it.
    parallel_for(threads_, (length_ + 8 * words_) * lines / threads_, [&](Share share) {
      auto* scratch = reinterpret_cast<std::uint64_t*>(memory.scratch) + share.begin * words_;
      for (std::int64_t i = lines * share.begin / threads_; i < lines * share.end / threads_; ++i) {
        const auto* from = reinterpret_cast<const From*>(memory.at(input_)) + lines_.offset(0, i);
        auto* to = reinterpret_cast<To*>(memory.at(output_)) + lines_.offset(1, i);
        body_(Line<const From>{from, input_stride_}, Line<To>{to, output_stride_}, length_,
              scratch);
      }
    });
  }

 private:
  static Ints other_axes(const Operand& operand, std::int64_t axis) {
    Ints axes = operand.order();
    std::erase(axes, axis);
    return axes;
  }

  std::string name_;
  LoopNest lines_;
  std::int64_t length_;
  std::int64_t input_stride_;
  std::int64_t output_stride_;
  Address input_;
  Address output_;
  std::int64_t words_;
  std::int64_t threads_;
  Body body_;
};

template <class T>
constexpr DType kType = std::is_integral_v<T> ? DType::int64 : DType::float32;

template <class From, class To, class Body>
std::unique_ptr<Kernel> make_lines(const Step& step, const KernelRequest& request,
                                   std::int64_t axis, std::int64_t scratch_words, Body body) {
  SplitStep split(step);
  if (step.inputs[0].dtype != kType<From>)
    split.stage_input(0, kType<From>, step.inputs[0].order());
  if (step.output.dtype != kType<To>) split.stage_output(kType<To>, step.output.order());
  split.detach_epilogue();
  return with_stages(split,
                     std::make_unique<LineKernel<From, To, Body>>(split.core, axis, scratch_words,
                                                                  request.threads, body),
                     request);
}

template <class T, class Total>
std::unique_ptr<Kernel> make_scan_of(const Step& step, const KernelRequest& request) {
  const ops::Scan& scan = *step.as<ops::Scan>();
  const bool adds = scan.kind == ops::Reduction::sum;
  const auto body = [adds](Line<const T> from, Line<T> to, std::int64_t length, std::uint64_t*) {
    Total total = adds ? 0 : 1;
    for (std::int64_t i = 0; i < length; ++i) {
      total = adds ? total + from[i] : total * from[i];
      to[i] = static_cast<T>(total);
    }
  };
  return make_lines<T, T>(step, request, scan.axis, 0, body);
}

std::unique_ptr<Kernel> make_scan(const Step& step, const KernelRequest& request) {
  if (computes_in_float32(step)) return make_scan_of<float, double>(step, request);
  if (step.inputs[0].dtype != DType::int64) return nullptr;
  return make_scan_of<std::int64_t, std::uint64_t>(step, request);
}

/// Rises with the number. The zeros are equal, and NaN is greatest.
std::uint32_t key_of(float x) {
  constexpr std::uint32_t kSign = 1U << 31;
  if (std::isnan(x)) return ~0U;
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return x < 0 ? ~bits : bits | kSign;
}

/// Sorts by the high halves, a byte at a time, with the result back in `items`.
void radix_sort(std::uint64_t* items, std::uint64_t* spare, std::int64_t count) {
  for (int shift = 32; shift < 64; shift += 8) {
    const auto digit = [shift](std::uint64_t item) { return item >> shift & 0xFF; };
    std::array<std::int64_t, 256> starts{};
    for (std::int64_t i = 0; i < count; ++i) ++starts[digit(items[i])];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), std::int64_t{0});
    for (std::int64_t i = 0; i < count; ++i) spare[starts[digit(items[i])]++] = items[i];
    std::swap(items, spare);
  }
}

/// An item has a key in its high half and a place in its low one, so that any sort is stable.
std::unique_ptr<Kernel> make_sort(const Step& step, const KernelRequest& request) {
  constexpr std::int64_t kShortestForRadix = 64;
  constexpr std::int64_t kLowHalf = 0xFFFFFFFF;
  const ops::Sort& sort = *step.as<ops::Sort>();
  const bool fits = computes_in_float32(step) || step.inputs[0].dtype == DType::boolean;
  if (!fits || step.output.shape[sort.axis].value() > kLowHalf) return nullptr;
  const std::uint32_t flip = sort.descending ? ~0U : 0;
  const auto body = [flip](Line<const float> from, Line<std::int64_t> to, std::int64_t length,
                           std::uint64_t* items) {
    for (std::int64_t i = 0; i < length; ++i) {
      items[i] = std::uint64_t{key_of(from[i]) ^ flip} << 32 | i;
    }
    if (length < kShortestForRadix) {
      std::sort(items, items + length);
    } else {
      radix_sort(items, items + length, length);
    }
    for (std::int64_t i = 0; i < length; ++i)
      to[i] = static_cast<std::int64_t>(items[i] & kLowHalf);
  };
  return make_lines<float, std::int64_t>(step, request, sort.axis, 2, body);
}

/// The step is seen as a line that repeats it.
std::unique_ptr<Kernel> make_iota(const Step& step, const KernelRequest& request) {
  Step spread = step;
  spread.inputs[0].shape = step.output.shape;
  spread.inputs[0].strides = {0};
  const std::uint64_t first = step.as<ops::Iota>()->first.value();
  const auto body = [first](Line<const std::int64_t> from, Line<std::int64_t> to,
                            std::int64_t length, std::uint64_t*) {
    const std::uint64_t gap = from[0];  // Unsigned, so that overflow wraps.
    for (std::int64_t i = 0; i < length; ++i) to[i] = static_cast<std::int64_t>(first + i * gap);
  };
  return make_lines<std::int64_t, std::int64_t>(spread, request, 0, 0, body);
}

const AtLoad kRegistration([] {
  own_kernels().add(std::string(ops::Scan::kName), make_scan);
  own_kernels().add(std::string(ops::Sort::kName), make_sort);
  own_kernels().add(std::string(ops::Iota::kName), make_iota);
});

}  // namespace
}  // namespace tensorkiln::cpu
