#include "targets/cpu/tuner.h"

#include <cstring>

#include "support/disk_cache.h"
#include "support/hash.h"
#include "support/progress.h"
#include "targets/cpu/methods.h"
#include "targets/cpu/pages.h"
#include "targets/cpu/processor.h"

namespace tensorkiln::cpu {
namespace {

/// A step shorter than this takes more time to tune than it could ever lose.
constexpr double kFewestCycles = 500'000;
/// A step alone finds its weights in the cache and the processor is seldom quiet, so the estimate
/// stands unless another method is clearly faster.
constexpr double kClearlyFaster = 0.92;

/// What tells processors apart, on x86 and on Arm.
const std::string& processor_fingerprint() {
  static const std::string kFingerprint = [] {
    std::string facts;
    for (const char* name :
         {"model", "model name", "flags", "CPU implementer", "CPU part", "Features"}) {
      facts += processor_fact(name) + "\n";
    }
    return facts;
  }();
  return kFingerprint;
}

/// Memory on which one step can run: its constants, and zeros for everything else.
class Bench {
 public:
  Bench(const Plan& plan, const Step& step, std::int64_t scratch_bytes)
      : buffers_(plan.buffers.size()), scratch_(zeros(scratch_bytes)) {
    std::vector<Operand> operands = step.reads();
    operands.push_back(step.output);
    for (const Operand& operand : operands) {
      const Buffer& buffer = plan.buffers[operand.buffer];
      std::byte*& start = buffers_[operand.buffer];
      if (start != nullptr) continue;
      start = plan.is_constant(operand) ? buffer.data.data : zeros(buffer.bytes.at(plan.tuned));
    }
  }

  double seconds(Kernel& kernel) const {
    return kernel.run_timed({buffers_.data(), scratch_, scratch_})[0];
  }

 private:
  std::byte* zeros(std::int64_t bytes) {
    std::byte* start = blocks_.emplace_back(allocate_pages(bytes)).data;
    std::memset(start, 0, bytes);
    return start;
  }

  Tensors blocks_;
  std::vector<std::byte*> buffers_;
  std::byte* scratch_;
};

std::string fastest(const Step& step, const std::vector<RankedMethod>& methods,
                    const BuildRequest& build, const KernelRequest& request) {
  struct Trial {
    std::string name;
    std::unique_ptr<Kernel> kernel;
    double seconds = std::numeric_limits<double>::infinity();
  };
  std::vector<Trial> trials;
  std::int64_t scratch_bytes = 0;
  for (const RankedMethod& method : methods) {
    std::unique_ptr<Kernel> kernel = method.make(step, request);
    if (!kernel) continue;
    scratch_bytes = std::max(scratch_bytes, kernel->scratch_bytes());
    trials.push_back({method.name, std::move(kernel)});
  }
  if (trials.size() < 2) return trials.empty() ? methods[0].name : trials[0].name;

  // In turns, so that a busy moment of the machine does not fall on one method alone.
  const Bench bench(request.plan, step, scratch_bytes);
  const int effort = build.options.tune == Tune::full ? 5 : 1;
  double spent = 0;
  for (int round = 0; round < 2 * effort || (round < 12 * effort && spent < 0.04 * effort);
       ++round) {
    for (Trial& trial : trials) {
      poll_interrupt();
      const double seconds = bench.seconds(*trial.kernel);
      trial.seconds = std::min(trial.seconds, seconds);
      spent += seconds;
    }
  }
  for (const Trial& trial : trials) {
    build.log(LogLevel::debug, "{} as {}: {:.1f} us", step.signature(), trial.name,
              trial.seconds * 1e6);
  }
  trials[0].seconds *= kClearlyFaster;
  return std::ranges::min_element(trials, {}, &Trial::seconds)->name;
}

}  // namespace

Tuning tune(const BuildRequest& build, const KernelRequest& request) {
  const Plan& plan = request.plan;
  const bool is_full = build.options.tune == Tune::full;
  const DiskCache cache(build.options.cache_dir, "tuning");
  Tuning tuning{std::vector<std::string>(plan.steps.size()), {}};
  for (std::int64_t i = 0; i < std::ssize(plan.steps); ++i) {
    if (!plan.steps[i].is_product()) continue;
    const Step step = with_static_sizes(plan.steps[i], plan.tuned);
    std::vector<RankedMethod> methods = rank_methods(step, request);
    if (methods.empty()) continue;
    tuning.methods[i] = methods[0].name;
    if (!request.preferred.empty()) continue;
    const double limit = methods[0].cycles * (is_full ? 5 : 2);
    std::erase_if(methods, [&](const RankedMethod& method) { return method.cycles > limit; });
    if (methods.size() < 2 || methods[0].cycles < kFewestCycles) continue;

    const std::string key = digest(fmt::format(
        "{} {} {} {} {} {} {}", TENSORKILN_VERSION, processor_fingerprint(), request.threads,
        step.signature(), step.allowed_precision, request.numerics.strict_nan, request.use_onednn));
    std::optional<std::string> known;
    if (tuning.choices.contains(key)) {
      known = tuning.choices[key];
    } else if (!is_full && build.choices.contains(key)) {
      known = build.choices.at(key);
    } else {
      known = cache.get(is_full ? key + " full" : key);
    }
    if (!known && build.options.tune != Tune::none) {
      report_progress("timing kernels", i, std::ssize(plan.steps));
      known = fastest(step, methods, build, request);
      cache.put(key, *known);
      if (is_full) cache.put(key + " full", *known);
    }
    if (known) tuning.methods[i] = tuning.choices[key] = *known;
  }
  return tuning;
}

}  // namespace tensorkiln::cpu
