#include "ops/movement.h"
#include "plan/storage.h"

namespace tensorkiln {

void concatenate_in_place(const Graph& graph, Storages& storages) {
  for (const Node& node : graph.nodes()) {
    const std::optional<Storage>& whole = storages[node.output().id];
    if (!whole || !node.op.is<ops::Concat>()) continue;
    for (int index = 0; index < std::ssize(node.inputs); ++index) {
      const Shape& shape = graph.type(node.inputs[index]).shape;
      std::optional<Storage>& piece = storages[node.inputs[index].id];
      // A value has one home. Its other appearances are copies.
      const bool is_free = piece && !piece->whole && piece->output < 0;
      if (is_free && piece->dtype == whole->dtype &&
          is_dense(shape, dense_strides(shape, piece->order), whole->order)) {
        piece->whole = node.output();
        piece->piece = index;
      }
    }
  }
}

}  // namespace tensorkiln
