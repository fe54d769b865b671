#pragma once

// What a converter in C++ builds with. Include tensorkiln/converter.h.

#include <map>

#include "tensorkiln/values.h"

namespace tensorkiln::plugin {

/// The type of a custom kernel's output.
struct Type {
  DType dtype = DType::float32;
  Shape shape = {};
};

/// The body of a branch or a loop. The values that it makes are not usable outside it.
using Block = std::function<Results(const Values& parameters)>;

/// Adds operators to the model. It has the methods of Python's `graph`, which docs/converters.md
/// describes, and they throw InputError. Where a list has one item for each axis, one stands for
/// all.
class Graph {
 public:
  using Int = std::int64_t;
  using Ints = std::vector<Int>;

  explicit Graph(const kiln_call& call) : call_(&call) {}

#define TENSORKILN_UNARY(name) \
  Value name(const Operand& x) { return one(#name, x); }
#define TENSORKILN_BINARY(name) \
  Value name(const Operand& a, const Operand& b) { return one(#name, a, b); }
#define TENSORKILN_REDUCTION(kind)                                                            \
  Value reduce_##kind(Value x, const std::optional<Ints>& axes = {}, bool keepdims = false) { \
    return one("reduce", #kind, x, axes, keepdims);                                           \
  }                                                                                           \
  Value reduce_##kind(Value x, std::initializer_list<Int> axes, bool keepdims = false) {      \
    return one("reduce", #kind, x, Ints(axes), keepdims);                                     \
  }
  // clang-format off
  TENSORKILN_UNARY(neg) TENSORKILN_UNARY(abs) TENSORKILN_UNARY(floor) TENSORKILN_UNARY(ceil)
  TENSORKILN_UNARY(round) TENSORKILN_UNARY(trunc) TENSORKILN_UNARY(sqrt) TENSORKILN_UNARY(exp)
  TENSORKILN_UNARY(expm1) TENSORKILN_UNARY(log) TENSORKILN_UNARY(log1p) TENSORKILN_UNARY(erf)
  TENSORKILN_UNARY(erfc) TENSORKILN_UNARY(lgamma) TENSORKILN_UNARY(sigmoid) TENSORKILN_UNARY(sin)
  TENSORKILN_UNARY(cos) TENSORKILN_UNARY(tan) TENSORKILN_UNARY(asin) TENSORKILN_UNARY(acos)
  TENSORKILN_UNARY(atan) TENSORKILN_UNARY(sinh) TENSORKILN_UNARY(cosh) TENSORKILN_UNARY(tanh)
  TENSORKILN_UNARY(asinh) TENSORKILN_UNARY(acosh) TENSORKILN_UNARY(atanh) TENSORKILN_UNARY(bit_not)
  TENSORKILN_BINARY(add) TENSORKILN_BINARY(sub) TENSORKILN_BINARY(mul) TENSORKILN_BINARY(div)
  TENSORKILN_BINARY(rem) TENSORKILN_BINARY(pow) TENSORKILN_BINARY(atan2) TENSORKILN_BINARY(min)
  TENSORKILN_BINARY(max) TENSORKILN_BINARY(bit_and) TENSORKILN_BINARY(bit_or)
  TENSORKILN_BINARY(bit_xor) TENSORKILN_BINARY(shift_left) TENSORKILN_BINARY(shift_right)
  TENSORKILN_BINARY(equal) TENSORKILN_BINARY(less) TENSORKILN_BINARY(less_equal)
  TENSORKILN_REDUCTION(sum) TENSORKILN_REDUCTION(mean) TENSORKILN_REDUCTION(product)
  TENSORKILN_REDUCTION(min) TENSORKILN_REDUCTION(max)
#undef TENSORKILN_UNARY
#undef TENSORKILN_BINARY
#undef TENSORKILN_REDUCTION

  /// A number or a size, with no axes. By default bool, int64 or float32.
  Value constant(const Operand& number, std::optional<DType> dtype = {}) {
    return one("constant", number, dtype);
  }
  // clang-format on
  /// Copies a dense tensor in host memory.
  Value constant(const TensorView& data, std::optional<DType> dtype = {}) {
    Int elements = 1;
    bool is_dense = data.strides.empty() || data.strides.size() == data.shape.size();
    for (std::size_t axis = data.shape.size(); is_dense && axis-- > 0;) {
      is_dense = data.strides.empty() || data.shape[axis] == 1 || data.strides[axis] == elements;
      elements *= data.shape[axis];
    }
    if (!is_dense || data.device.kind != Device::Kind::cpu) {
      throw InputError("a constant must be dense, and in host memory");
    }
    const kiln_tensor tensor{
        data.data, detail::known_type(&detail::KnownType::dtype, data.dtype).code,
        static_cast<std::int32_t>(data.shape.size()), data.shape.data(), elements};
    return one("constant", Operand(KILN_ARRAY, &tensor), dtype);
  }
  Value iota(const Size& count, const Size& first = 0, const Size& step = 1) {
    return one("iota", count, first, step);
  }
  Value cast(Value x, DType dtype) { return one("cast", x, dtype); }
  Value select(Value condition, const Operand& chosen, const Operand& otherwise) {
    return one("select", condition, chosen, otherwise);
  }

  Value running_sum(Value x, Int axis) { return one("running", "sum", x, axis); }
  Value running_product(Value x, Int axis) { return one("running", "product", x, axis); }
  /// The sorted elements, and their places.
  Values sort(Value x, Int axis, bool descending = false) {
    return several("sort", x, axis, descending);
  }
  Value softmax(Value x, Int axis) { return one("softmax", x, axis); }
  Value log_softmax(Value x, Int axis) { return one("log_softmax", x, axis); }
  Value standardize(Value x, const Ints& axes, double epsilon = 1e-5) {
    return one("standardize", x, axes, epsilon);
  }

  Value reshape(Value x, const Shape& shape) { return one("reshape", x, shape); }
  Value transpose(Value x, const Ints& axes) { return one("transpose", x, axes); }
  Value slice(Value x, Int axis, const Size& start, const Size& count, Int step = 1) {
    return one("slice", x, axis, start, count, step);
  }
  Value broadcast(Value x, const Shape& shape) { return one("broadcast", x, shape); }
  Value concat(const Values& pieces, Int axis) { return one("concat", pieces, axis); }
  Value flip(Value x, const Ints& axes) { return one("flip", x, axes); }
  Value pad(Value x, const Shape& before, const Shape& after, const std::string& mode = "constant",
            double fill = 0) {
    return one("pad", x, before, after, mode, fill);
  }
  Value gather(Value x, Value indices, Int axis) { return one("gather", x, indices, axis); }
  Value take(Value x, Value indices, Int axis) { return one("take", x, indices, axis); }
  Value scatter(Value x, Value indices, const Operand& updates, Int axis,
                const std::string& update = "replace") {
    return one("scatter", x, indices, updates, axis, update);
  }
  Value resample(Value x, const Shape& sizes, const std::string& mode = "nearest",
                 bool align_corners = false, bool antialias = false) {
    return one("resample", x, sizes, mode, align_corners, antialias);
  }
  Value grid_sample(Value x, Value grid, const std::string& mode = "linear",
                    const std::string& outside = "zeros", bool align_corners = false) {
    return one("grid_sample", x, grid, mode, outside, align_corners);
  }
  Value roi_align(Value x, Value boxes, Value images, const Shape& size, double scale = 1,
                  Int sampling_ratio = 0, bool aligned = false) {
    return one("roi_align", x, boxes, images, size, scale, sampling_ratio, aligned);
  }
  Value nonzero(Value x) { return one("nonzero", x); }
  Value non_max_suppression(Value boxes, Value scores, const Operand& overlap) {
    return one("non_max_suppression", boxes, scores, overlap);
  }

  Value dft(Value x, Int axis, bool inverse = false) { return one("dft", x, axis, inverse); }
  Value matmul(Value a, Value b) { return one("matmul", a, b); }
  Value einsum(const std::string& equation, const Values& operands) {
    return one("einsum", equation, operands);
  }
  Value attention(Value query, Value key, Value value, double scale,
                  const std::optional<Value>& mask = {}) {
    return one("attention", query, key, value, scale, mask);
  }
  Value conv(Value x, Value weight, const Ints& stride = {1}, const Ints& padding = {0},
             const Ints& dilation = {1}, Int groups = 1) {
    return one("conv", x, weight, stride, padding, dilation, groups);
  }
  Value conv_transpose(Value x, Value weight, const Ints& stride = {1}, const Ints& padding = {0},
                       const Ints& dilation = {1}, Int groups = 1,
                       const Ints& output_padding = {0}) {
    return one("conv_transpose", x, weight, stride, padding, dilation, groups, output_padding);
  }
  /// With no stride, it is the size.
  Value pool(const std::string& kind, Value x, const Ints& size, const Ints& stride = {},
             const Ints& padding = {0}, const Ints& dilation = {1}) {
    return one("pool", kind, x, size, stride.empty() ? size : stride, padding, dilation);
  }

  Values branch(Value condition, const std::function<Results()>& then,
                const std::function<Results()>& otherwise) {
    const Body first(call_, [&](const Values&) { return then(); });
    const Body second(call_, [&](const Values&) { return otherwise(); });
    return several("branch", condition, first.operand(), second.operand());
  }
  Values scan(const Block& step, const Values& carried, const Values& sliced,
              const std::optional<Size>& trips = {}, bool reverse = false) {
    return several("scan", Body(call_, step).operand(), carried, sliced, trips, reverse);
  }
  Values repeat_while(const Block& step, const Values& carried) {
    return several("repeat_while", Body(call_, step).operand(), carried);
  }

  /// Runs a kernel of the user's own; see docs/custom-kernels.md.
  Values custom(const std::string& name, const std::vector<Operand>& inputs,
                const std::map<std::string, Operand>& attributes, const std::vector<Type>& outputs,
                const std::optional<std::vector<DType>>& input_dtypes = {}) {
    std::vector<std::vector<Operand>> named;
    for (const auto& item : attributes) named.push_back({item.first, item.second});
    std::vector<std::vector<Operand>> types;
    for (const Type& type : outputs) types.push_back({type.dtype, type.shape});
    return several("custom", name, inputs, named, types, input_dtypes);
  }

 private:
  /// A Block as the C interface calls it.
  class Body {
   public:
    Body(const kiln_call* call, Block block) : call_(call), block_(std::move(block)) {}
    Body(const Body&) = delete;
    Body& operator=(const Body&) = delete;

    Operand operand() const { return {KILN_BLOCK, &raw_}; }

   private:
    static kiln_status run(void* self, kiln_datum parameters, kiln_datum* result) {
      const Body& body = *static_cast<const Body*>(self);
      return detail::guarded(body.call_->host, [&] {
        const Results results = body.block_(Argument(body.call_, parameters).values());
        *result = detail::hand_over(body.call_, results);
      });
    }

    const kiln_call* call_;
    Block block_;
    kiln_block raw_{run, this};
  };

  template <class... Operands>
  Value one(const char* method, const Operands&... operands) {
    return detail::build(call_, method, operands...).value();
  }
  template <class... Operands>
  Values several(const char* method, const Operands&... operands) {
    return detail::build(call_, method, operands...).values();
  }

  const kiln_call* call_;
};

}  // namespace tensorkiln::plugin
