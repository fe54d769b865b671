#pragma once

// One self-contained HTML page about an engine. The C++ writes data, and `page/` draws it.

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "report/listing.h"
#include "runtime/compiled_model.h"

namespace tensorkiln::report {

using Json = nlohmann::ordered_json;

/// What is known of an engine beyond its plan. Each report is its `to_json`, or null.
struct Findings {
  std::string title = {};  ///< By default the name of the model's file.
  std::vector<SourceFile> sources = {};
  Json profile = {};
  /// median_ms, p90_ms, p99_ms, throughput, calls and concurrency.
  Json benchmark = {};
  Json verification = {};
  Json evaluation = {};
};

/// It needs no device, and reads no file. Throws InputError for a profile of another engine.
std::string make_page(const CompiledModel& model, const Findings& findings);

}  // namespace tensorkiln::report
