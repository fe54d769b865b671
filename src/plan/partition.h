#pragma once

#include "support/algorithms.h"

namespace tensorkiln {

/// One operator of a model that two runtimes share.
struct Unit {
  enum class Fate : std::uint8_t {
    taken,    ///< The preferred runtime can run it.
    pinned,   ///< Only that one can.
    refused,  ///< Only the other can.
  };

  Fate fate = Fate::taken;
  Ints operands;  ///< Earlier units.
  Ints calls;     ///< The source operators that it stands for. Units may share one.
};

struct Piece {
  bool is_taken;
  Ints units;  ///< Ascending.
};

/// As few pieces as can be, in an order in which they can run. A piece with fewer than `min_calls`
/// source operators is left to the other runtime.
std::vector<Piece> partition(std::vector<Unit> units, std::int64_t min_calls);

}  // namespace tensorkiln
