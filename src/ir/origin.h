#pragma once

#include <memory>
#include <string>
#include <vector>

namespace tensorkiln {

/// One call in the user's program. Every node refers to the call that it came from.
struct Origin {
  std::string call;    ///< As the user knows it: "torch.nn.Conv2d.forward".
  std::string module;  ///< The path of the module that was running: "layer1.0.conv1".
  std::string file;    ///< Empty if unknown.
  int line = 0;
  std::string function;
  std::string source;  ///< The text of the line; empty if unknown.

  /// Such as "model.py:27, in forward: t = self.layers(t)".
  std::string place() const {
    if (file.empty()) return "an unknown line";
    return file + (line > 0 ? ":" + std::to_string(line) : "") + ", in " + function +
           (source.empty() ? "" : ": " + source);
  }
};

/// A model's calls. Copies share one list, so a graph's many bodies and stretches cost nothing.
/// Only whoever imports the model adds to it.
class Origins {
 public:
  // With no move, which would leave no list behind.
  Origins() = default;
  Origins(const Origins&) = default;
  Origins& operator=(const Origins&) = default;
  ~Origins() = default;

  void push_back(Origin origin) { list_->push_back(std::move(origin)); }

  const std::vector<Origin>& list() const { return *list_; }
  std::size_t size() const { return list_->size(); }
  const Origin& operator[](std::size_t index) const { return (*list_)[index]; }
  const Origin& at(std::size_t index) const { return list_->at(index); }
  auto begin() const { return list_->cbegin(); }
  auto end() const { return list_->cend(); }

 private:
  std::shared_ptr<std::vector<Origin>> list_ = std::make_shared<std::vector<Origin>>();
};

}  // namespace tensorkiln
