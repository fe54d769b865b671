#include "arrays/array_files.h"
#include "export/export.h"
#include "passes/passes.h"
#include "passes/rewrite.h"
#include "verify/blame.h"

namespace tensorkiln::verification {
namespace {

/// An engine's outputs keep their range, where the value that failed was stored in FP16.
void round_output_to_half(Graph& graph) {
  Builder builder(graph);
  Value& result = graph.outputs[0].value;
  const DType dtype = builder.dtype(result);
  if (const Node* node = graph.producer(result)) builder.provenance = node->provenance;
  result = builder.cast(builder.cast(result, DType::float16), dtype);
}

}  // namespace

bool write_reproducer(const std::filesystem::path& folder, const CompiledModel& engine,
                      const Verdict& verdict) {
  std::optional<Graph> graph = verdict.piece.extract();
  const Cause cause = verdict.divergence.cause;
  if (!graph || cause == Cause::capture) return false;
  if (cause == Cause::overflow || cause == Cause::underflow) round_output_to_half(*graph);
  if (verdict.precision) graph = assign_precision(*graph, verdict.precision);
  graph = fold_constants(remove_dead_code(*graph));

  std::error_code error;
  std::filesystem::create_directories(folder, error);
  TK_REQUIRE(InputError, !error, "cannot make the folder {}: {}", folder.string(), error.message());
  NamedArrays arrays{{"output", verdict.expected}};
  for (std::size_t i = 0; i < graph->inputs().size(); ++i) {
    arrays.push_back({graph->inputs()[i].name, verdict.piece.inputs()[i]});
  }
  write_arrays(folder / "values.npz", arrays);
  write_engine_file(folder / "piece.kiln",
                    {*graph, std::string(engine.target().name()), engine.data().numerics});
  write_atomically(folder / "piece.txt", {to_text(*graph), "\n"});
  try {
    onnx_export::save(onnx_export::to_onnx(*graph, {}), folder / "piece.onnx");
  } catch (const UnsupportedError&) {
    std::filesystem::remove(folder / "piece.onnx", error);  // That of an earlier fault.
  }
  return true;
}

}  // namespace tensorkiln::verification
