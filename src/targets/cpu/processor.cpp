#include "targets/cpu/processor.h"

#include <fstream>

namespace tensorkiln::cpu {

std::string processor_fact(std::string_view name) {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const std::size_t colon = line.find(": ");
    const bool is_named =
        line.starts_with(name) && line.find_first_not_of(" \t", name.size()) == colon;
    if (is_named && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "";
}

}  // namespace tensorkiln::cpu
