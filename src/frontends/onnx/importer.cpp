#include "frontends/onnx/importer.h"

#include "frontends/common/user_converters.h"
#include "frontends/onnx/single_weights.h"
#include "ops/scatter.h"
#include "support/limits.h"
#include "support/progress.h"

namespace tensorkiln::frontends::onnx {
namespace {

/// What functions and short loops may add as they are written out.
constexpr std::int64_t kMostNodesWrittenOut = 300'000;

/// The rest are literals: the numbers of formulas, and shapes and axes.
bool is_weight(const Tensor& data) {
  const bool may_index = data.dtype == DType::int64 || data.dtype == DType::int32;
  return data.elements() > (may_index ? KnownValues::kMostElements : 1);
}

std::string name_of(const StoredNode& node) {
  return !node.name.empty() || node.outputs.empty() ? node.name : node.outputs[0];
}

/// A gather or a scatter of constants never runs, so a bad index in it must be found now.
void check_indices(const Node& node, const Graph& graph, Sizes& sizes) {
  const auto* scatter = node.op.as<ops::Scatter>();
  const auto* gather = scatter != nullptr ? &scatter->places : node.op.as<ops::Gather>();
  if (gather == nullptr || !graph.is_constant(node)) return;
  for (std::size_t i = 0; i < gather->axes.size(); ++i) {
    const std::int64_t size = graph.type(node.inputs[0]).shape[gather->axes[i]].value();
    for (const Dim& index : sizes.known(node.inputs[i + 1]).value_or(Shape())) {
      TK_RULE(ops::place_of(index.value(), size, gather->wraps) >= 0, "{}",
              ops::describe_bad_index(index.value(), size));
    }
  }
}

Datum datum_of(const StoredAttribute& attribute, std::string_view name) {
  return std::visit(
      [&]<class T>(const T& value) -> Datum {
        if constexpr (std::is_same_v<T, StoredTensor>) {
          if (value.data) return *value.data;
        } else if constexpr (std::is_constructible_v<Datum, T>) {
          return value;
        }
        fail<UnsupportedError>("its attribute '{}' cannot be given to a user's converter", name);
      },
      attribute);
}

}  // namespace

/// The names of one graph or function body while its nodes are added.
class Importer::Scope final : public Surroundings {
 public:
  Scope(Importer& importer, const StoredGraph& body, const Opsets& versions)
      : graph(body), opsets(versions), importer_(importer) {}

  const StoredGraph& graph;
  const Opsets& opsets;
  Scope* parent = nullptr;
  std::string path;  ///< Leads its nodes' names.
  int depth = 0;
  BoundAttributes arguments;  ///< Of the function that it lies in.
  /// A name that a failed node should have made has no operand.
  std::unordered_map<std::string_view, std::optional<Operand>> names;

  std::optional<Operand> find(const std::string& name) {
    if (name.empty()) return Operand{};
    if (const auto found = names.find(name); found != names.end()) return found->second;
    if (const auto found = graph.initializers.find(name); found != graph.initializers.end()) {
      return constant(found->second, name);
    }
    TK_REQUIRE(FormatError, parent != nullptr, "no node, input or initializer gives the value '{}'",
               name);
    return parent->find(name);
  }

  /// The node's attributes, with the caller's in place of references.
  BoundAttributes attributes_of(const StoredNode& node) const {
    BoundAttributes attributes;
    for (const auto& item : node.attributes) {
      const auto* reference = std::get_if<AttributeReference>(&item.second);
      if (reference == nullptr) {
        attributes[item.first] = &item.second;
      } else if (arguments.contains(reference->name)) {
        attributes[item.first] = arguments.at(reference->name);
      }
    }
    return attributes;
  }

  /// With no inputs, the nodes are only checked for converters.
  Operands run_inside(const StoredGraph& body, const std::optional<Operands>& inputs) {
    Scope inner(importer_, body, opsets);
    inner.parent = this;
    inner.path = path;
    inner.depth = depth + 1;
    inner.arguments = arguments;
    TK_RULE(!inputs || inputs->size() == body.inputs.size(),
            "its graph takes {} inputs, and gets {}", body.inputs.size(), inputs->size());
    inner.bind_inputs(inputs);
    inner.is_checked_only = !inputs;
    return importer_.run(inner, names_of(body.outputs));
  }

  /// Reports what a node's graphs lack, where the node itself cannot be converted.
  void check_graphs(const BoundAttributes& attributes) {
    for (const auto& item : attributes) {
      const auto* body = std::get_if<std::shared_ptr<const StoredGraph>>(item.second);
      try {
        if (body != nullptr) run_inside(**body, std::nullopt);
      } catch (const Failed&) {
        continue;
      }
    }
  }

  void bind_inputs(const std::optional<Operands>& inputs) {
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
      std::optional<Operand>& bound = names[graph.inputs[i].name];
      if (inputs) bound = i < inputs->size() ? (*inputs)[i] : Operand{};
    }
  }

  Operands run(const StoredGraph& body, const Operands& inputs) override {
    const Provenance provenance = importer_.builder_.provenance;
    Operands outputs = run_inside(body, inputs);
    importer_.builder_.provenance = provenance;
    return outputs;
  }

  Operand constant(const StoredTensor& tensor, const std::string& name) override {
    return importer_.constant(tensor, path + name);
  }

  const Declaration* declaration(const std::string& name) const override {
    const auto found = graph.declarations.find(name);
    return found == graph.declarations.end() ? nullptr : &found->second;
  }

  bool is_from_pytorch() const override { return importer_.model_.producer == "pytorch"; }

  bool is_checked_only = false;

 private:
  Importer& importer_;
};

Importer::Importer(const StoredModel& model, const std::filesystem::path& path,
                   const ImportOptions& options, OpenSizes& open)
    : model_(model),
      options_(options),
      open_(open),
      builder_(graph_),
      sizes_(builder_, open),
      report_(graph_, path, options.log),
      single_weights_(find_single_weights(model.graph)),
      nodes_left_(std::ssize(model.graph.nodes) + kMostNodesWrittenOut) {}

void Importer::run(const Names& outputs) {
  Scope scope(*this, model_.graph, model_.opsets);
  open_.declare(graph_);
  for (const Port& input : graph_.inputs()) scope.names[input.name] = Operand{input.value};
  Operands results;
  try {
    results = run(scope, outputs);
  } catch (const Failed&) {
    return;
  }
  std::vector<Port> ports;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Operand& result = results[i];
    const Declaration* declared = scope.declaration(outputs[i]);
    const Element element =
        result.narrow.value_or(declared != nullptr ? declared->element : Element::undefined);
    TK_REQUIRE(UnsupportedError, result.tensor && !is_narrow(element),
               "the output '{}' is {}, which an engine cannot give", outputs[i],
               result.tensor ? fmt::format("of the type {}", element) : "not a tensor");
    ports.push_back({outputs[i], *result.tensor});
  }
  declare_outputs(graph_, std::move(ports), options_);
}

Graph Importer::finish() {
  try {
    report_.finish();
  } catch (const UnsupportedError& error) {
    if (has_unsupported_) throw;
    // Each failure is a node that refused its operands, as ONNX itself would.
    if (options_.shapes.empty() && options_.examples.empty()) throw FormatError(error.what());
    throw InputError(error.what());
  }
  verify(graph_);
  return std::move(graph_);
}

Names Importer::deciding_inputs() const {
  std::vector<bool> decides(graph_.value_count());
  for (const Value value : not_fixed_) decides[value.id] = true;
  for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
    if (!any_of(node->outputs, [&](Value output) { return decides[output.id]; })) continue;
    for (const Value input : node->inputs) decides[input.id] = true;
  }
  Names names;
  for (const Port& input : graph_.inputs()) {
    if (decides[input.value.id]) names.push_back(input.name);
  }
  return names;
}

Operands Importer::run(Scope& scope, const Names& outputs) {
  TK_REQUIRE(FormatError, scope.depth <= limits::kNesting,
             "its functions call themselves, or are nested more than {} deep", limits::kNesting);
  if (!orders_.contains(&scope.graph)) orders_[&scope.graph] = order_nodes(scope.graph, outputs);
  for (const StoredNode* node : orders_[&scope.graph].nodes) run(scope, *node);
  if (scope.is_checked_only) throw Failed();
  return map(outputs, [&](const std::string& name) {
    const std::optional<Operand> output = scope.find(name);
    if (!output) throw Failed();
    return *output;
  });
}

void Importer::run(Scope& scope, const StoredNode& node) {
  TK_REQUIRE(FormatError, --nodes_left_ >= 0,
             "its functions and loops come to more than {} nodes when written out",
             kMostNodesWrittenOut);
  poll_interrupt();
  const int origin = origin_of(scope, node);
  std::optional<Operands> outputs;
  try {
    std::optional<Operands> inputs =
        scope.is_checked_only ? std::nullopt : std::optional(Operands());
    for (const std::string& name : node.inputs) {
      const std::optional<Operand> input = scope.find(name);
      if (!input) inputs.reset();
      if (inputs) inputs->push_back(*input);
    }
    builder_.provenance = {origin};
    const std::size_t first_added = graph_.nodes().size();
    Operands results = convert(scope, node, inputs);
    for (std::size_t i = first_added; i < graph_.nodes().size(); ++i)
      check_indices(graph_.nodes()[i], graph_, sizes_);
    for (Operand& result : results) {
      if (result.tensor) result.tensor = sizes_.simplify(*result.tensor);
    }
    outputs = std::move(results);
  } catch (const Failed&) {
    outputs.reset();
  } catch (const UnsupportedError& error) {
    if (const auto* cause = dynamic_cast<const NotFixed*>(&error))
      not_fixed_.push_back(cause->value);
    has_unsupported_ = true;
    report_.fail(origin, error.what());
  } catch (const InputError& error) {
    report_.fail(origin, error.what());
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    scope.names[node.outputs[i]] = outputs ? std::optional(outputs->at(i)) : std::nullopt;
    if (outputs && scope.depth == 0 && outputs->at(i).tensor && !outputs->at(i).narrow) {
      graph_.labels.push_back({node.outputs[i], *outputs->at(i).tensor, origin});
    }
  }
}

Operands Importer::convert(Scope& scope, const StoredNode& node,
                           const std::optional<Operands>& inputs) {
  const std::string domain = node.key.substr(0, node.key.find("::"));
  const auto versioned = scope.opsets.contains(domain) ? &scope.opsets : &model_.opsets;
  const std::int64_t opset = versioned->contains(domain) ? versioned->at(domain) : 1;
  Environment environment = options_.environment;
  environment.versions.insert_or_assign("opset", Version(std::to_string(opset)));
  const BoundAttributes attributes = scope.attributes_of(node);

  std::string refusal;
  if (has_user_converter(node.key, environment)) {
    if (!inputs) throw Failed();
    UserCall call{.results = node.outputs.size()};
    for (const Operand& input : *inputs) {
      TK_REQUIRE(UnsupportedError, !input.sequence, "a user's converter cannot take a sequence");
      call.add_operand(input.tensor);
    }
    for (const auto& item : attributes) {
      call.add_attribute(std::string(item.first), datum_of(*item.second, item.first));
    }
    const MaybeValue first = inputs->empty() ? std::nullopt : inputs->front().tensor;
    const DType stored =
        first && is_half(builder_.dtype(*first)) ? builder_.dtype(*first) : DType::float32;
    builder_.provenance.precision = stored;
    const UserOutcome outcome = convert_by_user(builder_, node.key, environment, call);
    if (outcome.values) {
      return map(*outcome.values, [&](Value value) {
        return Operand{builder_.dtype(value) == DType::float32 ? builder_.cast(value, stored)
                                                               : value};
      });
    }
    refusal = outcome.refusal;
    builder_.provenance.precision = DType::float32;
  }

  const auto function = model_.functions.find({node.key, node.overload});
  if (function != model_.functions.end())
    return call_function(scope, node, function->second, inputs);

  const std::optional<Converter> converter = converters().find(node.key, environment);
  if (!converter) {
    const Names ranges = map(converters().entries_for(node.key),
                             [](const auto& entry) { return entry.condition.text(); });
    throw UnsupportedError(refusal.empty() ? describe_absence(node.key, ranges) : refusal);
  }
  try {
    if (!inputs) throw Failed();
    Call call(builder_, sizes_, scope, node, attributes, *inputs, opset);
    return call.finish((*converter)(builder_, call));
  } catch (const Failed&) {
    scope.check_graphs(attributes);
    throw;
  }
}

Operands Importer::call_function(Scope& scope, const StoredNode& node,
                                 const StoredFunction& function,
                                 const std::optional<Operands>& inputs) {
  const StoredGraph& body = function.body;
  TK_RULE(node.inputs.size() <= body.inputs.size() && node.outputs.size() <= body.outputs.size(),
          "the function has {} inputs and {} outputs", body.inputs.size(), body.outputs.size());
  Scope inner(*this, body, function.opsets);
  inner.path = scope.path + name_of(node) + "/";
  inner.depth = scope.depth + 1;
  inner.is_checked_only = !inputs;
  inner.arguments = scope.attributes_of(node);
  for (const auto& item : function.defaults) {
    if (item.second.index() != 0) inner.arguments.emplace(item.first, &item.second);
  }
  inner.bind_inputs(inputs);
  return run(inner, names_of(body.outputs));
}

Operand Importer::constant(const StoredTensor& tensor, const std::string& name) {
  TK_REQUIRE(UnsupportedError, tensor.data, "'{}' has the type {}, which is not supported", name,
             tensor.element);
  if (!constants_.contains(&tensor)) {
    // Graphs within the model may repeat a name, and weights of one name are taken to be the same.
    std::string unique = is_weight(*tensor.data) || single_weights_.contains(&tensor) ? name : "";
    while (!unique.empty() && weight_names_[unique]++ > 0) {
      unique += fmt::format("#{}", weight_names_[unique]);
    }
    constants_[&tensor] = builder_.constant(*tensor.data, unique);
  }
  return {constants_[&tensor], std::nullopt,
          is_narrow(tensor.element) ? std::optional(tensor.element) : std::nullopt};
}

/// A node in a loop that is written out has one origin, and one in a function has one for each
/// call.
int Importer::origin_of(const Scope& scope, const StoredNode& node) {
  const auto entry = origins_.try_emplace({&node, scope.path});
  if (entry.second) entry.first->second = report_.add(node.key, scope.path + name_of(node));
  return entry.first->second;
}

}  // namespace tensorkiln::frontends::onnx
