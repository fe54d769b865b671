#pragma once

#include <algorithm>
#include <list>
#include <utility>

namespace tensorkiln {

/// Keeps the few values that were used last.
template <class Key, class Value>
class Recent {
 public:
  explicit Recent(std::size_t capacity) : capacity_(capacity) {}

  /// The value for `key`, from `make()` if it is not kept.
  template <class Make>
  Value& get(const Key& key, Make make) {
    const auto found = std::find_if(items_.begin(), items_.end(),
                                    [&](const auto& item) { return item.first == key; });
    if (found != items_.end()) {
      items_.splice(items_.begin(), items_, found);
    } else {
      items_.emplace_front(key, make());
      if (items_.size() > capacity_) items_.pop_back();
    }
    return items_.front().second;
  }

  void clear() { items_.clear(); }

 private:
  std::size_t capacity_;
  std::list<std::pair<Key, Value>> items_;
};

}  // namespace tensorkiln
