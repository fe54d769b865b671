#pragma once

// What oneDNN's convolution and matmul have in common.

#include <oneapi/dnnl/dnnl.hpp>

#include "targets/cpu/staging.h"

namespace tensorkiln::cpu::onednn {

using Description = dnnl::memory::desc;

const dnnl::engine& engine();

/// Float32, dense in that order.
Description dense(const Ints& sizes, const AxisOrder& order);
/// Float32, in whichever layout the primitive likes best.
Description any_layout(const Ints& sizes);

/// A convolution or a matmul in oneDNN's terms.
struct Product {
  Description source;
  /// The second input as it is given. A constant is first made dense in `weights_order`.
  Description weights;
  AxisOrder weights_order;
  Description bias;
  /// The output, when it is dense in `output_order`.
  Description output;
  AxisOrder output_order;
  /// Picks an implementation. The bias may be empty. Throws dnnl::error if there is none.
  std::function<dnnl::primitive_desc(const Description& bias, const dnnl::primitive_attr&)> choose;
};

/// The kernel for a split whose run-time inputs are as `product` describes them. It fuses the
/// epilogue if it can. Null if oneDNN has only its slow reference implementation.
std::unique_ptr<Kernel> make_product(SplitStep split, const Product& product,
                                     const KernelRequest& request);

}  // namespace tensorkiln::cpu::onednn
