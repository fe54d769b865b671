#pragma once

// What oneDNN's convolution and matmul have in common.

#include <oneapi/dnnl/dnnl.hpp>

#include "plan/integer_step.h"
#include "targets/cpu/staging.h"

namespace tensorkiln::cpu::onednn {

using Description = dnnl::memory::desc;

const dnnl::engine& engine();

/// Float32, dense in that order.
Description dense(const Ints& sizes, const AxisOrder& order);
/// The same sizes and type, in whichever layout the primitive likes best.
Description any_layout(const Description& like);

/// A convolution or a matmul in oneDNN's terms.
struct Product {
  Description source;
  /// The second input as it is given. A constant is first made dense in `weights_order`.
  Description weights;
  AxisOrder weights_order;
  int filter_axes = 0;  ///< The axes of the weights that number the filters, as bits.
  Description bias;
  /// The output, when it is dense in `output_order`.
  Description output;
  AxisOrder output_order;
  /// Picks an implementation for this product, or for it in other types or with an empty bias.
  /// Throws dnnl::error if there is none.
  std::function<dnnl::primitive_desc(const Product&, const dnnl::primitive_attr&)> choose;
};

/// The kernel for a split whose run-time inputs are as `product` describes them. It fuses the
/// epilogue if it can. Null if oneDNN has only its slow reference implementation.
std::unique_ptr<Kernel> make_product(SplitStep split, const Product& product,
                                     const KernelRequest& request);

/// The kernel for a step in INT8, which `product` describes as if it were float32. Null if oneDNN
/// has no fast implementation that is exact.
std::unique_ptr<Kernel> make_product_of_integers(const Step& step, Product product,
                                                 const KernelRequest& request);

}  // namespace tensorkiln::cpu::onednn
