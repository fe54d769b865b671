#include "support/version.h"

#include <array>
#include <charconv>

#include "support/algorithms.h"
#include "support/check.h"

namespace tensorkiln {

Version::Version(std::string_view text) {
  const char* position = text.data();
  const char* end = position + text.size();
  while (true) {
    int part = 0;
    const auto [next, error] = std::from_chars(position, end, part);
    if (error != std::errc()) break;
    parts_.push_back(part);
    if (next == end || *next != '.') break;
    position = next + 1;
  }
  TK_REQUIRE(InputError, !parts_.empty(), "'{}' is not a version number", text);
  while (!parts_.empty() && parts_.back() == 0) parts_.pop_back();
}

VersionRange::VersionRange(std::string_view text) : text_(text) {
  constexpr auto kRelations = std::to_array<std::string_view>({"<", "<=", "==", "!=", ">=", ">"});
  std::string compact(text);
  std::erase(compact, ' ');
  for (std::size_t start = 0; start <= compact.size();) {
    const std::size_t end = std::min(compact.find(',', start), compact.size());
    const std::string clause = compact.substr(start, end - start);
    const std::string relation = clause.substr(0, clause.find_first_not_of("<>=!"));
    TK_REQUIRE(InputError, tensorkiln::contains(kRelations, relation),
               "'{}' is not a version range such as '>=8.6,<11'", text);
    bounds_.push_back({relation, Version(clause.substr(relation.size()))});
    start = end + 1;
  }
}

bool VersionRange::contains(const Version& version) const {
  return all_of(bounds_, [&](const Bound& bound) {
    if (bound.relation == "!=") return version != bound.version;
    if (version == bound.version) return bound.relation.ends_with('=');
    return bound.relation.starts_with(version < bound.version ? '<' : '>');
  });
}

}  // namespace tensorkiln
