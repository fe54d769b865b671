#include "targets/cuda/run/step_names.h"

// NVTX is only headers. A tool puts its own functions behind them when it starts a program.
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

namespace tensorkiln::cuda {
namespace {

#ifdef NVTX_VERSION
/// Null if no tool listens.
nvtxDomainHandle_t nvtx_domain() {
  static const nvtxDomainHandle_t domain = nvtxDomainCreateA("TensorKiln");
  return domain;
}

bool tool_listens() { return nvtx_domain() != nullptr; }

void push_range(const std::string& name) {
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name.c_str();
  nvtxDomainRangePushEx(nvtx_domain(), &attributes);
}

void pop_range() { nvtxDomainRangePop(nvtx_domain()); }
#else
bool tool_listens() { return false; }
void push_range(const std::string& /*name*/) {}
void pop_range() {}
#endif

}  // namespace

StepNames::StepNames(std::size_t steps, const std::function<std::string(std::size_t)>& name_step) {
  if (!name_step || !tool_listens()) return;
  for (std::size_t step = 0; step < steps; ++step) names_.push_back(name_step(step));
}

StepNames::Range::Range(const StepNames& names, std::size_t step)
    : is_open_(!names.names_.empty()) {
  if (is_open_) push_range(names.names_[step]);
}

StepNames::Range::~Range() {
  if (is_open_) pop_range();
}

}  // namespace tensorkiln::cuda
