#pragma once

#include "verify/piece.h"

namespace tensorkiln::verification {

/// How much error rounding explains in a piece of a model.
class Tolerance {
 public:
  /// `source` and `optimised` are the same piece, as imported and as the engine has it. They must
  /// outlive this. `framework_rounding` is the error that the framework was measured to make there.
  Tolerance(const Piece& source, const Piece& optimised, bool tf32, double framework_rounding = 0);

  /// Allows for errors that add up through many operators.
  Tolerance& for_whole_model();
  /// Allows for the engine's quantization. `unrounded` is the optimised piece with inputs that
  /// were not quantized, and must outlive this.
  Tolerance& with_quantization(const Piece& unrounded);
  /// Leaves out the replays if they would take more work than that.
  Tolerance& with_budget(double work);

  /// The bound for a result that should be `expected`. That of a well-conditioned piece takes no
  /// work. If `error` is above it, the piece is replayed with noise of the size of rounding, to see
  /// whether it amplifies that, as a difference of near values or an argmax does.
  double bound(const Tensor& expected, double error) const;

  /// The precision's name, such as "fp16".
  std::string_view precision() const;

 private:
  double unit() const;
  double quantization_error(const Tensor& expected, double bound) const;

  const Piece& source_;
  const Piece& optimised_;
  const Piece* unrounded_ = nullptr;
  DType precision_;
  bool tf32_;
  double framework_rounding_;
  bool is_whole_model_ = false;
  std::optional<double> budget_;
};

}  // namespace tensorkiln::verification
