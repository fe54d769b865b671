// Junker's QuickXplain.

#include "compiler/precision/pin_search.h"

namespace tensorkiln {
namespace {

using Test = std::function<bool(const Ints&)>;

Ints joined(Ints a, const Ints& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// What must join `taken`, which does not suffice, of `candidates`, with which it does.
Ints narrow_down(const Ints& taken, const Ints& candidates, const Test& suffices) {
  if (candidates.size() <= 1) return candidates;
  const auto middle = candidates.begin() + std::ssize(candidates) / 2;
  const Ints first(candidates.begin(), middle);
  const Ints second(middle, candidates.end());
  if (suffices(joined(taken, first))) return narrow_down(taken, first, suffices);
  Ints late = narrow_down(joined(taken, first), second, suffices);
  if (suffices(joined(taken, late))) return late;
  return joined(narrow_down(joined(taken, late), first, suffices), late);
}

}  // namespace

Ints find_sufficient_few(std::int64_t count, const Test& suffices) {
  return narrow_down({}, iota(0, count), suffices);
}

}  // namespace tensorkiln
