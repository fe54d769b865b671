#include "runtime/built_model.h"

namespace tensorkiln {

std::vector<std::string> BuiltModel::kernels() const {
  std::vector<std::string> names;
  for (const auto& program : programs) {
    for (std::string& name : program->kernels()) names.push_back(std::move(name));
  }
  return names;
}

std::int64_t BuiltModel::workspace_bytes() const {
  std::int64_t most = 0;
  for (const auto& program : programs) most = std::max(most, program->workspace_bytes());
  return most;
}

Choices BuiltModel::choices() const {
  Choices all;
  for (const auto& program : programs) all.merge(program->choices());
  return all;
}

}  // namespace tensorkiln
