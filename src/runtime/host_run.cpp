#include "runtime/host_run.h"

namespace tensorkiln {

Tensors run_on_host(Execution& execution, const Tensors& inputs) {
  const CompiledModel& model = execution.model();
  const Graph& graph = model.graph();
  TK_REQUIRE(InputError, inputs.size() == graph.inputs().size(), "expected {} inputs, got {}",
             graph.inputs().size(), inputs.size());
  Tensors own = inputs;
  for (const Port& output : graph.outputs) {
    if (output.overwrites < 0) continue;
    Tensor& written = own[output.overwrites];
    written = written.clone(written.dtype);
  }
  const auto first = static_cast<int>(own.size());
  for (int port = 0; port < first; ++port) execution.bind(port, own[port].view());
  Tensors results(model.outputs().size());
  const auto allocate = [&](int port, const Ints& sizes) {
    results[port - first] = Tensor::empty(model.outputs()[port - first].dtype, sizes);
    return results[port - first].view();
  };
  for (int port = first; port < first + std::ssize(results); ++port) {
    if (!model.is_open(port - first)) execution.bind(port, allocate(port, execution.shape(port)));
  }
  execution.run(nullptr, allocate);
  execution.executor().wait(nullptr);
  return results;
}

}  // namespace tensorkiln
