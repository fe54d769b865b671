#include "targets/tensorrt/split.h"

#include <limits>
#include <map>
#include <set>

#include "ops/builder.h"
#include "ops/control.h"
#include "ops/external.h"
#include "plan/partition.h"
#include "targets/tensorrt/copier.h"

namespace tensorkiln::tensorrt {
namespace {

void insert_calls(const Node& node, std::set<std::int64_t>& calls) {
  if (node.provenance.origin >= 0) calls.insert(node.provenance.origin);
  if (const auto* foreign = node.op.as<ops::Foreign>()) {
    calls.insert(foreign->origins.begin(), foreign->origins.end());
  }
  for (const Body& body : node.op.bodies()) {
    for (const Node& inner : body->nodes()) insert_calls(inner, calls);
  }
}

/// Gives each call that has no node left to the one that TensorRT takes before it, or else after.
void share_idle_calls(std::vector<Unit>& units, std::int64_t count) {
  std::vector<Unit*> owners(count);
  std::vector<bool> is_listed(count);
  for (Unit& unit : units) {
    for (const std::int64_t call : unit.calls) {
      is_listed[call] = true;
      if (unit.fate == Unit::Fate::taken) owners[call] = &unit;
    }
  }
  for (const std::int64_t step : {1, -1}) {
    for (std::int64_t i = 1; i < count; ++i) {
      const std::int64_t call = step == 1 ? i : count - 1 - i;
      if (is_listed[call] || owners[call - step] == nullptr) continue;
      is_listed[call] = true;
      (owners[call] = owners[call - step])->calls.push_back(call);
    }
  }
}

std::vector<Unit> make_units(const Graph& model, const Refusals& refusals) {
  std::vector<Unit> units;
  std::map<const Node*, std::int64_t> places;
  Ints last_barrier;
  Ints last_measure;
  for (const Node* node : refusals.units()) {
    const bool is_refused = refusals.has(*node);
    Unit unit{is_refused ? Unit::Fate::refused : Unit::Fate::taken, {}, {}};
    // No operand shows that a size is found or checked before it is used.
    if (!symbols_of(model, *node).empty()) unit.operands = last_measure;
    if (is_refused && (node->op.is_barrier() || refusals.has_size_from_data(*node))) {
      unit.operands = last_barrier;
    }
    for (const Value operand : operands_of(model, *node)) {
      if (const Node* producer = model.producer(operand)) unit.operands.push_back(places[producer]);
    }
    std::set<std::int64_t> calls;
    insert_calls(*node, calls);
    unit.calls.assign(calls.begin(), calls.end());
    places[node] = std::ssize(units);
    if (is_refused && node->op.is_barrier()) last_barrier = {places[node]};
    if (node->op.is<ops::Measure>()) last_measure = last_barrier;
    units.push_back(std::move(unit));
  }
  share_idle_calls(units, std::ssize(model.origins));
  return units;
}

Value prepare_input(Builder& b, Copier& copier, const Binding& input) {
  if (!input.value) return b.full(input.type.shape, 0, input.type.dtype);
  const Value x = copier.read(*input.value);
  if (b.dtype(x) == input.type.dtype) return x;
  using Limits = std::numeric_limits<std::int32_t>;
  return b.cast(b.min(b.max(x, double{Limits::min()}), double{Limits::max()}), input.type.dtype);
}

void add_barrier(const Graph& model, Split& split, Copier& copier, Ints calls) {
  const Part& part = split.parts.back();
  Builder b(split.rest);
  std::sort(calls.begin(), calls.end());
  calls.erase(std::unique(calls.begin(), calls.end()), calls.end());
  const Values results = b.emit_all(
      ops::Foreign{std::string(kName), std::to_string(split.parts.size() - 1),
                   map(part.outputs, std::mem_fn(&Binding::type)), std::move(calls)},
      map(part.inputs, [&](const Binding& input) { return prepare_input(b, copier, input); }));
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Value value = part.outputs[i].value.value();
    copier.bind(value, b.cast(results[i], model.type(value).dtype));
  }
}

}  // namespace

Values handed_on(const Graph& model, const Nodes& units, const Nodes& nodes) {
  const std::set<const Node*> inside(nodes.begin(), nodes.end());
  Values results;
  const auto note = [&](const Values& values) {
    for (const Value value : values) {
      if (inside.contains(model.producer(value)) && !contains(results, value)) {
        results.push_back(value);
      }
    }
  };
  for (const Port& output : model.outputs) {
    const Node* last = model.producer(output.value);
    note(last != nullptr && follows_readers(*last) ? operands_of(model, *last)
                                                   : Values{output.value});
  }
  for (const Node* unit : units) {
    if (!inside.contains(unit)) note(operands_of(model, *unit));
  }
  return results;
}

Split split(const Graph& model, const Refusals& refusals, const Release& release,
            std::int64_t min_calls) {
  Split result;
  Graph& rest = result.rest;
  rest.symbols = model.symbols;
  rest.origins = model.origins;
  rest.assumptions = model.assumptions;
  Copier copier(model, rest);
  for (const Port& input : model.inputs()) {
    copier.bind(input.value, rest.add_input(input.name, model.type(input.value)));
  }

  const std::vector<Unit> units = make_units(model, refusals);
  for (const Piece& piece : partition(units, min_calls)) {
    const Nodes nodes = pick(refusals.units(), piece.units);
    const Values outputs = piece.is_taken ? handed_on(model, refusals.units(), nodes) : Values();
    if (outputs.empty()) {
      for (const Node* node : nodes) {
        copier.copy(*node);
        if (!refusals.has(*node)) result.stragglers.push_back(node);
      }
      continue;
    }
    result.parts.push_back(write_part(model, nodes, outputs, release));
    result.nodes.push_back(nodes);
    Ints calls;
    for (const Unit& unit : pick(units, piece.units)) {
      calls.insert(calls.end(), unit.calls.begin(), unit.calls.end());
    }
    add_barrier(model, result, copier, std::move(calls));
  }

  for (Port output : model.outputs) {
    output.value = copier.read(output.value);
    rest.outputs.push_back(std::move(output));
  }
  return result;
}

}  // namespace tensorkiln::tensorrt
