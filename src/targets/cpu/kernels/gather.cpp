// Gathering, of any type: whole rows are copied where the indices stay the same along them.

#include "ops/gather.h"

#include <cstring>
#include <mutex>
#include <span>

#include "targets/cpu/loop_nest.h"
#include "targets/cpu/staging.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {
namespace {

// The tensors of the loop nest.
constexpr std::size_t kOutput = 0;
constexpr std::size_t kSource = 1;
constexpr std::size_t kFirstIndex = 2;

Loops loops_of(const Step& step) {
  const Shape& shape = step.output.shape;
  const Operand& source = step.inputs[0];
  std::vector<Shape> strides{step.output.strides,
                             step.as<ops::Gather>()->walk(source.shape, source.strides)};
  for (std::size_t i = 1; i < step.inputs.size(); ++i) {
    strides.push_back(broadcast_strides(step.inputs[i].shape, step.inputs[i].strides, shape));
  }
  return coalesce(shape, strides, step.output.order());
}

/// `Word` has the size of an element.
template <class Word>
class GatherKernel final : public Kernel {
 public:
  explicit GatherKernel(const Step& step)
      : rows_(loops_of(step)),
        row_(rows_.take_innermost()),
        source_(step.inputs[0]),
        output_(step.output),
        wraps_(step.as<ops::Gather>()->wraps) {
    const Ints& axes = step.as<ops::Gather>()->axes;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::size_t tensor = kFirstIndex + i;
      (row_.strides[tensor] == 0 ? by_row_ : by_element_)
          .push_back({Address(step.inputs[i + 1]), tensor, step.inputs[0].shape[axes[i]].value(),
                      step.inputs[0].strides[axes[i]].value()});
    }
  }

  std::string name() const override { return "gather"; }

  void run(const Memory& memory) override {
    fault_.reset();
    parallel_for(rows_.iterations(), row_.size, [&](Share share) {
      for (std::int64_t row = share.begin; row < share.end; ++row) {
        if (!gather_row(memory, row)) return;
      }
    });
    TK_REQUIRE(InputError, !fault_, "{}", ops::describe_bad_index(fault_->first, fault_->second));
  }

 private:
  struct IndexedAxis {
    Address indices;
    std::size_t tensor;
    std::int64_t size;
    std::int64_t stride;
  };

  /// Adds to each offset what its index stands for. False if one is out of range.
  bool add_places(const IndexedAxis& axis, const Memory& memory, std::int64_t row,
                  std::int64_t first, std::span<std::int64_t> offsets) {
    const std::int64_t step = row_.strides[axis.tensor];
    const auto* index = reinterpret_cast<const std::int64_t*>(memory.at(axis.indices)) +
                        rows_.offset(axis.tensor, row) + first * step;
    for (std::int64_t& offset : offsets) {
      const std::int64_t place = ops::place_of(*index, axis.size, wraps_);
      if (place < 0) {
        const std::lock_guard lock(fault_mutex_);
        fault_ = {*index, axis.size};
        return false;
      }
      offset += place * axis.stride;
      index += step;
    }
    return true;
  }

  bool gather_row(const Memory& memory, std::int64_t row) {
    std::int64_t start = rows_.offset(kSource, row);
    for (const IndexedAxis& axis : by_row_) {
      if (!add_places(axis, memory, row, 0, {&start, 1})) return false;
    }
    const Word* from = reinterpret_cast<const Word*>(memory.at(source_)) + start;
    Word* to = reinterpret_cast<Word*>(memory.at(output_)) + rows_.offset(kOutput, row);
    const std::int64_t from_step = row_.strides[kSource];
    const std::int64_t to_step = row_.strides[kOutput];
    if (by_element_.empty() && from_step == 1 && to_step == 1) {
      std::memcpy(to, from, row_.size * sizeof(Word));
      return true;
    }
    std::array<std::int64_t, 256> offsets;
    for (std::int64_t first = 0; first < row_.size; first += std::ssize(offsets)) {
      const std::int64_t count = std::min(std::ssize(offsets), row_.size - first);
      for (std::int64_t i = 0; i < count; ++i) offsets[i] = (first + i) * from_step;
      for (const IndexedAxis& axis : by_element_) {
        if (!add_places(axis, memory, row, first, std::span(offsets).first(count))) return false;
      }
      for (std::int64_t i = 0; i < count; ++i) {
        std::memcpy(to + (first + i) * to_step, from + offsets[i], sizeof(Word));
      }
    }
    return true;
  }

  LoopNest rows_;
  LoopNest::Loop row_;
  Address source_;
  Address output_;
  bool wraps_;
  std::vector<IndexedAxis> by_row_;
  std::vector<IndexedAxis> by_element_;
  std::mutex fault_mutex_;
  /// An index and the size that it missed. Threads must not throw, so it waits here.
  std::optional<std::pair<std::int64_t, std::int64_t>> fault_;
};

std::unique_ptr<Kernel> make_core(const Step& step) {
  switch (bytes_of(step.output.dtype)) {
    case 1: return std::make_unique<GatherKernel<std::uint8_t>>(step);
    case 2: return std::make_unique<GatherKernel<std::uint16_t>>(step);
    case 4: return std::make_unique<GatherKernel<std::uint32_t>>(step);
    default: return std::make_unique<GatherKernel<std::uint64_t>>(step);
  }
}

std::unique_ptr<Kernel> make_gather(const Step& step, const KernelRequest& request) {
  SplitStep split(step);
  const DType stored = step.inputs[0].dtype;
  if (step.output.dtype != stored) split.stage_output(stored, step.output.order());
  split.detach_epilogue();
  return with_stages(split, make_core(split.core), request);
}

const AtLoad kRegistration([] { own_kernels().add(std::string(ops::Gather::kName), make_gather); });

}  // namespace
}  // namespace tensorkiln::cpu
