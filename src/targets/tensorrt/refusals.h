#pragma once

#include <map>
#include <string>

#include "targets/tensorrt/part.h"

namespace tensorkiln::tensorrt {

/// The nodes of a model that stay out of TensorRT, and why.
class Refusals {
 public:
  /// Starts with those that the release does not take.
  Refusals(const Graph& model, const Release& release);

  /// The nodes that a partition could hold: those that run, and do not follow their readers.
  const Nodes& units() const { return units_; }
  bool has(const Node& node) const { return reasons_.contains(&node); }
  /// Whether no input's shape gives one of the node's sizes.
  bool has_size_from_data(const Node& node) const;

  /// The rest of its call goes with it, unless it only prepares something from sizes. A call that
  /// PyTorch runs has an empty reason, since it is reported already.
  void add(const Node& node, const std::string& reason);
  /// The same for a node alone.
  void add_alone(const Node& node, const std::string& reason) { reasons_.emplace(&node, reason); }

  /// A call with its line and its reason for each of these origins that has one.
  std::vector<std::string> describe(const Ints& origins) const;

 private:
  const Graph& model_;
  Nodes units_;
  std::vector<bool> given_;       ///< By symbol.
  std::vector<bool> reads_data_;  ///< By value.
  std::map<const Node*, std::string> reasons_;
};

}  // namespace tensorkiln::tensorrt
