#include "targets/tensorrt/refusals.h"

#include <limits>
#include <set>

#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/external.h"
#include "ops/lines.h"
#include "ops/suppress.h"
#include "targets/tensorrt/copier.h"
#include "targets/tensorrt/operators.h"
#include "targets/tensorrt/wide_integers.h"

namespace tensorkiln::tensorrt {
namespace {

constexpr int kMostAxes = 8;
constexpr std::int64_t kMostTrials = 1024;
constexpr std::int64_t kMostElements = std::numeric_limits<std::int32_t>::max();

/// What keeps an operator out of every release.
std::string find_obstacle(const Op& op) {
  if (op.is<ops::Custom>()) return "it is a custom kernel";
  if (op.is<ops::Foreign>()) return "it has calls that PyTorch runs";
  if (op.is<ops::Measure>()) return "it reads a size from data";
  if (op.is<ops::Sort>() || op.is<ops::Suppress>()) {
    return "TensorRT does not promise the order of equal elements";
  }
  for (const Body& body : op.bodies()) {
    for (const Node& inner : body->nodes()) {
      if (body->is_constant(inner)) continue;
      if (std::string obstacle = find_obstacle(inner.op); !obstacle.empty()) return obstacle;
    }
  }
  return "";
}

/// A profile holds the size with all symbols at their least and at their greatest, which a
/// difference or a remainder may leave. So each symbol is tried near both ends of its range, with
/// the others at either end.
bool leaves_profile(const Graph& model, const Dim& size, std::int64_t least, std::int64_t most) {
  if (const Dim::Bounds bounds = size.bounds(); bounds.min >= least && bounds.max <= most) {
    return false;
  }
  for (const auto end : {&Symbol::min, &Symbol::max}) {
    for (const std::int64_t id : size.symbols()) {
      Bindings bindings = map(model.symbols, [&](const Symbol& each) { return each.*end; });
      const Symbol& symbol = model.symbols[id];
      for (std::int64_t step = 0; step <= std::min(symbol.max - symbol.min, kMostTrials); ++step) {
        for (const std::int64_t value : {symbol.min + step, symbol.max - step}) {
          bindings[id] = value;
          if (size.at(bindings) < least || size.at(bindings) > most) return true;
        }
      }
    }
  }
  return false;
}

std::string object_to_shape(const Graph& model, const Shape& shape, const Release& release) {
  if (std::ssize(shape) > kMostAxes) return fmt::format("takes up to {} axes", kMostAxes);
  if (!is_static(shape) && !release.has("7.0")) return "takes no ranges of sizes";
  const Profile sizes = profile_of(model, shape);
  if (contains(sizes.max, 0) || (contains(sizes.min, 0) && !release.has("8.0"))) {
    return "takes no empty tensor";
  }
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (sizes.min[i] < 0 || sizes.min[i] > sizes.opt[i] || sizes.opt[i] > sizes.max[i] ||
        leaves_profile(model, shape[i], sizes.min[i], sizes.max[i])) {
      return fmt::format("has no range for the size {}, which does not grow with the inputs'",
                         shape[i]);
    }
  }
  if (product(sizes.max) <= kMostElements) return "";
  return fmt::format("takes no tensor as large as {}; narrow the ranges with `shapes`", sizes.max);
}

/// The first parsers take axis 0 off every tensor, as the batch.
bool keeps_the_batch(const Graph& model, const Node& node) {
  const Shape& result = model.type(node.output()).shape;
  const Values operands = operands_of(model, node);
  return result.size() > 1 && !operands.empty() && all_of(operands, [&](Value operand) {
           const Shape& shape = model.type(operand).shape;
           const bool broadcasts = node.op.is<ops::Elementwise>() && shape.size() != result.size();
           return shape.size() > 1 && shape[0] == result[0] && !broadcasts;
         });
}

/// Completes "TensorRT 8.6", or is empty.
std::string object_to(const Graph& model, const Node& node, const Release& release, bool is_wide) {
  if (is_wide && !release.has("9.0")) return "has no integers beyond 32 bits";
  for (const Values& values : {operands_of(model, node), node.outputs}) {
    for (const Value value : values) {
      if (model.type(value).dtype == DType::int8) return "does not compute in int8";
      std::string objection = object_to_shape(model, model.type(value).shape, release);
      if (!objection.empty()) return objection;
    }
  }
  try {
    const Part part = write_part(model, {&node}, node.outputs, release);
    std::string objection = find_objection(release, part.onnx.graph, part.notes);
    if (!objection.empty()) return objection;
  } catch (const onnx_export::NeedsOpset& need) {
    return fmt::format("reads opset {}, which cannot express {}", release.opset(), need.what);
  }
  const bool fits = release.has("7.0") || keeps_the_batch(model, node);
  return fits ? "" : "needs axis 0 to be the batch throughout";
}

std::string judge(const Graph& model, const Node& node, const Release& release, bool is_wide) {
  const std::string objection = object_to(model, node, release, is_wide);
  if (objection.empty()) return "";
  std::string reason = fmt::format("{} {}", release.title(), objection);
  for (const Release& later : milestones()) {
    if (!release.has(later.number) && object_to(model, node, later, is_wide).empty()) {
      return fmt::format("{}; it goes in from {}", reason, later.title());
    }
  }
  return reason;
}

}  // namespace

Refusals::Refusals(const Graph& model, const Release& release)
    : model_(model), given_(model.symbols.size()), reads_data_(model.value_count()) {
  for (const Port& input : model.inputs()) {
    reads_data_[input.value.id] = true;
    for (const Dim& size : model.type(input.value).shape) {
      for (const std::int64_t id : size.symbols()) given_[id] = true;
    }
  }
  for (const Node& node : model.nodes()) {
    if (model.is_constant(node)) continue;
    if (!follows_readers(node)) units_.push_back(&node);
    const bool reads = any_of(node.inputs, [&](Value x) { return bool{reads_data_[x.id]}; });
    for (const Value result : node.outputs) reads_data_[result.id] = reads || node.op.is_barrier();
  }

  const std::set<const Node*> wide = find_wide_arithmetic(model);
  for (const Node* node : units_) {
    if (node->op.is<ops::Foreign>()) add_alone(*node, "");
    if (has(*node)) continue;
    std::string reason = find_obstacle(node->op);
    if (reason.empty() && has_size_from_data(*node)) reason = "one of its sizes depends on data";
    if (reason.empty()) reason = judge(model, *node, release, wide.contains(node));
    if (!reason.empty()) add(*node, reason);
  }
}

bool Refusals::has_size_from_data(const Node& node) const {
  return any_of(symbols_of(model_, node), [&](std::int64_t id) { return !given_[id]; });
}

void Refusals::add(const Node& node, const std::string& reason) {
  add_alone(node, reason);
  const bool reads_data = reads_data_[node.output().id];
  for (const Node* other : node.provenance.origin < 0 ? Nodes() : units_) {
    if (other->provenance.origin == node.provenance.origin &&
        (reads_data || !reads_data_[other->output().id])) {
      add_alone(*other, reason);
    }
  }
}

std::vector<std::string> Refusals::describe(const Ints& origins) const {
  std::vector<std::string> entries;
  for (const Node* node : units_) {
    const int origin = node->provenance.origin;
    if (!has(*node) || reasons_.at(node).empty() || !contains(origins, origin)) continue;
    const std::string call = origin < 0 ? "a change of an output's type"
                                        : fmt::format("{} at {}", model_.origins[origin].call,
                                                      model_.origins[origin].place());
    const std::string entry = fmt::format("{}\n    {}", call, reasons_.at(node));
    if (!contains(entries, entry)) entries.push_back(entry);
  }
  return entries;
}

}  // namespace tensorkiln::tensorrt
