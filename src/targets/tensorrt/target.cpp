#include "targets/tensorrt/target.h"

#include <utility>

#include "support/progress.h"
#include "targets/tensorrt/wide_integers.h"

namespace tensorkiln::tensorrt {
namespace {

constexpr const char* kParserRejects = "TensorRT's parser rejects it: ";

void warn_of_clamping(const Graph& model, const Refusals& refusals, const Release& release,
                      const Log& log) {
  if (release.has("9.0")) return;
  for (const Node* cast : find_casts_of_wide_inputs(model)) {
    if (refusals.has(*cast)) continue;
    const int origin = cast->provenance.origin;
    log(LogLevel::warning,
        "{} has no int64, so an input beyond the range of int32 is clamped before it becomes a "
        "real number{}",
        release.title(), origin < 0 ? "" : " at " + model.origins[origin].place());
    return;
  }
}

}  // namespace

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
  warn_of_clamping(model_, refusals_, release_, Log(options));
}

/// All are parsed before any is built, since a rejection may change its neighbours too.
bool Partitions::find_rejections() {
  const auto parse = [&](const Part& part) {
    const std::vector<Rejection> rejections = builds_.parse(part);
    return rejections.empty() ? "" : kParserRejects + rejections[0].message;
  };
  const auto build = [&](const Part& part) {
    const std::string failure = builds_.try_to_build(part);
    return failure.empty() ? "" : "TensorRT cannot build it: " + failure;
  };
  bool found = false;
  for (std::size_t i = 0; i < parts().size(); ++i) {
    const onnx_export::Notes& notes = parts()[i].notes;
    for (const Rejection& rejection : builds_.parse(parts()[i])) {
      const auto named = notes.find(rejection.node);
      const int place = named != notes.end() ? named->second.origin : -1;
      const Nodes& nodes = split_.nodes[i];
      blame(place < 0 ? nodes : Nodes{nodes.at(place)}, kParserRejects + rejection.message, parse);
      found = true;
    }
  }
  for (std::size_t i = 0; i < parts().size() && !found; ++i) {
    report_progress("building TensorRT partitions", static_cast<std::int64_t>(i),
                    std::ssize(parts()));
    const std::string reason = build(parts()[i]);
    found = !reason.empty();
    if (found) blame(split_.nodes[i], reason, build);
  }
  return found;
}

void Partitions::blame(const Nodes& nodes, const std::string& reason,
                       const std::function<std::string(const Part&)>& attempt) {
  const auto middle = nodes.begin() + std::ssize(nodes) / 2;
  bool is_narrowed = false;
  for (const Nodes& half : {Nodes(nodes.begin(), middle), Nodes(middle, nodes.end())}) {
    const Values outputs = handed_on(model_, refusals_.units(), half);
    if (outputs.empty() || half.size() == nodes.size()) continue;
    const Part trial = write_part(model_, half, outputs, release_);
    const std::string failure = attempt(trial);
    builds_.forget(trial);
    if (failure.empty()) continue;
    blame(half, failure, attempt);
    is_narrowed = true;
  }
  if (is_narrowed) return;
  for (const Node* node : nodes) refusals_.add(*node, reason);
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
