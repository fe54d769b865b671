#pragma once

// Barriers that run code from outside TensorKiln. A graph only names that code.

#include "ir/op.h"

namespace tensorkiln::ops {

/// A kernel of the user's own. The sizes of its results must be known before it runs.
struct Custom {
  static constexpr std::string_view kName = "custom";
  std::string kernel;
  std::string attributes = "{}";  ///< A JSON object.
  Types results;

  void fields(auto& field) {
    field("kernel", kernel);
    field("attributes", attributes);
    field("results", results);
  }
  Types infer(const Types& inputs) const;
};

/// A partition of the model that another runtime runs.
struct Foreign {
  static constexpr std::string_view kName = "foreign";
  std::string runtime;  ///< Such as "pytorch".
  std::string program;  ///< Only that runtime can read it.
  Types results;
  Ints origins = {};        ///< The user's calls that it does the work of.
  std::string reason = {};  ///< Why the chosen target does not.

  void fields(auto& field) {
    field("runtime", runtime);
    field("program", program);
    field("results", results);
    field("origins", origins);
    field("reason", reason);
  }
  Types infer(const Types& /*inputs*/) const { return results; }
};

}  // namespace tensorkiln::ops
