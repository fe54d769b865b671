#pragma once

// What `graph` does for a user's converter. Python's and C++'s classes only forward to this.

#include "frontends/common/datum.h"

namespace tensorkiln::frontends {

/// Takes every argument, by position. No value that it gives has a half type. Throws InputError.
///
/// Plugins call these by name, so a method keeps its name and the meaning of its arguments for
/// ever.
Datum call_graph_method(Builder& b, const std::string& name, const Data& arguments);

}  // namespace tensorkiln::frontends
