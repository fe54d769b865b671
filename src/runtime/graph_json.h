#pragma once

#include <nlohmann/json_fwd.hpp>

#include "ir/graph.h"
#include "runtime/weight_sections.h"

namespace tensorkiln {

/// JSON holds only UTF-8, and names may be any bytes. So "%" and all beyond ASCII become "%XX".
std::string escape_bytes(std::string_view bytes);
std::string unescape_bytes(const nlohmann::json& text);

nlohmann::json graph_to_json(const Graph& graph, WeightWriter& weights);

/// Gives every value the id that it had. Throws Error or nlohmann::json::exception.
Graph graph_from_json(const nlohmann::json& json, const WeightReader& weights);

}  // namespace tensorkiln
