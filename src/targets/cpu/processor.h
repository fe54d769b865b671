#pragma once

#include <string>
#include <string_view>

namespace tensorkiln::cpu {

/// What /proc/cpuinfo says of the first core under that name, such as "model name". Empty if it
/// says nothing: each architecture has names of its own.
std::string processor_fact(std::string_view name);

}  // namespace tensorkiln::cpu
