#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "runtime/compiled_model.h"

namespace tensorkiln::report {

/// A profile's `to_json` in Chrome's trace event format, which Perfetto opens: the kernels end to
/// end at their median times, the modules that they lie in, and the memory alive.
std::string make_chrome_trace(const CompiledModel& model, const nlohmann::ordered_json& profile);

}  // namespace tensorkiln::report
