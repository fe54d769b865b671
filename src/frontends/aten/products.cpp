#include "frontends/aten/call.h"
#include "frontends/common/einsum.h"

namespace tensorkiln::frontends::aten {
namespace {

Value multiply(Builder& b, Call& call, std::string_view left, std::string_view right) {
  const Value x = call.operand(left);
  return matmul(b, x, call.operand(right));
}

auto product_of(std::string_view left, std::string_view right) {
  return [=](Builder& b, Call& call) { return multiply(b, call, left, right); };
}

/// `beta * self + alpha * (left @ right)`, summed over the batch if the result has none.
auto added_product_of(std::string_view left, std::string_view right) {
  return [=](Builder& b, Call& call) {
    const auto scaled = [&](Value x, std::string_view factor) {
      return call.known_number(factor) == 1 ? x : b.mul(x, call.operand(factor));
    };
    Value products = multiply(b, call, left, right);
    if (b.rank(products) > call.result().rank()) {
      products = b.reduce(ops::Reduction::sum, products, {0}, false);
    }
    products = scaled(products, "alpha");
    const Value addend = call.operand("self");
    // PyTorch does not read the addend then, so a NaN in it must not show.
    return call.known_number("beta") == 0 ? products : b.add(products, scaled(addend, "beta"));
  };
}

Value linear(Builder& b, Call& call) {
  const Value x = call.operand("input");
  const Value weight = call.operand("weight");
  const Value products = matmul(b, x, b.swap_axes(weight, 0, -1));
  return call.has("bias") ? b.add(products, call.operand("bias")) : products;
}

Value bilinear(Builder& b, Call& call) {
  const Value products =
      einsum(b, "...i,oij,...j->...o",
             {call.operand("input1"), call.operand("weight"), call.operand("input2")});
  return scale_and_shift(b, products, std::nullopt, call.optional_operand("bias"));
}

Value contraction(Builder& b, Call& call) {
  call.ignore({"path"});  // It only suggests an order for the products.
  const DType dtype = compute_type(call.result().dtype);
  const Values operands = map(call.tensors("tensors"), [&](Value x) { return b.cast(x, dtype); });
  return einsum(b, call.text("equation"), operands);
}

const AtLoad kConverters([] {
  define({"einsum"}, contraction);
  define({"linear"}, linear);
  define({"matmul"}, product_of("self", "other"));
  define({"mm", "bmm"}, product_of("self", "mat2"));
  define({"bilinear"}, bilinear);
  define({"addmv"}, added_product_of("mat", "vec"));
  define({"addmm"}, added_product_of("mat1", "mat2"));
  define({"baddbmm", "addbmm"}, added_product_of("batch1", "batch2"));
});

}  // namespace
}  // namespace tensorkiln::frontends::aten
