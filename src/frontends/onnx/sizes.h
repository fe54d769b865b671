#pragma once

#include "frontends/common/decompositions.h"
#include "frontends/onnx/known_values.h"
#include "frontends/onnx/open_sizes.h"

namespace tensorkiln::frontends::onnx {

/// Goes between sizes and the tensors that hold them, and makes sizes agree. The graph's shape
/// rules want proof that two sizes are equal; ONNX only wants them equal in each run.
class Sizes {
 public:
  Sizes(Builder& builder, OpenSizes& open) : b_(builder), known_(builder.graph()), open_(open) {}

  std::optional<Tensor> data(Value x) { return known_.data(x); }
  /// The elements, if all are whole numbers that depend on sizes at most.
  std::optional<Shape> known(Value x);
  Dim::Bounds bounds(const Dim& size) { return known_.bounds(size); }
  /// The same value, made straight from its constants or sizes if it is known.
  Value simplify(Value x);
  /// An int64 vector.
  Value vector(const Shape& sizes);

  /// The elements as sizes. One that is not known is read by the host in each run, and may be from
  /// 0 to `limit`. `likely` has the sizes to tune for, or is empty.
  Shape read(Value x, const Ints& likely = {}, std::optional<std::int64_t> limit = {});
  Dim read_one(Value x, std::int64_t likely, std::optional<std::int64_t> limit = {});

  // `text` completes "the model needs". What can never hold throws InputError now.

  /// That the margin is not negative.
  void require(const Dim& margin, const std::string& text);
  void require_equal(const Dim& a, const Dim& b, const std::string& text);
  /// That all the booleans are true.
  void require_true(Value condition, const std::string& text);

  /// `x`, whose axis is required to have that size.
  Value conform(Value x, std::int64_t axis, const Dim& size);
  Value conform(Value x, const Shape& shape);
  Value reshape(Value x, const Shape& shape);
  /// Stretches `x` to the shape by NumPy's rule, but for the axes that it lacks or has fixed at 1.
  Value fit(Value x, const Shape& shape);
  /// The shape to which both broadcast.
  Shape common(const Shape& a, const Shape& b);
  /// The operands, fitted to their common shape.
  Values align(Values operands);
  Value apply(ops::Fn fn, const Values& operands);
  Value concat(Values pieces, std::int64_t axis);

  /// While it lives, the nodes being added may not run, so their needs do not limit the inputs.
  class Conditional {
   public:
    explicit Conditional(Sizes& sizes) : sizes_(sizes) { ++sizes_.conditions_; }
    Conditional(const Conditional&) = delete;
    Conditional& operator=(const Conditional&) = delete;
    ~Conditional() { --sizes_.conditions_; }

   private:
    Sizes& sizes_;
  };

 private:
  Dim common(const Dim& a, const Dim& b);
  bool must_be_equal(const Dim& size, const Dim& other);

  Builder& b_;
  KnownValues known_;
  OpenSizes& open_;
  std::set<std::string> required_;
  int conditions_ = 0;
};

}  // namespace tensorkiln::frontends::onnx
