#pragma once

// What a converter in C++ computes with. Include tensorkiln/converter.h.

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "tensorkiln/plugin.h"
#include "tensorkiln/tensor.h"

namespace tensorkiln::plugin {

/// Thrown by a converter, with the reason, for a call that it does not take.
class Decline : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An integer that may vary over a range of shapes. A comparison whose answer may vary declines.
class Size {
 public:
  Size(std::int64_t value = 0)  // NOLINT(google-explicit-constructor)
      : datum_{KILN_INTEGER, value, 0, nullptr} {}
  Size(const kiln_call* call, kiln_datum datum) : call_(call), datum_(datum) {}

  bool is_fixed() const { return datum_.kind == KILN_INTEGER; }
  /// Declines unless it is fixed.
  std::int64_t value() const {
    if (!is_fixed()) throw Decline("it needs one value for the size " + text() + ", which varies");
    return datum_.integer;
  }
  std::string text() const;

  friend Size operator+(const Size& a, const Size& b) {
    return a.is_fixed() && b.is_fixed() ? a.value() + b.value() : combine("size_add", a, b);
  }
  friend Size operator*(const Size& a, const Size& b) {
    return a.is_fixed() && b.is_fixed() ? a.value() * b.value() : combine("size_mul", a, b);
  }
  friend Size operator-(const Size& a, const Size& b) { return a + b * -1; }
  /// Rounds down. The divisor must be positive.
  friend Size operator/(const Size& a, const Size& b) {
    if (!a.is_fixed() || !b.is_fixed()) return combine("size_floor_div", a, b);
    if (b.value() <= 0) throw InputError("a size is divided by " + b.text());
    return a.value() / b.value() - (a.value() % b.value() < 0 ? 1 : 0);
  }
  friend Size operator%(const Size& a, const Size& b) { return a - a / b * b; }

  friend bool operator==(const Size& a, const Size& b) { return decide(a, b, std::equal_to<>()); }
  friend bool operator!=(const Size& a, const Size& b) { return !(a == b); }
  friend bool operator<(const Size& a, const Size& b) { return decide(a, b, std::less<>()); }
  friend bool operator>(const Size& a, const Size& b) { return b < a; }
  friend bool operator<=(const Size& a, const Size& b) { return !(b < a); }
  friend bool operator>=(const Size& a, const Size& b) { return !(a < b); }

 private:
  friend class Operand;
  static Size combine(const char* method, const Size& a, const Size& b);
  static bool decide(const Size& a, const Size& b,
                     const std::function<bool(std::int64_t, std::int64_t)>& relation);

  const kiln_call* call_ = nullptr;
  kiln_datum datum_;
};

using Shape = std::vector<Size>;

/// A tensor in the graph, which has no elements yet. It serves one call of one converter.
class Value {
 public:
  Value(const kiln_call* call, kiln_datum datum) : call_(call), datum_(datum) {}

  /// Half types are computed in float32, and show as that.
  DType dtype() const;
  Shape shape() const;

 private:
  friend class Operand;

  const kiln_call* call_;
  kiln_datum datum_;
};

using Values = std::vector<Value>;

/// One value or several.
struct Results {
  Values values;

  // NOLINTBEGIN(google-explicit-constructor)
  Results(Value value) : values{value} {}
  Results(Values several) : values(std::move(several)) {}
  Results(std::initializer_list<Value> several) : values(several) {}
  // NOLINTEND(google-explicit-constructor)
};

/// An operand or an attribute of a node. A getter throws InputError if it is of another kind.
class Argument {
 public:
  Argument(const kiln_call* call, kiln_datum datum) : call_(call), datum_(datum) {}

  kiln_kind kind() const { return datum_.kind; }
  bool is_none() const { return kind() == KILN_NONE; }

  Value value() const { return {call_, expect(kind() == KILN_VALUE, "a tensor")}; }
  Size size() const {
    return {call_, expect(kind() == KILN_INTEGER || kind() == KILN_SIZE, "an integer")};
  }
  std::int64_t integer() const { return size().value(); }
  double number() const {
    return kind() == KILN_SIZE
               ? static_cast<double>(integer())
               : expect(kind() == KILN_REAL || kind() == KILN_INTEGER, "a number").real;
  }
  bool flag() const {
    return expect(kind() == KILN_BOOLEAN || kind() == KILN_INTEGER, "a boolean").integer != 0;
  }
  std::string text() const {
    expect(kind() == KILN_TEXT, "a string");
    return {static_cast<const char*>(datum_.data), static_cast<std::size_t>(datum_.integer)};
  }
  /// From a name such as "float32".
  DType dtype() const;

  std::vector<Argument> items() const {
    const auto* first = static_cast<const kiln_datum*>(expect(kind() == KILN_LIST, "a list").data);
    std::vector<Argument> result;
    for (std::int64_t i = 0; i < datum_.integer; ++i) result.emplace_back(call_, first[i]);
    return result;
  }
  Values values() const { return each(&Argument::value); }
  Shape sizes() const { return each(&Argument::size); }
  std::vector<std::int64_t> integers() const { return each(&Argument::integer); }
  std::vector<double> numbers() const { return each(&Argument::number); }

 private:
  friend class Operand;

  const kiln_datum& expect(bool holds, const std::string& wanted) const {
    if (!holds) throw InputError("an argument is read as " + wanted + ", which it is not");
    return datum_;
  }
  template <class T>
  std::vector<T> each(T (Argument::*get)() const) const {
    std::vector<T> result;
    for (const Argument& item : items()) result.push_back((item.*get)());
    return result;
  }

  const kiln_call* call_;
  kiln_datum datum_;
};

namespace detail {

struct KnownType {
  DType dtype;
  kiln_dtype code;
  const char* name;
};

constexpr KnownType kKnownTypes[] = {  // NOLINT(modernize-avoid-c-arrays)
    {DType::boolean, KILN_BOOL, "bool"},          {DType::uint8, KILN_UINT8, "uint8"},
    {DType::uint16, KILN_UINT16, "uint16"},       {DType::uint32, KILN_UINT32, "uint32"},
    {DType::uint64, KILN_UINT64, "uint64"},       {DType::int8, KILN_INT8, "int8"},
    {DType::int16, KILN_INT16, "int16"},          {DType::int32, KILN_INT32, "int32"},
    {DType::int64, KILN_INT64, "int64"},          {DType::float16, KILN_FLOAT16, "float16"},
    {DType::bfloat16, KILN_BFLOAT16, "bfloat16"}, {DType::float32, KILN_FLOAT32, "float32"},
    {DType::float64, KILN_FLOAT64, "float64"}};

template <class Field, class Wanted>
KnownType known_type(Field KnownType::*field, const Wanted& wanted) {
  for (const KnownType& type : kKnownTypes) {
    if (type.*field == wanted) return type;
  }
  throw InputError("a type of elements is not one that plugins know");
}

}  // namespace detail

/// Whatever a method of the graph or a kernel's attribute takes: a value, a size, a number, a
/// string, an Argument, or a list or an optional of those.
class Operand {
 public:
  Operand() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(const Value& value) : datum_(value.datum_) {}
  Operand(const Size& size) : datum_(size.datum_) {}
  Operand(const Argument& argument) : datum_(argument.datum_) {}
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Operand(T number) {
    if constexpr (std::is_floating_point_v<T>) {
      datum_ = {KILN_REAL, 0, static_cast<double>(number), nullptr};
    } else {
      const kiln_kind kind = std::is_same_v<T, bool> ? KILN_BOOLEAN : KILN_INTEGER;
      datum_ = {kind, static_cast<std::int64_t>(number), 0, nullptr};
    }
  }
  Operand(const std::string& text) {
    datum_ = {KILN_TEXT, static_cast<std::int64_t>(text.size()), 0, keep(text).data()};
  }
  Operand(const char* text) : Operand(std::string(text)) {}
  Operand(DType dtype) : Operand(detail::known_type(&detail::KnownType::dtype, dtype).name) {}
  template <class T>
  Operand(const std::optional<T>& item) : Operand(item ? Operand(*item) : Operand()) {}
  template <class T>
  Operand(const std::vector<T>& items) {
    std::vector<kiln_datum> data;
    for (const Operand& item : keep(std::vector<Operand>(items.begin(), items.end()))) {
      data.push_back(item.datum_);
    }
    datum_ = {KILN_LIST, static_cast<std::int64_t>(data.size()), 0, keep(data).data()};
  }
  // NOLINTEND(google-explicit-constructor)
  Operand(kiln_kind kind, const void* data) : datum_{kind, 0, 0, data} {}

  const kiln_datum& datum() const { return datum_; }

 private:
  template <class T>
  const T& keep(T object) {
    const auto kept = std::make_shared<const T>(std::move(object));
    kept_.push_back(kept);
    return *kept;
  }

  kiln_datum datum_ = {};
  std::vector<std::shared_ptr<const void>> kept_;
};

namespace detail {

inline void check(const kiln_host* host, kiln_status status) {
  if (status == KILN_DECLINED) throw Decline(host->last_error());
  if (status != KILN_OK) throw InputError(host->last_error());
}

/// No exception may cross the C interface.
template <class Body>
kiln_status guarded(const kiln_host* host, const Body& body) {
  try {
    body();
    return KILN_OK;
  } catch (const Decline& reason) {
    return host->fail(KILN_DECLINED, reason.what());
  } catch (const std::exception& error) {
    return host->fail(KILN_FAILED, error.what());
  } catch (...) {
    return host->fail(KILN_FAILED, "it threw something that is no std::exception");
  }
}

template <class... Operands>
Argument build(const kiln_call* call, const char* method, const Operands&... operands) {
  const Operand list(std::vector<Operand>{Operand(operands)...});
  kiln_datum result{};
  check(call->host,
        call->host->build(call->graph, method, static_cast<const kiln_datum*>(list.datum().data),
                          sizeof...(operands), &result));
  return {call, result};
}

/// The results in the host's memory, which outlives the function that gives them.
inline kiln_datum hand_over(const kiln_call* call, const Results& results) {
  return Operand(build(call, "list", results.values)).datum();
}

}  // namespace detail

inline std::string Size::text() const {
  if (is_fixed()) return std::to_string(datum_.integer);
  return detail::build(call_, "size_text", *this).text();
}

inline Size Size::combine(const char* method, const Size& a, const Size& b) {
  return detail::build(a.is_fixed() ? b.call_ : a.call_, method, a, b).size();
}

inline bool Size::decide(const Size& a, const Size& b,
                         const std::function<bool(std::int64_t, std::int64_t)>& relation) {
  const Size difference = a - b;
  if (difference.is_fixed()) return relation(difference.value(), 0);
  const auto ends = detail::build(difference.call_, "size_bounds", difference).integers();
  const bool answer = relation(std::clamp<std::int64_t>(0, ends[0], ends[1]), 0);
  if (relation(ends[0], 0) == answer && relation(ends[1], 0) == answer) return answer;
  throw Decline("it compares " + a.text() + " with " + b.text() +
                ", and the answer varies over the range");
}

inline DType Value::dtype() const { return detail::build(call_, "dtype", *this).dtype(); }
inline Shape Value::shape() const { return detail::build(call_, "shape", *this).sizes(); }

inline DType Argument::dtype() const {
  return detail::known_type(&detail::KnownType::name, text()).dtype;
}

}  // namespace tensorkiln::plugin
