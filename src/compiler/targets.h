#pragma once

// What the names of targets mean. TensorRT's are the CUDA target with partitions cut out.

#include <memory>
#include <string>

#include "runtime/compiled_model.h"
#include "targets/tensorrt/target.h"

namespace tensorkiln {

/// The one that runs the stretches. These throw InputError for an unknown name.
const Target& find_target(const std::string& name);
/// For converters.
Environment environment_of(const std::string& name);

/// Such as "cuda" or "tensorrt:8.6".
std::string target_name(const CompiledModel& model);

/// The target on which an engine file runs when none is asked for. It warns if that is not its own.
std::string target_for(const EngineData& data, const std::filesystem::path& path,
                       const Options& options, bool plan_only);

/// Null unless the target is TensorRT. It notes the release in `data`.
std::shared_ptr<const tensorrt::Partitions> cut_partitions(EngineData& data,
                                                           const std::string& name,
                                                           const Options& options,
                                                           tensorrt::Demands demands);

}  // namespace tensorkiln
