#pragma once

#include <set>

#include "frontends/common/model_file.h"

namespace tensorkiln::frontends::onnx {

/// The largest size of each of a tensor's `count` axes that nothing else limits. It keeps the
/// products of sizes within 64 bits.
constexpr std::int64_t default_limit(std::size_t count) {
  return count <= 1 ? 1 << 20 : count == 2 ? 1 << 16 : count == 3 ? 1 << 13 : 1 << 10;
}

/// Thrown to import the model again, with what has been learned of its inputs' sizes.
struct ImportAgain {};

/// The ranges of the inputs' axes for which neither the file nor the user gives a size. They start
/// wide, and narrow to what the model's operators take.
class OpenSizes {
 public:
  OpenSizes(std::vector<FileInput> inputs, const ImportOptions& options);

  /// Adds the inputs to a new graph, with the ranges as they are now.
  Values declare(Graph& graph);

  /// Narrows a range to where `margin` is not negative, if it depends on one open size only.
  /// Throws ImportAgain if that excludes the size that the graph is tuned for.
  void narrow(const Dim& margin, const Graph& graph);
  /// Throws ImportAgain if both are sizes of inputs, and one is open and can follow the other.
  void join(const Dim& a, const Dim& b);
  /// Whether a range has narrowed since `declare`.
  bool has_changed() const { return has_changed_; }
  /// Such as "batch=1..65536, length=1..512".
  std::string text() const;

 private:
  const StatedShape* stated_shape(std::size_t input) const;
  void name_stated_axes(std::size_t input, const StatedShape& stated);
  void name_open_axes(std::size_t input);

  std::vector<FileInput> inputs_;
  const ImportOptions& options_;
  std::vector<std::vector<std::string>> names_;  ///< By input and axis.
  std::map<std::string, StatedAxis> ranges_;
  std::set<std::string> open_;
  std::map<std::string, Dim> sizes_;  ///< In the graph at hand.
  bool has_changed_ = false;
};

}  // namespace tensorkiln::frontends::onnx
