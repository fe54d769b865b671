#pragma once

#include <initializer_list>
#include <set>

#include "frontends/common/decompositions.h"

namespace tensorkiln::frontends::aten {

/// One argument of an ATen operator. Integers are Dims, and lists of them are Shapes. Devices,
/// layouts and whatever else has no form of its own are strings.
using Argument = std::variant<std::monostate, bool, Dim, double, std::string, Value, Shape, Values,
                              std::vector<MaybeValue>, std::vector<double>>;
/// By the names in the operator's schema, with the defaults filled in.
using Arguments = std::map<std::string, Argument, std::less<>>;

/// What a converter knows of one node. It notes which arguments were read, so that none can be
/// forgotten. A getter throws UnsupportedError if the argument is absent or of another kind.
class Call {
 public:
  Call(Builder& builder, Arguments arguments, Types results);

  /// The types that PyTorch gives the results.
  const Types& results() const { return results_; }
  const Type& result() const { return results_.at(0); }

  /// Whether this overload has the argument, and it is not None. Finding None counts as reading it.
  bool has(std::string_view name);
  bool is_tensor(std::string_view name) const;
  /// For arguments that cannot change the values, or whose whole effect is the result's type.
  void ignore(std::initializer_list<std::string_view> names);

  Value tensor(std::string_view name);
  /// A tensor of rank 0 becomes a vector, since PyTorch lets its axis 0 be named.
  Value with_axes(std::string_view name);
  Values tensors(std::string_view name);
  std::vector<MaybeValue> optional_tensors(std::string_view name);
  /// A tensor or a number, as a value of that type.
  Value operand(std::string_view name, DType dtype);
  /// The same, in the type that the result is computed in.
  Value operand(std::string_view name) { return operand(name, compute_type(result().dtype)); }
  MaybeValue optional_operand(std::string_view name);
  /// The type to which PyTorch promotes two tensors or numbers.
  DType common_type(std::string_view first, std::string_view second) const;

  bool flag(std::string_view name);
  double number(std::string_view name);
  std::vector<double> numbers(std::string_view name);
  /// The argument's value, if it is a number that is known now.
  std::optional<double> known_number(std::string_view name);
  Dim size(std::string_view name);
  std::int64_t integer(std::string_view name) { return size(name).value(); }
  /// A single integer is a list of one.
  Shape sizes(std::string_view name);
  Ints integers(std::string_view name) { return static_sizes(sizes(name)); }
  /// One integer for each of `count` axes. A single one stands for all.
  Ints per_axis(std::string_view name, int count);
  std::string text(std::string_view name);
  bool is_text(std::string_view name) const;

  std::vector<std::string> unread() const;

 private:
  const Argument& peek(std::string_view name) const;
  const Argument& read(std::string_view name);
  template <class T>
  const T& read_as(std::string_view name, std::string_view kind);

  Builder& builder_;
  Arguments arguments_;
  Types results_;
  std::set<std::string, std::less<>> read_;
};

/// Gives the leading results of the operator; it may leave out those that only training needs.
/// A result of a half type may be given in float32.
using Converter = std::function<Values(Builder&, Call&)>;

Registry<Converter>& converters();

/// Registers a converter for operators named without their "aten::".
void define(std::initializer_list<const char*> names, const Converter& converter);
void define(std::initializer_list<const char*> names,
            const std::function<Value(Builder&, Call&)>& converter);

}  // namespace tensorkiln::frontends::aten
