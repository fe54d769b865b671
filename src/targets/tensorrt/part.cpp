#include "targets/tensorrt/part.h"

#include <cctype>
#include <set>

#include "ops/builder.h"
#include "targets/tensorrt/copier.h"
#include "targets/tensorrt/operators.h"
#include "targets/tensorrt/spellings.h"

namespace tensorkiln::tensorrt {
namespace {

/// The others would break trtexec's lists of shapes.
bool is_plain_name(const std::string& name) {
  return !name.empty() && all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains(std::string_view("_.-/"), letter);
  });
}

class PartWriter {
 public:
  PartWriter(const Graph& model, const Release& release) : model_(model), release_(release) {
    graph_.symbols = model.symbols;
  }

  Part write(const Nodes& nodes, const Values& outputs) {
    add_inputs(nodes);
    copier_.inherit = [&](Provenance provenance) {
      part_.uses_fp16 = part_.uses_fp16 || provenance.precision == DType::float16;
      // The first parsers cannot cast to FP16, and leave it to the builder.
      return Provenance{static_cast<int>(graph_.origins.size()) - 1,
                        release_.has("7.0") ? provenance.precision : DType::float32};
    };
    for (const Node* node : nodes) {
      const int origin = node->provenance.origin;
      graph_.origins.push_back(origin < 0 ? Origin{} : model_.origins[origin]);
      copier_.copy(*node);
    }
    for (const Value value : outputs) {
      const Binding& output = part_.outputs.emplace_back(binding(value, model_.outputs));
      graph_.outputs.push_back(
          {output.name, builder_.cast(copier_.read(value), output.type.dtype)});
    }
    if (!release_.has("7.0")) widen_weights();
    part_.onnx = to_noted_onnx(spell_for(release_, graph_), dialect_of(release_), part_.notes);
    survey();
    return std::move(part_);
  }

 private:
  std::string new_name(std::string name) {
    while (!names_.insert(name).second) name += '_';
    return name;
  }

  /// Never that of a port of the model, for which a program would take it.
  std::string invent_name(std::string name) {
    const auto has_it = [&](const Port& port) { return port.name == name; };
    while (any_of(model_.inputs(), has_it) || any_of(model_.outputs, has_it)) name += '_';
    return new_name(std::move(name));
  }

  /// It keeps the name that it has among the model's ports.
  Binding binding(Value value, const std::vector<Port>& ports) {
    const auto port = std::find_if(ports.begin(), ports.end(), [&](const Port& each) {
      return each.value == value && is_plain_name(each.name);
    });
    Type type = model_.type(value);
    if (type.dtype == DType::int64 && !release_.has("9.0")) type.dtype = DType::int32;
    const std::string stem = fmt::format("value{}", value.id);
    return {port != ports.end() ? new_name(port->name) : invent_name(stem), type, value};
  }

  void add_inputs(const Nodes& nodes) {
    std::set<Value> read;
    std::set<std::int64_t> symbols;
    for (const Node* node : nodes) {
      for (const Value operand : operands_of(model_, *node)) read.insert(operand);
      symbols.merge(symbols_of(model_, *node));
    }
    for (const Node* node : nodes) {
      for (const Value result : node->outputs) read.erase(result);
    }
    for (const Value value : read) {
      const bool is_input = model_.producer(value) == nullptr;
      const Binding& input =
          part_.inputs.emplace_back(binding(value, is_input ? model_.inputs() : model_.outputs));
      const Value given = graph_.add_input(input.name, input.type);
      copier_.bind(value, builder_.cast(given, model_.type(value).dtype));
    }
    // Last, since the exporter takes a size from the first input that has it.
    for (const std::int64_t id : symbols) {
      const Type type{DType::float32, {Dim(model_.symbols[id])}};
      part_.inputs.push_back({invent_name(fmt::format("size{}", id)), type, std::nullopt});
      graph_.add_input(part_.inputs.back().name, type);
    }
  }

  void widen_weights() {
    for (Value value{0}; value.id < graph_.value_count(); ++value.id) {
      if (const Tensor* data = graph_.data(value)) {
        graph_.set_data(value, data->dense(graph_.type(value).dtype));
      }
    }
  }

  /// Drops the inputs that nothing came to read, and notes what the builder must be told.
  void survey() {
    std::set<std::string> read;
    for_each_node(part_.onnx.graph, [&](const StoredNode& node) {
      read.insert(node.inputs.begin(), node.inputs.end());
      part_.uses_int8 = part_.uses_int8 || node.key == "onnx::DequantizeLinear";
      part_.uses_fp16 =
          part_.uses_fp16 || contains(part_.notes.at(node.name).inputs, DType::float16);
    });
    const auto is_unread = [&](const auto& input) { return !read.contains(input.name); };
    std::erase_if(part_.inputs, is_unread);
    std::erase_if(part_.onnx.graph.inputs, is_unread);
    part_.profiles =
        map(part_.inputs, [&](const Binding& x) { return profile_of(model_, x.type.shape); });
  }

  const Graph& model_;
  const Release& release_;
  Part part_;
  Graph& graph_ = part_.graph;
  Builder builder_{graph_};
  Copier copier_{model_, graph_};
  std::set<std::string> names_;
};

}  // namespace

Part write_part(const Graph& model, const Nodes& nodes, const Values& outputs,
                const Release& release) {
  return PartWriter(model, release).write(nodes, outputs);
}

Profile profile_of(const Graph& model, const Shape& shape) {
  const auto at = [&](std::int64_t Symbol::*point) {
    return sizes_at(shape, map(model.symbols, [&](const Symbol& each) { return each.*point; }));
  };
  return {at(&Symbol::min), at(&Symbol::opt), at(&Symbol::max)};
}

}  // namespace tensorkiln::tensorrt
