#include "passes/passes.h"
#include "support/progress.h"

namespace tensorkiln {

Graph run_passes(Graph graph, const std::vector<Pass>& passes, const Log& log) {
  const bool shows = log.shows(LogLevel::debug);
  std::string text = shows ? to_text(graph) : "";
  for (const Pass& pass : passes) {
    report_progress("optimizing", &pass - passes.data(), std::ssize(passes));
    try {
      graph = pass.run(graph);
      verify(graph);
    } catch (const InputError& error) {
      fail<InternalError>("the pass {} broke the graph: {}", pass.name, error.what());
    }
    if (!shows) continue;
    if (std::string after = to_text(graph); after != text) {
      text = std::move(after);
      log(LogLevel::debug, "Graph after {}:\n{}", pass.name, text);
    }
  }
  return graph;
}

Graph optimize(Graph graph, std::optional<DType> precision, const Log& log, bool strict_nan,
               const Pins& pins) {
  verify(graph);
  if (log.shows(LogLevel::debug)) log(LogLevel::debug, "Graph as imported:\n{}", to_text(graph));
  const std::vector<Pass> passes{
      {"remove_dead_code", remove_dead_code},
      {"assign_precision", [&](const Graph& g) { return assign_precision(g, precision, pins); }},
  };
  return simplify(run_passes(std::move(graph), passes, log), log, strict_nan);
}

Graph simplify(Graph graph, const Log& log, bool strict_nan) {
  const std::vector<Pass> passes{
      {"fold_constants", fold_constants},  // First, so that remove_no_ops can see literals.
      {"remove_no_ops", remove_no_ops},
      {"put_constants_last", put_constants_last},
      {"raise_gelu", raise_gelu},
      {"merge_duplicates", merge_duplicates},  // A norm may compute its centred input twice.
      {"raise_norms", raise_norms},
      {"remove_dead_code", remove_dead_code},
      {"raise_attention", [&](const Graph& g) { return strict_nan ? g : raise_attention(g); }},
      {"remove_no_ops", remove_no_ops},
      {"merge_duplicates", merge_duplicates},  // Layers share their mask.
      {"remove_dead_code", remove_dead_code},  // The next passes go by the number of uses.
      {"fold_norms", fold_norms},
      {"remove_dead_code", remove_dead_code},
      {"hoist_views", hoist_views},
      {"sink_transposes", sink_transposes},
      {"remove_no_ops", remove_no_ops},  // Joins the views that have met.
      {"remove_dead_code", remove_dead_code},
      {"hoist_slices", hoist_slices},
      {"merge_products", merge_products},
      {"chain_concats", chain_concats},
      {"remove_dead_code", remove_dead_code},  // So that superseded weights are not computed.
      {"fold_constants", fold_constants},
      {"narrow_weights", narrow_weights},  // Last, so that weights are rounded once.
  };
  return run_passes(std::move(graph), passes, log);
}

}  // namespace tensorkiln
