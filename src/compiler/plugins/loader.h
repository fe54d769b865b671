#pragma once

#include <string>
#include <vector>

namespace tensorkiln {

/// Registers what the libraries supply, once each, for the life of the process. A path is never
/// searched for. Throws InputError for a missing file, and FormatError for one that is no plugin
/// of a version that we know.
void load_plugins(const std::vector<std::string>& paths);

}  // namespace tensorkiln
