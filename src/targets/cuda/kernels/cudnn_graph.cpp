#include "targets/cuda/kernels/cudnn_graph.h"

#include "ops/conv.h"

namespace tensorkiln::cuda {
namespace {

cudnnDataType_t cudnn_type(DType dtype) {
  if (dtype == DType::float16) return CUDNN_DATA_HALF;
  return dtype == DType::bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
}

class GraphWriter {
 public:
  GraphWriter(const Gpu& gpu, const Bindings& bindings) : gpu_(gpu), bindings_(bindings) {}

  /// A dense channels-last tensor. cuDNN has no one-dimensional convolution, so that gains an axis.
  Descriptor tensor(std::int64_t id, DType dtype, Shape shape, bool is_virtual = false) const {
    if (shape.size() == 3) shape.insert(shape.begin() + 2, 1);
    const Shape strides = dense_strides(shape, channels_last(static_cast<int>(shape.size())));
    return Descriptor(gpu_, CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, cudnn_type(dtype))
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes_at(shape, bindings_))
        .set(CUDNN_ATTR_TENSOR_STRIDES, sizes_at(strides, bindings_))
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Ints{id})
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Ints{16})
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .finalize();
  }

  Descriptor convolve(const ops::Conv& conv, const Descriptor& x, const Descriptor& weights,
                      const Descriptor& y) const {
    const ops::Window window = conv.window.with_rank(std::max(2, conv.window.rank()));
    const Descriptor settings =
        Descriptor(gpu_, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                 CUDNN_CROSS_CORRELATION)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Ints{window.rank()})
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window.pad_before)
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window.pad_after)
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, window.dilation)
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window.stride)
            .finalize();
    return Descriptor(gpu_, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {x})
        .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {weights})
        .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {y})
        .refer(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {settings})
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
        .finalize();
  }

  /// Adds `addend`, or without one, applies ReLU.
  Descriptor pointwise(const Descriptor& x, const std::optional<Descriptor>& addend,
                       const Descriptor& y) const {
    const Descriptor settings =
        Descriptor(gpu_, CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
            .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
                 addend ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
            .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .finalize();
    Descriptor operation(gpu_, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.refer(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {settings})
        .refer(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {x})
        .refer(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {y});
    if (addend) operation.refer(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*addend});
    return operation.finalize();
  }

 private:
  const Gpu& gpu_;
  const Bindings& bindings_;
};

}  // namespace

Descriptor make_conv_graph(const Gpu& gpu, cudnnHandle_t handle, const Step& step,
                           const StandardEpilogue& epilogue, const Bindings& bindings) {
  const GraphWriter writer(gpu, bindings);
  const DType dtype = step.precision;
  const Shape& shape = step.output.shape;

  // In the order that cuDNN's precompiled fused kernels expect.
  std::vector<std::optional<Descriptor>> addends;
  if (epilogue.residual) addends.emplace_back(writer.tensor(kResidual, dtype, shape));
  if (epilogue.bias) {
    Shape by_channel(shape.size(), 1);
    by_channel[1] = shape[1];
    addends.emplace_back(writer.tensor(kBias, dtype, by_channel));
  }
  if (epilogue.is_relu()) addends.emplace_back();

  const auto result = [&](std::int64_t stage) {
    return stage == std::ssize(addends)
               ? writer.tensor(kOutput, dtype, shape)
               : writer.tensor(kResidual + 1 + stage, DType::float32, shape, true);
  };
  Descriptor value = result(0);
  std::vector operations{
      writer.convolve(*step.as<ops::Conv>(), writer.tensor(kInput, dtype, step.inputs[0].shape),
                      writer.tensor(kWeights, dtype, step.inputs[1].shape), value)};
  for (const std::optional<Descriptor>& addend : addends) {
    const Descriptor next = result(std::ssize(operations));
    operations.push_back(writer.pointwise(value, addend, next));
    value = next;
  }
  return Descriptor(gpu, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .refer(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .finalize();
}

std::vector<Descriptor> suggest_engines(const Gpu& gpu, const Descriptor& graph,
                                        bool tensor_cores) {
  constexpr std::int64_t kMostEngines = 48;
  std::vector unwanted{CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, CUDNN_NUMERICAL_NOTE_FFT,
                       CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_WINOGRAD,
                       CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS};
  if (!tensor_cores) unwanted.push_back(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  const auto is_unwanted = [&](const Descriptor& configuration) {
    const Descriptor engine =
        configuration
            .read_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
            .at(0);
    const auto notes = engine.read<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                CUDNN_TYPE_NUMERICAL_NOTE,
                                                                CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    return any_of(notes, [&](auto note) { return contains(unwanted, note); });
  };

  std::vector<Descriptor> engines;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    engines = Descriptor(gpu, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                  .refer(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
                  .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                  .finalize()
                  .read_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                    CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostEngines);
    std::erase_if(engines, is_unwanted);
    if (!engines.empty()) break;
  }
  return engines;
}

}  // namespace tensorkiln::cuda
