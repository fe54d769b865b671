#pragma once

#include <string>

namespace tensorkiln {

/// A device or a library that a target looked for, as `tensorkiln doctor` lists it.
struct Finding {
  std::string name;
  std::string text;  ///< Its model or version; or why it cannot be used, and what to install.
  bool found = true;
};

}  // namespace tensorkiln
