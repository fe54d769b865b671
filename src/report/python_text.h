#pragma once

// As much of Python's layout as it takes to quote a function.

#include <set>
#include <string_view>
#include <vector>

#include "ir/origin.h"

namespace tensorkiln::report {

/// Lines are numbered from 1. The text must outlive this.
class PythonText {
 public:
  explicit PythonText(std::string_view text);

  std::string_view line(int number) const { return lines_.at(number - 1); }
  /// Whether the call's line is here, and reads as the call remembers it.
  bool has(const Origin& call) const;
  /// Adds the lines of the function that makes the call, and the first of its class.
  void add_surroundings(const Origin& call, std::set<int>& lines) const;

 private:
  std::size_t indentation(int number) const;
  /// The last line of the block that starts at `first`, which is known to reach `inside`.
  int end_of_block(int first, int inside) const;

  std::vector<std::string_view> lines_;
};

}  // namespace tensorkiln::report
