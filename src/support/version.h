#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tensorkiln {

/// A release number. Versions compare as numbers: 10.14 is after 10.5, and 8.6 equals 8.6.0.
class Version {
 public:
  /// Reads the leading numbers, so "2.11.0+cu130" is 2.11.
  explicit Version(std::string_view text);

  auto operator<=>(const Version&) const = default;

 private:
  std::vector<int> parts_;
};

/// Comparisons that must all hold, such as ">=8.6,<11".
class VersionRange {
 public:
  explicit VersionRange(std::string_view text);

  bool contains(const Version& version) const;
  const std::string& text() const { return text_; }

 private:
  struct Bound {
    std::string relation;
    Version version;
  };

  std::string text_;
  std::vector<Bound> bounds_;
};

}  // namespace tensorkiln
