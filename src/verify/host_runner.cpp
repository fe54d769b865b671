#include "verify/host_runner.h"

#include "runtime/host_run.h"

namespace tensorkiln::verification {
namespace {

/// The smallest size of at least `count` that the axis takes, or its largest.
std::int64_t batch_for(const Dim& axis, std::int64_t count) {
  std::int64_t step = 1;
  std::int64_t offset = 0;
  axis.linear_in(step, offset);
  const Dim::Bounds bounds = axis.bounds();
  if (count <= bounds.min || step <= 0) return bounds.min;
  return std::min(bounds.min + round_up(count - bounds.min, step), bounds.max);
}

Tensor filled_up(const Tensor& rows, std::int64_t batch) {
  const std::int64_t count = rows.sizes[0];
  if (count == batch) return rows;
  Ints sizes = rows.sizes;
  sizes[0] = batch;
  Tensor result = Tensor::empty(rows.dtype, sizes);
  copy(rows, rows_of(result, 0, count));
  const Tensor rest = rows_of(result, count, batch - count);
  copy(rows_of(rows, count - 1, 1).broadcast_to(rest.sizes), rest);
  return result;
}

}  // namespace

Tensors HostRunner::run(const Tensors& inputs) { return run_on_host(execution_, inputs); }

Tensors HostRunner::run_samples(const Tensors& inputs) {
  return run_in_batches(model(), inputs, [&](const Tensors& batch) { return run(batch); });
}

Tensors run_in_batches(const CompiledModel& engine, const Tensors& inputs,
                       const std::function<Tensors(const Tensors&)>& run) {
  const Graph& graph = engine.graph();
  if (inputs.empty() || inputs.size() != graph.inputs().size() || inputs[0].rank() == 0 ||
      graph.type(graph.inputs()[0].value).rank() != inputs[0].rank()) {
    return run(inputs);
  }
  const Dim& axis = graph.type(graph.inputs()[0].value).shape[0];
  const std::int64_t total = inputs[0].sizes[0];
  if (total == 0 || batch_for(axis, total) == total || axis.bounds().max == 0) return run(inputs);

  Tensors results;
  for (std::int64_t first = 0; first < total;) {
    const std::int64_t batch = batch_for(axis, total - first);
    const std::int64_t count = std::min(batch, total - first);
    Tensors part = inputs;
    for (std::size_t i = 0; i < part.size(); ++i) {
      const Shape& shape = graph.type(graph.inputs()[i].value).shape;
      if (!shape.empty() && shape[0] == axis && part[i].rank() > 0 && part[i].sizes[0] == total) {
        part[i] = filled_up(rows_of(part[i], first, count), batch);
      }
    }
    const Tensors found = run(part);
    for (std::size_t i = 0; i < found.size(); ++i) {
      Ints sizes = found[i].sizes;
      TK_REQUIRE(InputError, !sizes.empty() && sizes[0] == batch,
                 "the engine takes no batch of {}, and the batch cannot be split or filled up, "
                 "because the output '{}' has no row for each sample",
                 total, engine.outputs().at(i).name);
      sizes[0] = total;
      if (first == 0) results.push_back(Tensor::empty(found[i].dtype, sizes));
      TK_REQUIRE(InputError, results[i].sizes == sizes,
                 "the shape of the output '{}' differs between the parts of a batch",
                 engine.outputs().at(i).name);
      copy(rows_of(found[i], 0, count), rows_of(results[i], first, count));
    }
    first += count;
  }
  return results;
}

Tensor rows_of(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  Ints sizes = tensor.sizes;
  sizes[0] = count;
  return tensor.restrided(sizes, {to_shape(tensor.strides), first * tensor.strides[0]});
}

}  // namespace tensorkiln::verification
