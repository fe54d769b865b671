#pragma once

#include <set>

#include "frontends/onnx/model.h"

namespace tensorkiln::frontends::onnx {

/// The initializers of one element that are a layer's weights all the same, such as the bias of a
/// layer with one output. Any other single number is taken for part of a formula.
std::set<const StoredTensor*> find_single_weights(const StoredGraph& graph);

}  // namespace tensorkiln::frontends::onnx
