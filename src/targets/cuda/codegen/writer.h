#pragma once

#include "targets/cuda/kernels/kernel.h"

namespace tensorkiln::cuda {

struct Grid {
  Dim blocks;
  int threads = 0;
  int cluster = 1;  ///< Blocks along z, which form one cluster.
  int shared_bytes = 0;
};

/// Describes an operand to Hopper's copy engine.
using MapEncoder = std::function<CUtensorMap(const Frame&)>;

/// Writes one kernel's source and gathers its arguments.
///
/// Sizes and strides are arguments, and only structure is written into the code. So layers share
/// compiled kernels, and a new shape never needs the compiler. No text of the user's gets in.
class KernelWriter {
 public:
  using Number = std::function<std::int64_t(const Bindings&)>;

  /// `header` is the file of the `device` folder that the kernel is built on.
  KernelWriter(const Problem& problem, std::string header);

  const Problem& problem() const { return problem_; }

  // Each of these gives an expression, valid wherever `args` is in scope.
  std::string pointer(const Argument& argument, DType dtype);
  std::string pointer(const Operand& operand) { return pointer({operand}, operand.dtype); }
  std::string index_fault();
  std::string size(const Dim& dim);
  std::string divisor(const Dim& dim);
  // These are arguments even if they are 0 or 1, for where the code would gain nothing by knowing.
  std::string opaque_size(const Dim& dim);
  std::string opaque_divisor(const Dim& dim);

  /// Makes `args.map` valid.
  void set_tensor_map(MapEncoder encoder) { map_ = std::move(encoder); }

  /// Adds lines at namespace scope.
  void declare(const std::string& code) { declarations_ += code; }
  Part finish(std::string_view name, const std::string& body, const Grid& grid, int min_blocks = 1);

 private:
  std::string number(Number value);

  const Problem& problem_;
  std::string header_;
  std::string declarations_;
  std::vector<Argument> pointers_;
  std::vector<Number> numbers_;
  MapEncoder map_;
};

/// Whether 32-bit indices are too narrow for the step at some shape.
bool needs_wide_indices(const Step& step);

std::string_view type_name(DType dtype);
std::string literal(double number, DType dtype);

}  // namespace tensorkiln::cuda
