#include "targets/cpu/onednn/product.h"

#include <limits>

#include "plan/memory.h"

namespace tensorkiln::cpu::onednn {
namespace {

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

std::optional<dnnl::primitive_desc> choose_fast(const Product& product,
                                                const StandardEpilogue& epilogue) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  try {
    dnnl::post_ops operations;
    if (epilogue.residual) operations.append_binary(dnnl::algorithm::binary_add, product.output);
    if (epilogue.is_relu()) {
      append_eltwise(operations, dnnl::algorithm::eltwise_relu, 0, 0);
    } else if (epilogue.clamps()) {
      append_eltwise(operations, dnnl::algorithm::eltwise_clip, epilogue.low.value_or(-kInfinity),
                     epilogue.high.value_or(kInfinity));
    }
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(operations);
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    dnnl::primitive_desc chosen =
        product.choose(epilogue.bias ? product.bias : Description(), attributes);
    const std::string_view name = chosen.impl_info_str();
    // The implementations that call a plain GEMM (seen in 2.6) can read a residual from the wrong
    // place when there are groups or several images.
    const bool plain_gemm =
        name.starts_with("gemm") || name.find(":gemm") != std::string_view::npos;
    if (!name.starts_with("ref") && !(plain_gemm && epilogue.residual)) return chosen;
  } catch (const dnnl::error& error) {
    if (error.status != dnnl_unimplemented && error.status != dnnl_invalid_arguments) throw;
  }
  return std::nullopt;
}

class ProductKernel final : public Kernel {
 public:
  ProductKernel(const Step& step, const Product& product, const dnnl::primitive_desc& chosen,
                const StandardEpilogue& epilogue, const KernelRequest& request)
      : name_(fmt::format("oneDNN {}", chosen.impl_info_str())),
        primitive_(chosen),
        stream_(engine()),
        scratchpad_bytes_(round_up(bytes_in(chosen.scratchpad_desc()), kBufferAlignment)) {
    add_operand(DNNL_ARG_SRC, product.source, step.inputs[0]);
    add_operand(DNNL_ARG_DST, product.output, step.output);
    if (epilogue.residual) add_operand(kResidualArgument, product.output, *epilogue.residual);
    if (epilogue.bias) {
      add_constant(DNNL_ARG_BIAS, product.bias,
                   request.weights.dense(request.plan.constant(*epilogue.bias), {0}));
    }
    add_weights(step.inputs[1], product, chosen.weights_desc(0), request);
    if (scratchpad_bytes_ > 0) scratchpad_ = add(DNNL_ARG_SCRATCHPAD, chosen.scratchpad_desc());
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
        repacking_->reorder.execute(stream_, repacking_->from, repacking_->to);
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

  void add_weights(const Operand& weights, const Product& product, const Description& wanted,
                   const KernelRequest& request) {
    if (request.plan.is_constant(weights)) {
      const Tensor source = request.plan.constant(weights);
      const auto pack = [&] {
        Tensor plain = source.dense(DType::float32, product.weights_order);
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
      repacking_ = {from, to, dnnl::reorder(from, to)};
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
  static const dnnl::engine kEngine(dnnl::engine::kind::cpu, 0);
  return kEngine;
}

Description dense(const Ints& sizes, const AxisOrder& order) {
  return {sizes, dnnl::memory::data_type::f32, static_sizes(dense_strides(to_shape(sizes), order))};
}

Description any_layout(const Ints& sizes) {
  return {sizes, dnnl::memory::data_type::f32, dnnl::memory::format_tag::any};
}

std::unique_ptr<Kernel> make_product(SplitStep split, const Product& product,
                                     const KernelRequest& request) {
  try {
    const AxisOrder& order = product.output_order;
    std::optional<StandardEpilogue> epilogue = fusable_epilogue(split.core, order, request);
    std::optional<dnnl::primitive_desc> chosen;
    if (epilogue) chosen = choose_fast(product, *epilogue);
    if (!chosen) {
      require_bare_output(split, split.core.output.is_dense(order), order);
      chosen = choose_fast(product, epilogue.emplace());
    }
    if (!chosen) return nullptr;
    return with_stages(
        split, std::make_unique<ProductKernel>(split.core, product, *chosen, *epilogue, request),
        request);
  } catch (const dnnl::error& error) {
    fail<DeviceError>("oneDNN {}", error.what());
  }
}

}  // namespace tensorkiln::cpu::onednn
