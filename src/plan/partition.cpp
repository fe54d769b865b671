#include "plan/partition.h"

#include <set>

#include "support/check.h"

namespace tensorkiln {
namespace {

bool is_taken(const Unit& unit) { return unit.fate != Unit::Fate::refused; }

/// The runtimes take turns, and each unit runs in the first turn that it can. No order has fewer.
std::vector<Piece> take_turns(const std::vector<Unit>& units, bool taken_first) {
  std::vector<Piece> pieces;
  Ints turns;
  for (const Unit& unit : units) {
    std::int64_t turn = 0;
    for (const std::int64_t operand : unit.operands) turn = std::max(turn, turns.at(operand));
    if ((turn % 2 == 0) != (is_taken(unit) == taken_first)) ++turn;
    pieces.resize(std::max<std::size_t>(pieces.size(), turn + 1));
    pieces[turn].is_taken = is_taken(unit);
    pieces[turn].units.push_back(std::ssize(turns));
    turns.push_back(turn);
  }
  std::erase_if(pieces, [](const Piece& piece) { return piece.units.empty(); });
  return pieces;
}

bool is_worthwhile(const std::vector<Unit>& units, const Piece& piece, std::int64_t min_calls) {
  std::set<std::int64_t> calls;
  for (const std::int64_t index : piece.units) {
    if (units[index].fate == Unit::Fate::pinned) return true;
    calls.insert(units[index].calls.begin(), units[index].calls.end());
  }
  return std::ssize(calls) >= min_calls;
}

}  // namespace

std::vector<Piece> partition(std::vector<Unit> units, std::int64_t min_calls) {
  for (;;) {
    std::vector<Piece> pieces = take_turns(units, true);
    if (std::vector<Piece> other = take_turns(units, false); other.size() < pieces.size()) {
      pieces = std::move(other);
    }
    bool changed = false;
    for (const Piece& piece : pieces) {
      if (!piece.is_taken || is_worthwhile(units, piece, min_calls)) continue;
      for (const std::int64_t index : piece.units) units[index].fate = Unit::Fate::refused;
      changed = true;
    }
    if (!changed) return pieces;
  }
}

}  // namespace tensorkiln
