#pragma once

#include "compiler/compiler.h"
#include "frontends/common/model_file.h"

namespace tensorkiln {

/// Imports a model of any format that we read. It completes the options: the target "auto" is
/// settled, and the environment variables of the model's framework fill in what is not set.
Graph import_model(std::filesystem::path path, frontends::ImportOptions import,
                   CompileOptions& options);

frontends::ImportOptions import_options(const BuildOptions& options);

std::shared_ptr<const CompiledModel> compile_file(const std::filesystem::path& path,
                                                  const BuildOptions& options,
                                                  bool plan_only = false);

}  // namespace tensorkiln
