#pragma once

// What `build` and `inspect` share.

#include "cli/command.h"
#include "frontends/common/model_file.h"
#include "runtime/compiled_model.h"

namespace tensorkiln::cli {

/// Whether the file is for `build` to read, and not an engine.
bool is_model_file(const std::filesystem::path& path);

/// What `build` would make, with no kernel built.
std::shared_ptr<const CompiledModel> plan_model_file(const Arguments& arguments);

struct EngineAndModel {
  std::shared_ptr<const CompiledModel> engine;
  std::filesystem::path model;  ///< That it was built from; empty if none is given.
  frontends::ImportOptions import;
};

/// Loads an engine, or builds one from a model.
EngineAndModel open_engine_or_model(const Arguments& arguments);

/// As JSON, and as lines that it adds to `text`.
Json describe_ports(const std::vector<TensorInfo>& ports, std::string_view kind, std::string& text);

}  // namespace tensorkiln::cli
