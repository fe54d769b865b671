#include "targets/tensorrt/target.h"

#include <utility>

namespace tensorkiln::tensorrt {

Release resolve(std::string_view target) {
  Release named = release_in(target);
  if (!named.number.empty()) return named;
  const std::shared_ptr<const Adapter> adapter = find_adapter(named.is_rtx);
  const bool fits = adapter != nullptr && (adapter->release().is_rtx || !named.is_rtx);
  return fits ? adapter->release() : Release::newest(named.is_rtx);
}

Partitions::Partitions(const EngineData& data, Release release, const Options& options,
                       Demands demands)
    : release_(std::move(release)),
      model_(data.graph),
      refusals_(model_, release_),
      builds_(release_, options, data.numerics, data.foreign_plans) {
  const Ints everything = iota(-1, std::ssize(model_.origins));
  do {
    const std::string refused = reason(everything);
    TK_REQUIRE(UnsupportedError, demands.fallback || refused.empty(),
               "{} does not take these calls, and fallback is off:\n  {}", release_.title(),
               refused);
    split_ = split(model_, refusals_, release_, data.min_partition);
  } while (demands.builds && find_rejections());

  for (const Node* node : split_.stragglers) {
    refusals_.add_alone(*node, fmt::format("its partition would have fewer calls than "
                                           "min_partition, which is {}",
                                           data.min_partition));
  }
  if (const std::string refused = reason(everything); !refused.empty()) {
    Log{options}(LogLevel::warning, "These calls run on the CUDA target, not in TensorRT:\n  {}",
                 refused);
  }
}

/// All are parsed before any is built, since a rejection may change its neighbours too.
bool Partitions::find_rejections() {
  bool found = false;
  for (std::size_t i = 0; i < parts().size(); ++i) {
    const onnx_export::Notes& notes = parts()[i].notes;
    for (const Rejection& rejection : builds_.parse(parts()[i])) {
      const auto named = notes.find(rejection.node);
      const int place = named != notes.end() ? named->second.origin : -1;
      for (const Node* node : place < 0 ? split_.nodes[i] : Nodes{split_.nodes[i].at(place)}) {
        refusals_.add(*node, "TensorRT's parser rejects it: " + rejection.message);
      }
      found = true;
    }
  }
  for (std::size_t i = 0; i < parts().size() && !found; ++i) {
    const std::string failure = builds_.try_to_build(parts()[i]);
    found = !failure.empty();
    for (const Node* node : found ? split_.nodes[i] : Nodes()) {
      refusals_.add_alone(*node, "TensorRT cannot build its partition: " + failure);
    }
  }
  return found;
}

ForeignPlan Partitions::plan(const Part& part) const {
  const std::optional<ForeignPlan> stored = builds_.find(part);
  return stored ? *stored : builds_.build(part);
}

CustomKernel Partitions::kernel(const ops::Foreign& op, Device device) const {
  // A file's own graph has no such barrier, unless it is forged.
  const Ints numbers = iota(0, std::ssize(parts()));
  const auto number = std::ranges::find(numbers, op.program,
                                        [](std::int64_t each) { return std::to_string(each); });
  TK_REQUIRE(FormatError, number != numbers.end(), "there is no such TensorRT partition");
  return builds_.load(parts()[*number], device);
}

std::vector<ForeignPlan> Partitions::plans() const {
  std::vector<ForeignPlan> all;
  for (const Part& part : parts()) {
    if (std::optional<ForeignPlan> plan = builds_.find(part)) all.push_back(std::move(*plan));
  }
  return all;
}

std::string Partitions::reason(const Ints& origins) const {
  return fmt::format("{}", fmt::join(refusals_.describe(origins), "\n  "));
}

}  // namespace tensorkiln::tensorrt
