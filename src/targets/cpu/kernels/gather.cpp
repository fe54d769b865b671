// Gathering, of any type: whole rows are copied where the indices stay the same along them.

#include <cstring>

#include "targets/cpu/indexed_rows.h"
#include "targets/cpu/staging.h"
#include "targets/cpu/threads.h"

namespace tensorkiln::cpu {
namespace {

/// `Word` has the size of an element.
template <class Word>
class GatherKernel final : public Kernel {
 public:
  explicit GatherKernel(const Step& step)
      : pairs_(*step.as<ops::Gather>(), step.inputs[0], std::span(step.inputs).subspan(1),
               step.output, step.output.order()),
        source_(step.inputs[0]),
        output_(step.output) {}

  std::string name() const override { return "gather"; }

  void run(const Memory& memory) override {
    const Word* source = reinterpret_cast<const Word*>(memory.at(source_));
    Word* output = reinterpret_cast<Word*>(memory.at(output_));
    const auto stretch = [=](std::int64_t to, std::int64_t from, std::int64_t count) {
      std::memcpy(output + to, source + from, count * sizeof(Word));
    };
    const auto pair = [=](std::int64_t to, std::int64_t from) { stretch(to, from, 1); };
    parallel_for(pairs_.rows(), pairs_.row_size(), [&](Share share) {
      for (std::int64_t row = share.begin; row < share.end; ++row) {
        if (!pairs_.visit(memory, row, pair, stretch)) return;
      }
    });
    pairs_.report_fault();
  }

 private:
  IndexedRows pairs_;
  Address source_;
  Address output_;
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
