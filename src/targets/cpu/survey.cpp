#include "targets/cpu/survey.h"

#include <fmt/format.h>
#include <hwy/highway.h>

#include "targets/cpu/processor.h"
#include "targets/cpu/threads.h"

#ifdef TENSORKILN_ONEDNN
#include <oneapi/dnnl/dnnl.h>
#endif

namespace tensorkiln::cpu {
namespace {

std::string best_vectors() {
  // Highway gives better instruction sets lower bits.
  const std::int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  const std::string name = hwy::TargetName(usable & -usable);
  return name.starts_with("AVX3") ? "AVX-512" : name;
}

Finding find_onednn() {
#ifdef TENSORKILN_ONEDNN
  const dnnl_version_t& version = *dnnl_version();
  return {"oneDNN", fmt::format("{}.{}.{}", version.major, version.minor, version.patch)};
#else
  return {
      "oneDNN",
      "this build was made without it, so INT8 and some grouped convolutions are slow; install it "
      "(libdnnl-dev on Debian and Ubuntu) and build again",
      false};
#endif
}

}  // namespace

std::vector<Finding> survey() {
  const std::string processor = processor_fact("model name");
  return {{"processor", processor.empty() ? "unnamed" : processor},
          {"cores", std::to_string(usable_cores())},
          {"vectors", best_vectors()},
          {"Highway", fmt::format("{}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH)},
          find_onednn()};
}

}  // namespace tensorkiln::cpu
