#include "targets/cpu/onednn/product.h"

#include <limits>

#include "ir/magnitudes.h"
#include "plan/memory.h"
#include "targets/cpu/products/integer_product.h"

static_assert(DNNL_VERSION_MAJOR >= 2, "oneDNN is too old; install version 2.0 or later");

namespace tensorkiln::cpu::onednn {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kSigned = dnnl::memory::data_type::s8;
constexpr auto kUnsigned = dnnl::memory::data_type::u8;
constexpr int kResidualArgument = DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1;

std::int64_t bytes_in(const Description& description) {
  return static_cast<std::int64_t>(description.get_size());
}

/// Tells apart the layouts that one tensor can be packed in.
std::string layout_name(const Description& layout) {
#if DNNL_VERSION_MAJOR >= 3
  return fmt::format("{} {} {} {}", layout.get_size(), layout.get_strides(),
                     layout.get_inner_blks(), layout.get_inner_idxs());
#else
  const dnnl_blocking_desc_t& blocks = layout.data.format_desc.blocking;
  return fmt::format("{} {} {} {}", layout.get_size(),
                     Ints(blocks.strides, blocks.strides + layout.data.ndims),
                     Ints(blocks.inner_blks, blocks.inner_blks + blocks.inner_nblks),
                     Ints(blocks.inner_idxs, blocks.inner_idxs + blocks.inner_nblks));
#endif
}

void append_eltwise(dnnl::post_ops& operations, dnnl::algorithm kind, double alpha, double beta) {
#if DNNL_VERSION_MAJOR >= 3
  operations.append_eltwise(kind, static_cast<float>(alpha), static_cast<float>(beta));
#else
  operations.append_eltwise(1, kind, static_cast<float>(alpha), static_cast<float>(beta));
#endif
}

Description with_type(Description description, dnnl::memory::data_type type) {
#if DNNL_VERSION_MAJOR >= 3
  return {description.get_dims(), type, description.get_strides()};
#else
  description.data.data_type = dnnl::memory::convert_to_c(type);
  return description;
#endif
}

/// `clamp((sum * scales + bias + residual) * factor)`, rounded and added to `zero` if that is not
/// 0.
struct Fusion {
  std::shared_ptr<const Tensor> scales = {};
  std::shared_ptr<const Tensor> bias = {};
  std::optional<Operand> residual = {};
  float factor = 1;
  double low = -kInfinity;
  double high = kInfinity;
  float zero = 0;

  Description residual_layout(const Product& product) const {
    return with_type(product.output, residual->dtype == DType::int8 ? kSigned : kFloat);
  }
};

Fusion fusion_of(const StandardEpilogue& epilogue, const KernelRequest& request) {
  Fusion fusion{.residual = epilogue.residual,
                .low = epilogue.low.value_or(-kInfinity),
                .high = epilogue.high.value_or(kInfinity)};
  if (epilogue.bias)
    fusion.bias = request.weights.dense(request.plan.constant(*epilogue.bias), {0});
  return fusion;
}

/// Nothing if that would divide by 0.
std::optional<Fusion> fusion_of(const ScalingEpilogue& epilogue, DType output) {
  // oneDNN cannot scale a residual, so the rest is brought to its scale and the sum back.
  Fusion fusion{.residual = epilogue.residual,
                .factor = epilogue.residual ? epilogue.residual_scale : 1,
                .zero = epilogue.zero};
  const Tensor scales = Tensor::empty(DType::float32, {std::ssize(epilogue.scale)});
  const Tensor bias = Tensor::empty(DType::float32, scales.sizes);
  for (std::size_t k = 0; k < epilogue.scale.size(); ++k) {
    scales.as<float>()[k] = epilogue.scale[k] / fusion.factor;
    // Before version 3 the bias is scaled with the sum.
    bias.as<float>()[k] =
        epilogue.bias[k] / (DNNL_VERSION_MAJOR >= 3 ? fusion.factor : epilogue.scale[k]);
  }
  if (!magnitudes_of(scales).all_finite || !magnitudes_of(bias).all_finite) return std::nullopt;
  fusion.scales = std::make_shared<const Tensor>(scales);
  fusion.bias = std::make_shared<const Tensor>(bias);
  // Storing as int8 saturates.
  if (output != DType::int8 || epilogue.low + epilogue.zero > -128) fusion.low = epilogue.low;
  if (output != DType::int8 || epilogue.high + epilogue.zero < 127) fusion.high = epilogue.high;
  return fusion;
}

dnnl::primitive_attr plain_attributes() {
  dnnl::primitive_attr attributes;
  // With the library's own scratchpad, a primitive may only run on the thread that made it.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
#if DNNL_VERSION_MAJOR >= 3 || DNNL_VERSION_MINOR >= 5
  // The default comes from the environment, which may ask for bfloat16.
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
#endif
  return attributes;
}

dnnl::primitive_attr attributes_of(const Product& product, const Fusion& fusion) {
  dnnl::post_ops operations;
  if (fusion.residual) {
    operations.append_binary(dnnl::algorithm::binary_add, fusion.residual_layout(product));
  }
  if (fusion.factor != 1)
    append_eltwise(operations, dnnl::algorithm::eltwise_linear, fusion.factor, 0);
  if (fusion.low == 0 && fusion.high == kInfinity) {
    append_eltwise(operations, dnnl::algorithm::eltwise_relu, 0, 0);
  } else if (fusion.low != -kInfinity || fusion.high != kInfinity) {
    append_eltwise(operations, dnnl::algorithm::eltwise_clip, fusion.low, fusion.high);
  }
  if (fusion.zero != 0) {
    append_eltwise(operations, dnnl::algorithm::eltwise_round, 0, 0);
    append_eltwise(operations, dnnl::algorithm::eltwise_linear, 1, fusion.zero);
  }
  dnnl::primitive_attr attributes = plain_attributes();
  attributes.set_post_ops(operations);
  if (fusion.scales) {
#if DNNL_VERSION_MAJOR >= 3
    attributes.set_scales_mask(DNNL_ARG_WEIGHTS, product.filter_axes);
#else
    const float* scales = fusion.scales->as<float>();
    attributes.set_output_scales(0b10, {scales, scales + fusion.scales->elements()});
#endif
  }
  return attributes;
}

std::optional<dnnl::primitive_desc> choose_fast(Product product, const Fusion& fusion) {
  try {
    if (!fusion.bias) product.bias = {};
    dnnl::primitive_desc chosen = product.choose(product, attributes_of(product, fusion));
    const std::string_view name = chosen.impl_info_str();
    // The implementations that call a plain GEMM (seen in 2.6) can read a residual from the wrong
    // place when there are groups or several images.
    const bool plain_gemm =
        name.starts_with("gemm") || name.find(":gemm") != std::string_view::npos;
    if (!name.starts_with("ref") && !(plain_gemm && fusion.residual)) return chosen;
  } catch (const dnnl::error& error) {
    if (error.status != dnnl_unimplemented && error.status != dnnl_invalid_arguments) throw;
  }
  return std::nullopt;
}

class ProductKernel final : public Kernel {
 public:
  ProductKernel(const Step& step, const Product& product, const dnnl::primitive_desc& chosen,
                const Fusion& fusion, const KernelRequest& request)
      : name_(fmt::format("oneDNN {}", chosen.impl_info_str())),
        primitive_(chosen),
        stream_(engine()),
        scratchpad_bytes_(round_up(bytes_in(chosen.scratchpad_desc()), kBufferAlignment)) {
    add_operand(DNNL_ARG_SRC, product.source, step.inputs[0]);
    add_operand(DNNL_ARG_DST, product.output, step.output);
    if (fusion.residual) {
      add_operand(kResidualArgument, fusion.residual_layout(product), *fusion.residual);
    }
    if (fusion.bias) add_constant(DNNL_ARG_BIAS, product.bias, fusion.bias);
#if DNNL_VERSION_MAJOR >= 3
    if (fusion.scales) {
      add_constant(DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, dense(fusion.scales->sizes, {0}),
                   fusion.scales);
    }
#endif
    if (scratchpad_bytes_ > 0) scratchpad_ = add(DNNL_ARG_SCRATCHPAD, chosen.scratchpad_desc());
    add_weights(step, product, chosen.weights_desc(0), request);
  }

  std::string name() const override { return name_; }

  std::int64_t scratch_bytes() const override {
    return scratchpad_bytes_ + (repacking_ ? bytes_in(repacking_->to.get_desc()) : 0);
  }

  void run(const Memory& memory) override {
    try {
      for (const auto& [handle, address] : operands_) handle.set_data_handle(memory.at(address));
      if (scratchpad_) scratchpad_.set_data_handle(memory.scratch);
      if (repacking_) {
        repacking_->to.set_data_handle(memory.scratch + scratchpad_bytes_);
        repacking_->scratchpad.set_data_handle(memory.scratch);
        repacking_->reorder.execute(stream_, {{DNNL_ARG_FROM, repacking_->from},
                                              {DNNL_ARG_TO, repacking_->to},
                                              {DNNL_ARG_SCRATCHPAD, repacking_->scratchpad}});
      }
      dnnl::error::wrap_c_api(
          dnnl_primitive_execute(primitive_.get(), stream_.get(),
                                 static_cast<int>(arguments_.size()), arguments_.data()),
          "could not execute a primitive");
      stream_.wait();
    } catch (const dnnl::error& error) {
      fail<DeviceError>("oneDNN {}", error.what());
    }
  }

 private:
  /// For weights that arrive with each run.
  struct Repacking {
    dnnl::memory from;
    dnnl::memory to;
    dnnl::memory scratchpad;
    dnnl::reorder reorder;
  };

  dnnl::memory add(int argument, const Description& description, void* data = DNNL_MEMORY_NONE) {
    handles_.emplace_back(description, engine(), data);
    arguments_.push_back({argument, handles_.back().get()});
    return handles_.back();
  }

  void add_operand(int argument, const Description& description, const Operand& operand) {
    operands_.emplace_back(add(argument, description), Address(operand));
  }

  void add_constant(int argument, const Description& description,
                    std::shared_ptr<const Tensor> data) {
    add(argument, description, data->data);
    constants_.push_back(std::move(data));
  }

  void add_weights(const Step& step, const Product& product, const Description& wanted,
                   const KernelRequest& request) {
    const Operand& weights = step.inputs[1];
    const DType dtype = reads_integers(step) ? DType::int8 : DType::float32;
    if (request.plan.is_constant(weights)) {
      const Tensor source = request.plan.constant(weights);
      const auto pack = [&] {
        Tensor plain = source.dense(dtype, product.weights_order);
        if (wanted == product.weights) return plain;
        Tensor packed = Tensor::empty(DType::uint8, {bytes_in(wanted)});
        dnnl::memory from(product.weights, engine(), plain.data);
        dnnl::memory to(wanted, engine(), packed.data);
        dnnl::reorder(from, to).execute(stream_, from, to);
        stream_.wait();
        return packed;
      };
      add_constant(DNNL_ARG_WEIGHTS, wanted,
                   request.weights.get(source, layout_name(wanted), pack));
    } else if (wanted == product.weights) {
      add_operand(DNNL_ARG_WEIGHTS, wanted, weights);
    } else {
      const dnnl::memory from(product.weights, engine(), DNNL_MEMORY_NONE);
      const dnnl::memory to = add(DNNL_ARG_WEIGHTS, wanted);
      operands_.emplace_back(from, Address(weights));
      const dnnl::reorder::primitive_desc reorder(from, to, plain_attributes());
      const Description scratchpad = reorder.scratchpad_desc();
      scratchpad_bytes_ =
          std::max(scratchpad_bytes_, round_up(bytes_in(scratchpad), kBufferAlignment));
      repacking_ = {from, to, {scratchpad, engine(), DNNL_MEMORY_NONE}, dnnl::reorder(reorder)};
    }
  }

  std::string name_;
  dnnl::primitive primitive_;
  dnnl::stream stream_;
  std::int64_t scratchpad_bytes_;
  dnnl::memory scratchpad_;
  std::vector<dnnl::memory> handles_;
  std::vector<dnnl_exec_arg_t> arguments_;
  std::vector<std::pair<dnnl::memory, Address>> operands_;
  std::vector<std::shared_ptr<const Tensor>> constants_;
  std::optional<Repacking> repacking_;
};

std::optional<StandardEpilogue> fusable_epilogue(const Step& step, const AxisOrder& order,
                                                 const KernelRequest& request) {
  if (!is_dense_float32(step.output, order)) return std::nullopt;
  std::optional<StandardEpilogue> epilogue = match_standard_epilogue(request.plan, step);
  if (!epilogue) return std::nullopt;
  if (epilogue->residual && !is_dense_float32(*epilogue->residual, order)) return std::nullopt;
  // oneDNN's clamps turn NaN into a number.
  if (epilogue->clamps() && request.numerics.strict_nan) return std::nullopt;
  return epilogue;
}

}  // namespace

const dnnl::engine& engine() {
  // Never destroyed: it must outlive every primitive, those of an engine in a static variable too.
  static const auto& instance = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return instance;
}

Description dense(const Ints& sizes, const AxisOrder& order) {
  return {sizes, kFloat, static_sizes(dense_strides(to_shape(sizes), order))};
}

Description any_layout(const Description& like) {
#if DNNL_VERSION_MAJOR >= 3
  return {like.get_dims(), like.get_data_type(), dnnl::memory::format_tag::any};
#else
  return {like.dims(), like.data_type(), dnnl::memory::format_tag::any};
#endif
}

std::unique_ptr<Kernel> make_product(SplitStep split, const Product& product,
                                     const KernelRequest& request) {
  try {
    const AxisOrder& order = product.output_order;
    const std::optional<StandardEpilogue> epilogue = fusable_epilogue(split.core, order, request);
    std::optional<dnnl::primitive_desc> chosen;
    Fusion fusion = epilogue ? fusion_of(*epilogue, request) : Fusion{};
    if (epilogue) chosen = choose_fast(product, fusion);
    if (!chosen) {
      require_bare_output(split, split.core.output.is_dense(order), order);
      chosen = choose_fast(product, fusion = {});
    }
    if (!chosen) return nullptr;
    return with_stages(
        split, std::make_unique<ProductKernel>(split.core, product, *chosen, fusion, request),
        request);
  } catch (const dnnl::error& error) {
    fail<DeviceError>("oneDNN {}", error.what());
  }
}

std::unique_ptr<Kernel> make_product_of_integers(const Step& step, Product product,
                                                 const KernelRequest& request) {
  // Without VNNI, oneDNN adds pairs of products in 16 bits. They saturate unless the input is below
  // 128, and for a signed input it halves the weights instead.
  const bool has_seven_bits = is_never_negative(request.plan, step.inputs[0]);
  const auto is_exact = [&](std::string_view name) {
    return has_seven_bits || name.find("vnni") != std::string_view::npos ||
           name.find("amx") != std::string_view::npos;
  };
  product.source = with_type(product.source, has_seven_bits ? kUnsigned : kSigned);
  product.weights = with_type(product.weights, kSigned);
  try {
    const IntegerSplit parts(step, request.plan);
    const Step& core = parts.split.core;
    if (core.output.dtype == DType::int8) product.output = with_type(product.output, kSigned);
    const std::optional<Fusion> fusion = fusion_of(parts.epilogue, core.output.dtype);
    const auto chosen = fusion ? choose_fast(product, *fusion) : std::nullopt;
    if (!chosen || !is_exact(chosen->impl_info_str())) return nullptr;
    return with_stages(parts.split,
                       std::make_unique<ProductKernel>(core, product, *chosen, *fusion, request),
                       request);
  } catch (const dnnl::error& error) {
    fail<DeviceError>("oneDNN {}", error.what());
  }
}

}  // namespace tensorkiln::cpu::onednn
