#pragma once

#include <optional>

#include "ir/graph.h"
#include "ops/elementwise.h"

namespace tensorkiln {

/// A block of memory that steps read or write.
struct Buffer {
  enum class Kind : std::uint8_t { input, output, constant, scratch };

  Kind kind = Kind::scratch;
  Dim bytes = 0;
  /// For an input or output: its place among the graph's inputs followed by its outputs. The memory
  /// there is dense and row-major.
  int port = -1;
  /// For a constant. The buffer starts at `data.data`.
  Tensor data = {};
};

/// The buffer of an operand that lives in one step's temporary memory; see SplitStep.
constexpr int kWorkspace = -1;

/// A strided tensor within a buffer.
struct Operand {
  DType dtype = DType::float32;  ///< As stored. A half type is computed on in float32.
  Shape shape = {};
  Shape strides = {};  ///< In elements. Those of axes of size 1 mean nothing.
  Dim offset = 0;      ///< In elements.
  int buffer = kWorkspace;

  int rank() const { return static_cast<int>(shape.size()); }
  AxisOrder order() const { return order_of(shape, strides); }
  bool is_dense(const AxisOrder& order) const {
    return tensorkiln::is_dense(shape, strides, order);
  }
  /// The operand as a tensor, given where its buffer starts. The result owns nothing.
  Tensor at(void* buffer_start, const Bindings& bindings) const;
};

/// One line of a formula.
struct Term {
  enum class Kind : std::uint8_t {
    subject,  ///< The element that the formula is applied to.
    load,     ///< The element of `operands[operand]` at the same index.
    number,
    apply,  ///< `fn` of the earlier terms `arguments`.
  };

  Kind kind = Kind::subject;
  /// Never a half type, except for a cast, which then rounds to it and carries on in float32.
  DType dtype = DType::float32;
  ops::Fn fn = ops::Fn::cast;
  Ints arguments = {};
  int operand = -1;
  double number = 0;
};

/// A fused chain of elementwise operators, as a program for one element. The last term is the
/// result. With no terms, the result is the subject.
struct Formula {
  std::vector<Term> terms;
  std::vector<Operand> operands;  ///< Each broadcast to the shape that the formula runs over.

  bool empty() const { return terms.empty(); }
  /// The formula that reads an operand and does nothing else.
  static Formula load(const Operand& operand);
  /// The same formula with its subject read from memory.
  Formula with_subject(const Operand& operand) const;
};

/// One kernel's work: `output = epilogue(op(prologue(inputs[0]), inputs[1], ...))`, converted to
/// the output's type. Without `op` the epilogue has no subject, and is the whole step.
///
/// The run-time inputs of a convolution or a matmul are stored in the type that it multiplies in.
/// Those of a convolution have their channels innermost. Constants come in any type and layout.
struct Step {
  std::optional<Op> op = {};
  std::vector<Operand> inputs = {};
  Formula prologue = {};
  Formula epilogue = {};
  Operand output = {};
  /// For a convolution or a matmul, the type that it multiplies in. With int8, the weights are
  /// constant and the subject is the exact sum as float32. A max pool of int8 gives float32 too.
  DType precision = DType::float32;
  /// The precision that the user asked of it. A target that stores float32 may still multiply so.
  DType allowed_precision = DType::float32;
  /// The user's calls that it does the work of, as indices of the graph's origins.
  Ints origins = {};

  template <class T>
  const T* as() const {
    return op ? op->as<T>() : nullptr;
  }
  /// Whether it is a convolution or a matmul.
  bool is_product() const;
  /// Every operand that it reads.
  std::vector<Operand> reads() const;
  /// Such as "conv+add+max".
  std::string summary() const;
  /// Everything that decides which kernel is fastest, and nothing about where the memory is.
  std::string signature() const;
};

/// Where and when a labelled value of the graph lies in memory.
struct Landmark {
  std::string label;
  Operand operand;
  int steps_before = 0;
  bool is_view = false;  ///< Of another value's memory.
};

/// A graph as kernels and buffers. It is plain data, made with no device, and its sizes are
/// symbolic; `place_buffers` gives the offsets for one shape.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// Every symbol at the value to tune for.
  Bindings tuned;
  /// The calls that only re-address memory, and so need no step.
  Ints free_origins;
  /// In the order in which they are computed.
  std::vector<Landmark> landmarks;

  bool is_constant(const Operand& operand) const {
    return operand.buffer != kWorkspace && buffers[operand.buffer].kind == Buffer::Kind::constant;
  }
  /// The elements of a constant operand, which must have a static shape.
  Tensor constant(const Operand& operand) const;
};

std::string to_text(const Plan& plan);

}  // namespace tensorkiln
