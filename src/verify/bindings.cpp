#include "verify/bindings.h"

namespace tensorkiln::verification {

void bind_sizes(const Type& type, const Ints& sizes, Bindings& bindings) {
  for (std::size_t axis = 0; axis < std::min(sizes.size(), type.shape.size()); ++axis) {
    std::int64_t scale = 1;
    std::int64_t offset = 0;
    const Symbol* symbol = type.shape[axis].linear_in(scale, offset);
    if (symbol != nullptr && bindings[symbol->id] == kUnbound) {
      bindings[symbol->id] = (sizes[axis] - offset) / scale;
    }
  }
}

Bindings bind_inputs(const Graph& graph, const Tensors& inputs) {
  Bindings bindings(graph.symbols.size(), kUnbound);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    bind_sizes(graph.type(graph.inputs()[i].value), inputs[i].sizes, bindings);
  }
  return bindings;
}

bool is_bound(const Shape& shape, const Bindings& bindings) {
  return all_of(shape, [&](const Dim& size) { return size.is_bound(bindings); });
}

}  // namespace tensorkiln::verification
