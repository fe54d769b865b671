#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <vector>

namespace tensorkiln {

using Ints = std::vector<std::int64_t>;

template <class Range, class Function>
auto map(const Range& range, Function function) {
  std::vector<std::decay_t<decltype(function(*range.begin()))>> result;
  result.reserve(range.size());
  for (const auto& item : range) result.push_back(function(item));
  return result;
}

template <class Range, class Predicate>
bool all_of(const Range& range, Predicate predicate) {
  return std::all_of(range.begin(), range.end(), predicate);
}

template <class Range, class Predicate>
bool any_of(const Range& range, Predicate predicate) {
  return std::any_of(range.begin(), range.end(), predicate);
}

template <class Range, class Item>
bool contains(const Range& range, const Item& item) {
  return std::find(range.begin(), range.end(), item) != range.end();
}

template <class Range>
bool all_equal(const Range& range, std::int64_t value) {
  return all_of(range, [&](const auto& item) { return item == value; });
}

template <class T>
T product(const std::vector<T>& factors) {
  return std::accumulate(factors.begin(), factors.end(), T(1), std::multiplies<>());
}

/// `first`, `first + 1`, ... up to but excluding `last`.
inline Ints iota(std::int64_t first, std::int64_t last) {
  Ints result(std::max<std::int64_t>(last - first, 0));
  std::iota(result.begin(), result.end(), first);
  return result;
}

/// `items[indices[0]]`, `items[indices[1]]`, ...
template <class T>
std::vector<T> pick(const std::vector<T>& items, const Ints& indices) {
  return map(indices, [&](std::int64_t index) { return items.at(index); });
}

inline Ints inverse_permutation(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

constexpr std::int64_t floor_div(std::int64_t a, std::int64_t b) {
  return a / b - ((a % b != 0 && (a < 0) != (b < 0)) ? 1 : 0);
}
constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return -floor_div(-a, b); }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

}  // namespace tensorkiln
