#include "ir/graph.h"

#include <cmath>

#include "support/limits.h"

namespace tensorkiln {
namespace {

const AtLoad kDefinitions(define_ops<Constant, Placeholder>);

void check_sizes(const Type& type) {
  TK_REQUIRE(UnsupportedError, type.rank() <= limits::kAxes,
             "a tensor has {} axes, and the limit is {}", type.rank(), limits::kAxes);
  TK_RULE(all_of(type.shape, [](const Dim& dim) { return dim.opt() >= 0; }),
          "{} has a negative size", type.text());
  // Throws if it can overflow. The strides of an empty tensor are products of its other sizes.
  Dim bytes = bytes_of(type.dtype);
  for (const Dim& size : type.shape) bytes = size == 0 ? bytes : bytes * size;
  bytes.bounds();
}

/// A few numbers can describe a huge range or table. Each run computes such a result, mostly fused
/// into its reader, where folding it would fill the memory and the engine file.
bool is_too_large_to_fold(const Types& inputs, const Types& results) {
  constexpr std::int64_t kMostElements = 1 << 26;
  constexpr std::int64_t kMostGrowth = 16;
  return any_of(results, [&](const Type& result) {
    const std::int64_t count = result.elements().opt();
    return count > kMostElements && all_of(inputs, [&](const Type& input) {
             return input.elements().opt() < count / kMostGrowth;
           });
  });
}

}  // namespace

Type Constant::infer(const Types& inputs) const {
  expect_inputs(inputs, 0);
  return {dtype, to_shape(sizes)};
}

Tensor Constant::evaluate(const Tensors&) const {
  fail<InternalError>("the constant '{}' has no data", name);
}

Types Placeholder::infer(const Types& inputs) const {
  expect_inputs(inputs, 0);
  return results;
}

Tensors Placeholder::evaluate(const Tensors&) const {
  fail<InternalError>("a placeholder has no data");
}

Dim Graph::add_symbol(std::string name, std::int64_t min, std::int64_t max, std::int64_t opt) {
  symbols.push_back({static_cast<int>(symbols.size()), std::move(name), min, max, opt});
  return Dim(symbols.back());
}

Value Graph::add_input(std::string name, Type type) {
  check_sizes(type);
  const Value value{value_count()};
  values_.push_back({std::move(type)});
  inputs_.push_back({std::move(name), value});
  return value;
}

const Node& Graph::add(Op op, Values inputs, Provenance provenance) {
  TK_REQUIRE(UnsupportedError, std::ssize(nodes_) < limits::kNodes,
             "the graph comes to more than {} nodes, which is the limit", limits::kNodes);
  const Types input_types = map(inputs, [&](Value input) { return type(input); });
  Types types;
  try {
    types = op.infer(input_types);
    TK_RULE(!types.empty(), "it has no result");
    for (const Type& result : types) check_sizes(result);
  } catch (const InputError& error) {
    fail<InputError>("{} of {}: {}", op.name(),
                     fmt::join(map(input_types, [](const Type& t) { return t.text(); }), ", "),
                     error.what());
  }

  const auto* source = op.as<Constant>();
  const bool constant = all_of(inputs, [&](Value input) { return is_constant(input); }) &&
                        op.is_foldable() && !op.is<Placeholder>() && op.is_static() &&
                        (source != nullptr || !is_too_large_to_fold(input_types, types));
  const bool learned = source != nullptr
                           ? !source->name.empty()
                           : any_of(inputs, [&](Value input) { return info(input).learned; });
  Values results;
  for (Type& result : types) {
    results.push_back({value_count()});
    values_.push_back({std::move(result), static_cast<int>(nodes_.size()), constant, learned});
  }
  nodes_.push_back({std::move(op), std::move(inputs), std::move(results), provenance});
  return nodes_.back();
}

void Graph::set_data(Value value, std::optional<Tensor> data) {
  const Type& expected = type(value);
  TK_RULE(is_constant(value), "%{} is not a constant", value.id);
  const bool is_narrowed = data && expected.dtype == DType::float32 &&
                           (is_half(data->dtype) || data->dtype == DType::int8);
  TK_RULE(!data || (to_shape(data->sizes) == expected.shape &&
                    (data->dtype == expected.dtype || is_narrowed)),
          "the data of {} is {}", expected.text(), data->type().text());
  values_[value.id].data = std::move(data);
}

void Graph::vacate(const Node& node) {
  TK_ASSERT(!is_constant(node));
  Node& own = nodes_[info(node.output()).producer];
  own.op = Placeholder{map(node.outputs, [&](Value output) { return type(output); })};
  own.inputs.clear();
}

const Graph::ValueInfo& Graph::info(Value value) const {
  TK_RULE(value.id >= 0 && value.id < value_count(), "%{} is not defined", value.id);
  return values_[value.id];
}

const Node* Graph::producer(Value value) const {
  const int index = info(value).producer;
  return index < 0 ? nullptr : &nodes_[index];
}

const Tensor* Graph::data(Value value) const {
  const std::optional<Tensor>& held = info(value).data;
  return held ? &*held : nullptr;
}

std::optional<double> Graph::literal(Value value) const {
  const Tensor* tensor = data(value);
  if (tensor == nullptr || info(value).learned || tensor->span_bytes() != bytes_of(tensor->dtype)) {
    return std::nullopt;
  }
  const double number = tensor->item();
  const bool exact = is_float(tensor->dtype) || std::abs(number) < 0x1p53;
  return exact ? std::optional(number) : std::nullopt;
}

std::vector<int> Graph::use_counts() const {
  std::vector<int> counts(values_.size());
  for (const Node& node : nodes_) {
    for (const Value input : node.inputs) ++counts[input.id];
  }
  for (const Port& output : outputs) ++counts[output.value.id];
  return counts;
}

Bindings Graph::tuned_bindings() const {
  return map(symbols, [](const Symbol& symbol) { return symbol.opt; });
}

}  // namespace tensorkiln
