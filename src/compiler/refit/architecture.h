#pragma once

// What an engine remembers of its model, to tell new weights from another architecture.

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "frontends/common/model_file.h"
#include "tensorkiln/precision.h"

namespace tensorkiln::refit {

enum class Kind : std::uint8_t { none, module, program, onnx, mxnet };

constexpr auto enum_names(Kind) {
  return std::to_array<std::string_view>({"none", "module", "program", "onnx", "mxnet"});
}

/// Pairs of a path in the model and a description of what is there, in the model's order.
using Facts = std::vector<std::pair<std::string, std::string>>;
using Names = std::vector<std::string>;

/// A node of an imported graph.
struct Link {
  std::string digest;  ///< Of all but the names and the values of its weights.
  int origin = -1;
  Names weights = {};
};

struct Architecture {
  Kind kind = Kind::none;
  std::string obstacle = {};  ///< Why no weights can be replaced, if that is so.

  // A PyTorch model is described, since comparing its graph would take a new capture.
  Facts state = {};              ///< The types of the tensors in its `state_dict`.
  Facts traits = {};             ///< Its classes, settings and code.
  Names in_training = {};        ///< The submodules that are.
  std::string interpreter = {};  ///< Code, whose paths end in "()", compares only under one.
  Facts fixed = {};              ///< Digests of the tensors whose values became part of the graph.
  std::vector<Names> ties = {};  ///< The paths of each tensor that has several.

  // A file is imported again.
  frontends::ImportOptions import = {};  ///< Its shapes, types, examples, outputs and max_batch.
  std::vector<Link> outline = {};
  Names unread = {};  ///< Weights that no node reads, such as a norm's fixed gamma.

  std::optional<CalibrationMethod> calibration = {};  ///< If INT8 was calibrated.
  bool has_tolerance = false;
};

std::string encode(const Architecture& architecture);
/// An empty text has the kind `none`. Throws FormatError.
Architecture decode(const std::string& text);

/// The encoded architecture, with what the options decide from samples.
std::string with_precision(const std::string& text, const PrecisionOptions& options);

/// A name for a tensor's type and elements.
std::string digest_of(const Tensor& tensor);

/// A sentence for each path at which the two differ, unless it matches a shell pattern in `ignore`.
Names differences(const Facts& engine, const Facts& model, const Names& ignore);

}  // namespace tensorkiln::refit
