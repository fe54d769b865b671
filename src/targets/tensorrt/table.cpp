// The operators of TensorRT's ONNX parser. Limits cover the forms that the exporter can write.

#include <array>
#include <map>
#include <utility>

#include "ir/magnitudes.h"
#include "support/text.h"
#include "targets/tensorrt/operators.h"

namespace tensorkiln::tensorrt {
namespace {

struct Arrival {
  std::string_view tensorrt;
  std::string_view rtx;  ///< Empty if it has none of them.
  std::string_view types;
};

constexpr std::array kArrivals{
    Arrival{"5.1", "1.0",
            "Abs Acos Acosh Add ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization "
            "Cast Ceil Clip Concat Constant Conv ConvTranspose Cos Cosh DepthToSpace Div Dropout "
            "Elu Exp Flatten Floor Gather Gemm GlobalAveragePool GlobalMaxPool HardSigmoid "
            "Identity InstanceNormalization LRN LeakyRelu Log LogSoftmax MatMul Max MaxPool Mean "
            "Min Mul Neg Pad Pow Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp "
            "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Selu "
            "Shape Sigmoid Size Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze "
            "Sub Sum Tan Tanh ThresholdedRelu TopK Transpose Unsqueeze Upsample"},
    Arrival{"6.0", "1.0", "PRelu Resize"},
    Arrival{"7.0", "1.0",
            "And ConstantOfShape DequantizeLinear Equal Erf Expand GRU GlobalLpPool Greater LSTM "
            "Less Loop Not Or QuantizeLinear RNN RandomUniform RandomUniformLike Range Scan Sin "
            "Sinh Tile Where"},
    Arrival{"8.0", "1.0",
            "Celu CumSum EyeLike GatherElements GreaterOrEqual If LessOrEqual LpNormalization "
            "LpPool ReverseSequence"},
    Arrival{"8.2", "1.0", "Einsum GatherND IsNaN Round Scatter ScatterElements ScatterND Sign"},
    Arrival{"8.4", "1.0", "HardSwish Shrink Xor"},
    Arrival{"8.5", "1.0",
            "GridSample MeanVarianceNormalization Mod NonMaxSuppression NonZero OneHot "
            "RandomNormal RandomNormalLike Trilu"},
    Arrival{"8.5", "1.5", "RoiAlign"},
    Arrival{"8.6", "1.0", "GroupNormalization IsInf LayerNormalization"},
    Arrival{"9.1", "1.0", "CastLike"},
    Arrival{"9.2", "1.0", "Hardmax"},
    Arrival{"10.0", "1.0", "Gelu Mish"},
    Arrival{"10.1", "", "DeformConv"},
    Arrival{"10.4", "1.0", "BlackmanWindow HammingWindow HannWindow"},
    Arrival{"10.5", "1.0", "STFT"},
    Arrival{"10.14", "1.4", "Attention"},
    Arrival{"10.15", "1.4", "RMSNormalization RotaryEmbedding TensorScatter"},
    Arrival{"11.0", "1.5", "Swish"}};

/// Absent ones are empty.
Ints integers(const Use& use, std::string_view name) {
  const auto found = use.node.attributes.find(name);
  if (found == use.node.attributes.end()) return {};
  const auto* one = std::get_if<std::int64_t>(&found->second);
  return one != nullptr ? Ints{*one} : std::get<Ints>(found->second);
}

std::int64_t spatial_rank(const Use& use) { return std::ssize(integers(use, "kernel_shape")); }

bool pads_an_image_with_zeros(const Use& use) {
  Ints amounts = integers(use, "pads");
  if (amounts.empty()) {
    if (use.weights[1] == nullptr || use.weights[2] == nullptr || use.weights[2]->item() != 0) {
      return false;
    }
    const auto* given = use.weights[1]->as<std::int64_t>();
    amounts.assign(given, given + use.weights[1]->elements());
  } else if (std::get<double>(use.node.attributes.at("value")) != 0) {
    return false;
  }
  return is_float(use.notes.inputs[0]) && amounts.size() == 8 &&
         all_equal(pick(amounts, {0, 1, 4, 5}), 0);
}

bool leaves_the_batch_alone(const Use& use) {
  if (use.node.key == "onnx::Transpose") return integers(use, "perm")[0] == 0;
  const bool has_axes_as_input = use.node.key == "onnx::Slice" && use.weights.size() > 3;
  if (has_axes_as_input) return use.weights[3]->item() != 0;
  const Ints axes = integers(use, use.node.attributes.contains("axis") ? "axis" : "axes");
  return !axes.empty() && !contains(axes, 0);
}

/// ONNX leaves open whether a coordinate is rounded before or after it is reflected.
bool has_plain_ties(const Use& use) {
  const auto text = [&](const char* name) {
    return std::get<std::string>(use.node.attributes.at(name));
  };
  return text("mode") != "nearest" || text("padding_mode") != "reflection";
}

bool is_symmetric_int8(const Use& use) {
  const bool has_zero = use.weights.size() > 2;
  const DType stored =
      use.node.key == "onnx::QuantizeLinear" ? use.notes.outputs[0] : use.notes.inputs[0];
  return stored == DType::int8 && use.weights[1] != nullptr &&
         (!has_zero ||
          (use.weights[2] != nullptr && magnitudes_of(*use.weights[2]).largest_finite == 0));
}

std::vector<std::pair<std::string_view, Limit>> all_limits() {
  return {
      {"Acos Acosh Asin Asinh Atan Atanh AveragePool Ceil Conv Cos Cosh CumSum Erf Exp Floor Gemm "
       "GlobalAveragePool LayerNormalization Log LogSoftmax MatMul MaxPool Pow Round Sigmoid Sin "
       "Sinh Softmax Sqrt Tan Tanh",
       {"on floating-point types", "", [](const Use& u) { return is_float(u.notes.inputs[0]); }}},
      {"GridSample",
       {"in FP32 or FP16", "", [](const Use& u) { return u.notes.inputs[0] != DType::bfloat16; }}},
      {"GridSample", {"without both nearest and reflection", "", has_plain_ties}},
      {"AveragePool MaxPool",
       {"with no dilation", "", [](const Use& u) { return integers(u, "dilations").empty(); }}},
      {"AveragePool Conv MaxPool",
       {"with up to 3 spatial axes", "", [](const Use& u) { return spatial_rank(u) <= 3; }}},
      {"AveragePool Conv MaxPool",
       {"with up to 2 spatial axes", "6.0", [](const Use& u) { return spatial_rank(u) <= 2; }}},
      {"Conv",
       {"with constant weights", "8.6", [](const Use& u) { return u.weights[1] != nullptr; }}},
      {"Pad", {"for zeros round an image", "8.2", pads_an_image_with_zeros}},
      {"Cast",
       {"from FP16 to FP32", "7.0",
        [](const Use& u) {
          return u.notes.inputs[0] == DType::float16 && u.notes.outputs[0] == DType::float32;
        }}},
      {"Concat Gather LogSoftmax ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Slice Softmax "
       "Transpose",
       {"away from axis 0", "7.0", leaves_the_batch_alone}},
      {"ScatterElements",
       {"with no reduction", "10.0",
        [](const Use& u) { return !u.node.attributes.contains("reduction"); }, true}},
      {"DequantizeLinear QuantizeLinear",
       {"for int8 with a constant scale and a zero point of 0", "", is_symmetric_int8}},
  };
}

Registry<Limits>& fill(Registry<Limits>& registry) {
  std::map<std::string_view, Limits> limits;
  for (const auto& [types, limit] : all_limits()) {
    for (const std::string_view type : tensorkiln::split(types, ' ')) limits[type].push_back(limit);
  }
  for (const Arrival& arrival : kArrivals) {
    for (const std::string_view type : tensorkiln::split(arrival.types, ' ')) {
      for (const auto& [line, since] :
           {std::pair("tensorrt", arrival.tensorrt), std::pair("tensorrt_rtx", arrival.rtx)}) {
        if (since.empty()) continue;
        registry.add(fmt::format("onnx::{}", type), limits[type],
                     {std::string(kName), {{line, VersionRange(fmt::format(">={}", since))}}});
      }
    }
  }
  return registry;
}

}  // namespace

Registry<Limits>& operators() {
  static Registry<Limits> registry;
  static Registry<Limits>& filled = fill(registry);
  return filled;
}

}  // namespace tensorkiln::tensorrt
