#include "export/scope.h"

#include <utility>

#include "ir/short_place.h"
#include "ops/elementwise.h"

namespace tensorkiln::onnx_export {
namespace {

using frontends::onnx::Declaration;
using frontends::onnx::DeclaredSize;
using frontends::onnx::element_of;
using frontends::onnx::StoredNode;

/// A size inside a body has no name, since it may differ from one trip to the next.
Declaration declare(const std::string& name, const Type& type, bool names_sizes) {
  return {name, "tensor", element_of(type.dtype), map(type.shape, [&](const Dim& dim) {
            if (dim.is_static()) return DeclaredSize{dim.value(), ""};
            return DeclaredSize{std::nullopt, names_sizes ? dim.text() : ""};
          })};
}

void note_reads(const StoredNode& node, std::set<std::string>& read) {
  read.insert(node.inputs.begin(), node.inputs.end());
  for (const auto& attribute : node.attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<const StoredGraph>>(&attribute.second)) {
      for (const StoredNode& inner : (*body)->nodes) note_reads(inner, read);
    }
  }
}

Emitter find_emitter(const Op& op, std::int64_t opset) {
  const auto* elementwise = op.as<ops::Elementwise>();
  const std::string key(elementwise != nullptr ? enum_name(elementwise->fn) : op.name());
  for (std::int64_t since = opset; since <= kNewestOpset; ++since) {
    const auto found = emitters().find(key, {"", {{"opset", Version(std::to_string(since))}}});
    if (found && since > opset) throw NeedsOpset{since, key};
    if (found) return *found;
  }
  fail<UnsupportedError>("ONNX has no operator for {}", key);
}

}  // namespace

std::string weight_name(const Graph& graph, Value value) {
  const Node* node = graph.producer(value);
  while (node != nullptr && !node->inputs.empty()) node = graph.producer(node->inputs[0]);
  const auto* source = node != nullptr ? node->op.as<Constant>() : nullptr;
  return source != nullptr && !source->name.empty() ? source->name : "constant";
}

Registry<Emitter>& emitters() {
  static Registry<Emitter> registry;
  return registry;
}

std::string Document::new_name(const std::string& stem) {
  std::string name = stem;
  for (std::size_t n = names.size(); !names.insert(name).second; ++n) {
    name = fmt::format("{}_{}", stem, n);
  }
  return name;
}

Scope::Scope(Document& document, const Graph& graph)
    : document_(document), graph_(graph), uses_(graph.use_counts()) {}

Scope::Scope(Scope& outer, const Graph& body) : Scope(outer.document_, body) {
  outer_ = &outer;
  origin_ = outer.origin_;
}

void Scope::need(std::int64_t since, std::string_view what) const {
  if (opset() < since) throw NeedsOpset{since, std::string(what)};
}

Wire Scope::add_input(const std::string& name, const Type& type) {
  stored_.inputs.push_back(declare(name, type, outer_ == nullptr));
  return {name, type.dtype};
}

void Scope::bind(Value value, const Wire& wire) {
  wires_[value] = wire;
  learn_shape(wire, shape(value));
}

void Scope::capture(Value input, Value outer) { captured_[input] = outer; }

void Scope::write_nodes() {
  for (const Node& node : graph_.nodes()) {
    if (graph_.is_constant(node)) continue;
    origin_ = node.provenance.origin < 0 ? nullptr : &graph_.origins[node.provenance.origin];
    const auto call = [&] {
      if (origin_ == nullptr) return std::string(node.op.name());
      return fmt::format("{} at {}", origin_->call, origin_->place());
    };
    try {
      write_node(node);
    } catch (NeedsOpset& need) {
      if (need.call.empty()) need.call = call();
      throw;
    } catch (const UnsupportedError& error) {
      if (!node.op.bodies().empty()) throw;
      fail<UnsupportedError>("cannot export {}\n  {}", call(), error.what());
    }
  }
  origin_ = nullptr;
}

void Scope::write_node(const Node& node) {
  const std::optional<Wire> layer = write_layer(*this, node);
  if (!layer && stays_in_half(*this, node)) half_ = node.provenance.precision;
  const Wires results = layer ? Wires{*layer} : find_emitter(node.op, opset())(*this, node);
  half_.reset();
  TK_ASSERT(results.size() == node.outputs.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Value value = node.outputs[i];
    wires_[value] = cast(results[i], graph_.type(value).dtype);
    if (node.op.is_barrier()) learn_shape(wires_[value], shape(value));
  }
}

void Scope::add_output(const std::string& name, const Wire& wire, const Type& type) {
  op("Identity", {wire});
  stored_.nodes.back().outputs = {name};
  stored_.outputs.push_back(declare(name, type, outer_ == nullptr));
}

StoredGraph Scope::finish() {
  std::set<std::string> read;
  for (const Declaration& output : stored_.outputs) read.insert(output.name);
  std::vector<StoredNode> live;
  for (auto node = stored_.nodes.rbegin(); node != stored_.nodes.rend(); ++node) {
    if (!any_of(node->outputs, [&](const auto& name) { return read.contains(name); })) continue;
    note_reads(*node, read);
    live.push_back(std::move(*node));
  }
  stored_.nodes.assign(std::move_iterator(live.rbegin()), std::move_iterator(live.rend()));
  if (outer_ == nullptr) {
    stored_.initializers = std::move(document_.initializers);
    std::erase_if(stored_.initializers, [&](const auto& x) { return !read.contains(x.first); });
  }
  return std::move(stored_);
}

Wire Scope::in(Value value) {
  if (!half_) return in_own_type(value);
  const Tensor* elements = data(value);
  return elements != nullptr ? weight(value, elements->dense(*half_))
                             : cast(in_own_type(value), *half_);
}

const Wire* Scope::before_widening(const Wire& x) const {
  const auto found = widened_.find(x.name);
  return found != widened_.end() ? &found->second : nullptr;
}

int Scope::outermost_origin() const {
  if (outer_ != nullptr) return outer_->outermost_origin();
  return origin_ != nullptr ? static_cast<int>(origin_ - graph_.origins.list().data()) : -1;
}

Wire Scope::in_own_type(Value value) {
  if (const auto found = wires_.find(value); found != wires_.end()) return found->second;
  if (captured_.contains(value)) return outer_->in(captured_[value]);
  const Tensor* elements = graph_.data(value);
  TK_ASSERT(elements != nullptr);
  // A broadcast constant is stored once.
  Tensor compact = *elements;
  for (int axis = 0; axis < compact.rank(); ++axis) {
    if (compact.strides[axis] == 0 && compact.sizes[axis] > 1) compact.sizes[axis] = 1;
  }
  const Wire stored = cast(weight(value, compact), graph_.type(value).dtype);
  return wires_[value] = expand(stored, to_shape(compact.sizes), shape(value));
}

const Tensor* Scope::data(Value value) const {
  return captured_.contains(value) ? outer_->data(captured_.at(value)) : graph_.data(value);
}

std::optional<double> Scope::literal(Value value) const {
  return captured_.contains(value) ? outer_->literal(captured_.at(value)) : graph_.literal(value);
}

Wire Scope::weight(Value value, const Tensor& elements) {
  if (captured_.contains(value)) return outer_->weight(captured_[value], elements);
  // Layers that share a weight share its initializer.
  Wire& wire = document_.literals[fmt::format("{} {} {} {}", fmt::ptr(elements.data),
                                              elements.dtype, elements.sizes, elements.strides)];
  if (wire.name.empty()) {
    wire = {new_name(weight_name(graph_, value)), elements.dtype};
    document_.initializers[wire.name] = {element_of(elements.dtype), elements};
  }
  return wire;
}

Wires Scope::op_with_results(const std::string& type, const Wires& inputs,
                             StoredAttributes attributes, const std::vector<DType>& dtypes) {
  TK_REQUIRE(UnsupportedError, !dialect().lacks.contains(type), "it needs the operator {}", type);
  const bool in_module = origin_ != nullptr && !origin_->module.empty();
  const std::string stem = in_module ? origin_->module + "/" + type : type;
  const Wires results = map(dtypes, [&](DType dtype) { return Wire{new_name(stem), dtype}; });
  stored_.nodes.push_back(
      {results[0].name + (origin_ != nullptr ? place_in_brackets(*origin_) : ""), "onnx::" + type,
       "", map(inputs, std::mem_fn(&Wire::name)), map(results, std::mem_fn(&Wire::name)),
       std::move(attributes)});
  document_.notes[stored_.nodes.back().name] = {outermost_origin(),
                                                map(inputs, std::mem_fn(&Wire::dtype)), dtypes};
  return results;
}

Wire Scope::op(const std::string& type, const Wires& inputs, StoredAttributes attributes,
               std::optional<DType> dtype) {
  return op_with_results(type, inputs, std::move(attributes), {dtype.value_or(inputs[0].dtype)})[0];
}

Wire Scope::cast(const Wire& x, DType to) {
  if (x.dtype == to) return x;
  if (x.dtype == DType::bfloat16 || to == DType::bfloat16) need(13, "bfloat16");
  if (const Wire* half = before_widening(x); half != nullptr && half->dtype == to) return *half;
  Wire result = op("Cast", {x}, {{"to", static_cast<std::int64_t>(element_of(to))}}, to);
  if (to == DType::float32 && dialect().halves.contains(x.dtype)) widened_[result.name] = x;
  return result;
}

Wire Scope::number(double value, DType dtype) {
  Wire& wire = document_.literals[fmt::format("{} {}", value, dtype)];
  if (wire.name.empty()) {
    wire = {new_name("number"), dtype};
    document_.initializers[wire.name] = {element_of(dtype), Tensor::scalar(dtype, value)};
  }
  return wire;
}

Wire Scope::integers(const Ints& values) {
  Wire& wire = document_.literals[fmt::format("{}", values)];
  if (wire.name.empty()) {
    const Tensor tensor = Tensor::empty(DType::int64, {std::ssize(values)});
    std::copy(values.begin(), values.end(), tensor.as<std::int64_t>());
    wire = {new_name("integers"), DType::int64};
    document_.initializers[wire.name] = {element_of(DType::int64), tensor};
  }
  return wire;
}

}  // namespace tensorkiln::onnx_export
