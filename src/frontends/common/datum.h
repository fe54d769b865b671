#pragma once

#include "frontends/common/control.h"

namespace tensorkiln::frontends {

struct Datum;
using Data = std::vector<Datum>;

/// Whatever passes between a user's converter and us: an operator's argument, or the argument or
/// the result of a `graph` method. Integers are Dims. It converts from optionals and vectors of its
/// kinds.
struct Datum {
  std::variant<std::monostate, bool, Dim, double, std::string, Value, Data, Tensor, Block> held;

  Datum() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  template <class T>
  requires std::is_arithmetic_v<T> Datum(T number) {
    if constexpr (std::is_same_v<T, bool>) {
      held.emplace<bool>(number);
    } else if constexpr (std::is_integral_v<T>) {
      held.emplace<Dim>(static_cast<std::int64_t>(number));
    } else {
      held.emplace<double>(number);
    }
  }
  Datum(Dim size) : held(std::move(size)) {}
  Datum(std::string text) : held(std::move(text)) {}
  Datum(const char* text) : held(std::string(text)) {}
  Datum(Value value) : held(value) {}
  Datum(Tensor tensor) : held(std::move(tensor)) {}
  Datum(Block block) : held(std::move(block)) {}
  template <class T>
  Datum(const std::optional<T>& item) : Datum(item ? Datum(*item) : Datum()) {}
  template <class T>
  Datum(const std::vector<T>& items) : held(Data(items.begin(), items.end())) {}
  // NOLINTEND(google-explicit-constructor)

  template <class T>
  const T* as() const {
    return std::get_if<T>(&held);
  }
  bool is_none() const { return held.index() == 0; }
};

}  // namespace tensorkiln::frontends
