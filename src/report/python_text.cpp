#include "report/python_text.h"

#include <algorithm>
#include <string>

namespace tensorkiln::report {
namespace {

constexpr std::string_view kBlanks = " \t\r\f";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

}  // namespace

PythonText::PythonText(std::string_view text) {
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    const std::string_view line = text.substr(0, end);
    lines_.push_back(line.substr(0, line.find_last_not_of(kBlanks) + 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

bool PythonText::has(const Origin& call) const {
  return call.line >= 1 && call.line <= std::ssize(lines_) && !call.source.empty() &&
         trimmed(line(call.line)) == trimmed(call.source);
}

void PythonText::add_surroundings(const Origin& call, std::set<int>& lines) const {
  const std::string heading = "def " + call.function + "(";
  int first = call.line;
  while (first >= 1 && !trimmed(line(first)).starts_with(heading)) --first;
  if (first == 0) first = call.line;  // A lambda, or a script's own statement.
  for (int number = end_of_block(first, call.line); number >= first; --number) lines.insert(number);

  int outer = first;
  while (outer >= 1 && indentation(outer) >= indentation(first)) --outer;
  if (outer >= 1 && trimmed(line(outer)).starts_with("class ")) lines.insert(outer);
}

/// A blank line counts as infinitely deep, and so ends no block.
std::size_t PythonText::indentation(int number) const {
  return line(number).find_first_not_of(kBlanks);
}

int PythonText::end_of_block(int first, int inside) const {
  int last = inside;
  while (last < std::ssize(lines_) && indentation(last + 1) > indentation(first)) ++last;
  while (last > inside && line(last).empty()) --last;
  return last;
}

}  // namespace tensorkiln::report
