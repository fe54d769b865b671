#include "frontends/aten/importer.h"

namespace tensorkiln::frontends::aten {

bool Importer::has_converter(const std::string& key) const {
  return converters().find(key, environment_).has_value();
}

Dim Importer::add_symbol(std::string name, std::int64_t min, std::int64_t max, std::int64_t opt) {
  return graph_.add_symbol(std::move(name), min, max, opt);
}

Value Importer::add_input(std::string name, Type type) {
  return graph_.add_input(std::move(name), std::move(type));
}

Value Importer::add_constant(std::string name, const TensorView& data) {
  TK_ASSERT(data.device.kind == Device::Kind::cpu);
  const Tensor owned = Tensor::empty(data.dtype, data.shape);
  copy(Tensor::borrow(data), owned);
  return builder_.constant(owned, std::move(name));
}

void Importer::add_output(std::string name, Value value, int overwrites) {
  graph_.outputs.push_back({std::move(name), value, overwrites});
}

Values Importer::convert(const std::string& key, Arguments arguments, const Types& results,
                         int origin) {
  const std::optional<Converter> converter = converters().find(key, environment_);
  TK_SUPPORTED(converter, "there is no converter");
  return apply(*converter, std::move(arguments), results, origin);
}

Values Importer::apply(const Converter& converter, Arguments arguments, const Types& results,
                       int origin) {
  const DType dtype = results.empty() ? DType::float32 : results[0].dtype;
  builder_.provenance = {origin, is_half(dtype) ? dtype : DType::float32};

  Call call(builder_, std::move(arguments), results);
  Values values;
  try {
    values = converter(builder_, call);
  } catch (const InputError& error) {
    // PyTorch took these operands, so a primitive that refuses them is our limit.
    throw UnsupportedError(error.what());
  }
  TK_SUPPORTED(call.unread().empty(), "the argument '{}' is not supported",
               fmt::join(call.unread(), "', '"));

  TK_ASSERT(values.size() <= results.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (builder_.dtype(values[i]) == compute_type(results[i].dtype)) {
      values[i] = builder_.cast(values[i], results[i].dtype);
    }
    const Type& type = builder_.type(values[i]);
    TK_SUPPORTED(agree(type, results[i]), "the converter gives {} where PyTorch gives {}",
                 type.text(), results[i].text());
  }
  return values;
}

bool Importer::agree(const Type& ours, const Type& theirs) const {
  // PyTorch simplifies sizes by what it has assumed, so equal ones may differ in form.
  const auto agree_at = [&](std::int64_t Symbol::*end) {
    const Bindings bindings =
        map(graph_.symbols, [&](const Symbol& symbol) { return symbol.*end; });
    return sizes_at(ours.shape, bindings) == sizes_at(theirs.shape, bindings);
  };
  return ours.dtype == theirs.dtype && agree_at(&Symbol::opt) && agree_at(&Symbol::max);
}

Value Importer::placeholder(Type type) {
  failed_ = true;
  return builder_.emit(Placeholder{{std::move(type)}}, {});
}

Graph Importer::finish() {
  TK_ASSERT(!failed_);
  verify(graph_);
  return std::move(graph_);
}

}  // namespace tensorkiln::frontends::aten
