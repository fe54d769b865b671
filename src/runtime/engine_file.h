#pragma once

#include <filesystem>

#include "runtime/delegate.h"
#include "runtime/target.h"
#include "support/file.h"

namespace tensorkiln {

/// What an engine file holds. Nothing in it depends on a machine, except that `choices` and
/// `foreign_plans` are only used on one like the machine that made them.
struct EngineData {
  Graph graph;         ///< Optimised, and not yet lowered for a target.
  std::string target;  ///< The one that it was built for.
  Numerics numerics = {};
  std::map<std::string, std::string> metadata = {};
  /// How Python arguments and results nest around the flat inputs and outputs. Opaque here.
  std::string call_structure = {};
  Choices choices = {};
  /// After reading: the mapping that the graph's constants point into.
  std::shared_ptr<const MappedFile> file = {};
  /// The fewest source operators that are worth a delegate's partition.
  std::int64_t min_partition = 2;
  std::vector<ForeignPlan> foreign_plans = {};
  /// What a model must be like to give the engine new weights. Opaque here.
  std::string architecture = {};
};

void write_engine_file(const std::filesystem::path& path, const EngineData& data);

/// Throws InputError if the file cannot be opened, and FormatError for any fault in its content.
EngineData read_engine_file(const std::filesystem::path& path);

}  // namespace tensorkiln
