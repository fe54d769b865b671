#pragma once

#include "support/registry.h"

namespace tensorkiln {

struct SupportRow {
  std::string key;
  std::string frontend;
  Condition condition;
  Author author;
};

/// Every converter in the registries, by key.
std::vector<SupportRow> support_table();

}  // namespace tensorkiln
