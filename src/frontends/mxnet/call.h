#pragma once

#include <initializer_list>
#include <set>

#include "frontends/common/datum.h"
#include "frontends/mxnet/symbol.h"

namespace tensorkiln::frontends::mxnet {

using MaybeInts = std::vector<std::optional<std::int64_t>>;

/// The items of a tuple in any of MXNet's spellings. A bare item is a tuple of one.
std::vector<std::string_view> parse_tuple(std::string_view text);
/// A tuple of integers and None, or nothing if the text is not one.
std::optional<MaybeInts> parse_integers(std::string_view text);

/// What a converter knows of one node. It notes which attributes were read, so that none can be
/// forgotten. A getter gives its last argument, MXNet's default, for an attribute that is absent or
/// None. It throws UnsupportedError if there is no default, or if the text is of another kind.
class Call {
 public:
  /// An input is absent if it is a label.
  Call(Builder& builder, const SymbolFile& symbol, const SymbolNode& node,
       std::vector<MaybeValue> inputs);

  const SymbolFile& symbol() const { return symbol_; }

  std::size_t input_count() const { return inputs_.size(); }
  /// In the type that arithmetic on it is done in.
  Value input(std::size_t index);
  /// One that must be of the result's kind: a weight, or a second operand.
  Value operand(std::size_t index);
  /// All of them, as operands.
  Values operands();
  /// An input of places, which MXNet commonly holds as floats, as int64.
  Value indices(std::size_t index);
  /// The type that an input is stored in.
  DType stored_type(std::size_t index) const;

  /// Whether the attribute is there, and is not None. Finding None counts as reading it.
  bool has(std::string_view name);
  /// For the few attributes whose None is not their default.
  bool is_none(std::string_view name) const;
  /// For attributes that cannot change a result at inference.
  void ignore(std::initializer_list<std::string_view> names);

  bool flag(std::string_view name, bool absent);
  double number(std::string_view name, std::optional<double> absent = {});
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> absent = {});
  /// Empty if absent, as are the next two.
  Ints integers(std::string_view name);
  MaybeInts optional_integers(std::string_view name);
  std::vector<double> numbers(std::string_view name);
  /// One integer for each of `count` axes. An empty tuple means the default.
  Ints per_axis(std::string_view name, std::size_t count, std::int64_t absent);
  /// One of `choices`. The first is the default.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> choices);
  DType dtype(std::string_view name, DType absent);

  /// The first input's, unless the converter has set another.
  DType result_type() const { return result_type_; }
  /// Gives the type that such results are computed in.
  DType set_result_type(DType dtype);

  /// Those that are neither read nor hints for training.
  std::vector<std::string> unread() const;
  /// The text as the number, boolean, list or string that it spells, for a user's converter.
  Datum datum(std::string_view name) const;

 private:
  std::string_view text(std::string_view name);
  void expect(bool condition, std::string_view name, std::string_view kind) const;

  Builder& builder_;
  const SymbolFile& symbol_;
  const SymbolNode& node_;
  std::vector<MaybeValue> inputs_;
  std::set<std::string, std::less<>> read_;
  DType result_type_ = DType::float32;
};

/// Gives the leading results of the operator; it may leave out those that only training needs.
/// A result of a half type is given in float32.
using Converter = std::function<Values(Builder&, Call&)>;

Registry<Converter>& converters();

/// Registers a converter for operators named without their "mxnet::".
void define(std::initializer_list<const char*> names, const Converter& converter);
void define(std::initializer_list<const char*> names,
            const std::function<Value(Builder&, Call&)>& converter);

/// Whether the operator's input is a label, which only training reads.
bool is_label(const SymbolNode& node, std::size_t input);

}  // namespace tensorkiln::frontends::mxnet
