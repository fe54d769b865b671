#include <map>

#include "ops/movement.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

namespace tensorkiln {

Graph chain_concats(const Graph& graph) {
  struct Joined {
    Values pieces;
    Value result;
  };
  // The latest concatenation along an axis that starts with a value.
  std::map<std::pair<std::int64_t, Value>, Joined> latest;

  return rewrite_computation(
      graph, [&](Rewriter& builder, const Node& node) -> std::optional<Value> {
        const auto* concat = node.op.as<ops::Concat>();
        if (concat == nullptr) return std::nullopt;
        Joined& earlier = latest[{concat->axis, node.inputs[0]}];
        Values pieces = node.inputs;
        const auto shared = std::ssize(earlier.pieces);
        if (shared > 0 && shared < std::ssize(pieces) &&
            std::equal(earlier.pieces.begin(), earlier.pieces.end(), pieces.begin())) {
          pieces.erase(pieces.begin() + 1, pieces.begin() + shared);
          pieces[0] = earlier.result;
        }
        earlier = {node.inputs, builder.concat(pieces, concat->axis)};
        return earlier.result;
      });
}

}  // namespace tensorkiln
