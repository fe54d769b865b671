#include "ops/conv.h"

#include "targets/cpu/onednn/estimate.h"
#include "targets/cpu/onednn/product.h"

namespace tensorkiln::cpu::onednn {
namespace {

/// oneDNN gives the groups an axis of their own.
Ints grouped(Ints sizes, std::int64_t groups) {
  if (groups == 1) return sizes;
  sizes[0] /= groups;
  sizes.insert(sizes.begin(), groups);
  return sizes;
}

std::unique_ptr<Kernel> make_conv(const Step& step, const KernelRequest& request) {
  const ops::Conv& conv = *step.as<ops::Conv>();
  const ops::Window& window = conv.window;
  const int rank = step.output.rank();
  const AxisOrder order = channels_last(rank);
  const Ints weights = grouped(static_sizes(step.inputs[1].shape), conv.groups);
  const Ints gaps = map(window.dilation, [](std::int64_t dilation) { return dilation - 1; });

  Product product;
  product.source = dense(static_sizes(step.inputs[0].shape), order);
  product.weights = dense(weights, iota(0, std::ssize(weights)));
  product.weights_order = row_major(rank);
  product.filter_axes = conv.groups == 1 ? 0b1 : 0b11;
  product.bias = dense({step.output.shape[1].value()}, {0});
  product.output = dense(static_sizes(step.output.shape), order);
  product.output_order = order;
  product.choose = [&](const Product& p, const dnnl::primitive_attr& attributes) {
    using Forward = dnnl::convolution_forward;
    constexpr auto kInference = dnnl::prop_kind::forward_inference;
    constexpr auto kDirect = dnnl::algorithm::convolution_direct;
#if DNNL_VERSION_MAJOR >= 3
    return Forward::primitive_desc(engine(), kInference, kDirect, p.source, any_layout(p.weights),
                                   p.bias, p.output, window.stride, gaps, window.pad_before,
                                   window.pad_after, attributes);
#else
    return Forward::primitive_desc(
        Forward::desc(kInference, kDirect, p.source, any_layout(p.weights), p.bias, p.output,
                      window.stride, gaps, window.pad_before, window.pad_after),
        attributes, engine());
#endif
  };
  if (reads_integers(step)) return make_product_of_integers(step, product, request);

  SplitStep split(step);
  require_dense_input(split, 0, order);
  if (!request.plan.is_constant(step.inputs[1])) require_dense_input(split, 1, row_major(rank));
  return make_product(std::move(split), product, request);
}

const AtLoad kRegistration([] {
  product_methods().add("oneDNN conv", {estimate_cycles<ops::Conv>, make_conv});
});

}  // namespace
}  // namespace tensorkiln::cpu::onednn
