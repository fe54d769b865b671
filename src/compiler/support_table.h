#pragma once

#include "support/registry.h"

namespace tensorkiln {

struct SupportRow {
  std::string key;
  std::string frontend;
  Condition condition;
  Author author;
  std::vector<std::string> limits = {};  ///< On its attributes and types.
};

/// Every converter in the registries, by key.
std::vector<SupportRow> support_table();

/// The ONNX operators that a TensorRT target takes, and the converters that are for it alone. With
/// no release named, it lists those of all.
std::vector<SupportRow> tensorrt_table(const std::string& target);

}  // namespace tensorkiln
