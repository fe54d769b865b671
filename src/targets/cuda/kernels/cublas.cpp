// cuBLASLt is column-major, so a row-major C = A B is computed as the same memory's C' = B' A'.

#include <cublasLt.h>

#include "ops/conv.h"
#include "targets/cuda/kernels/library_step.h"

#define TK_CUBLAS(name, ...) check_cublas(TK_FUNCTION(cublas_lt, name)(__VA_ARGS__), #name)

namespace tensorkiln::cuda {
namespace {

using Matrix = MatrixProduct::Matrix;

void check_cublas(cublasStatus_t status, const char* call) {
  TK_REQUIRE(DeviceError, status == CUBLAS_STATUS_SUCCESS, "{} failed: {}", call,
             TK_FUNCTION(cublas_lt, cublasLtGetStatusString)(status));
}

cublasLtHandle_t cublas_handle(const Gpu& gpu, LibraryHandles& handles) {
  if (!handles.cublas_lt) {
    handles.cublas_lt = gpu.borrow_handle(Library::cublas_lt, [] {
      cublasLtHandle_t handle = nullptr;
      TK_CUBLAS(cublasLtCreate, &handle);
      return handle;
    });
  }
  return static_cast<cublasLtHandle_t>(handles.cublas_lt.get());
}

cudaDataType_t cublas_type(DType dtype) {
  if (dtype == DType::float16) return CUDA_R_16F;
  return dtype == DType::bfloat16 ? CUDA_R_16BF : CUDA_R_32F;
}

/// One call's description, at one shape.
class Call {
 public:
  Call(const LibraryOperands& operands, bool tf32, const Bindings& bindings)
      : step_(operands.step()), product_(as_matrix_product(step_).value()), bindings_(bindings) {
    const StandardEpilogue& epilogue = operands.epilogue();
    const Matrix a = product_.matrix(step_.inputs[0]).value();
    const Matrix b = product_.weights(step_).value();
    left = layout(step_.precision, b, product_.depth, product_.columns);
    right = layout(step_.precision, a, product_.rows, product_.depth);
    output = layout(step_.output.dtype, product_.matrix(step_.output).value(), product_.rows,
                    product_.columns);
    addend = layout(step_.output.dtype,
                    product_.matrix(epilogue.residual.value_or(step_.output)).value(),
                    product_.rows, product_.columns);

    cublasLtMatmulDesc_t made = nullptr;
    const bool fast = tf32 && step_.precision == DType::float32;
    TK_CUBLAS(cublasLtMatmulDescCreate, &made,
              fast ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
    operation.reset(made, TK_FUNCTION(cublas_lt, cublasLtMatmulDescDestroy));
    set(CUBLASLT_MATMUL_DESC_TRANSA, b.column_stride == 1 ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_TRANSB, a.column_stride == 1 ? CUBLAS_OP_N : CUBLAS_OP_T);
    if (epilogue.bias) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE,
          epilogue.is_relu() ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.bias());
    } else if (epilogue.is_relu()) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
    }
  }

  std::vector<cublasLtMatmulHeuristicResult_t> suggest(cublasLtHandle_t handle,
                                                       std::uint64_t workspace, int most) const {
    cublasLtMatmulPreference_t made = nullptr;
    TK_CUBLAS(cublasLtMatmulPreferenceCreate, &made);
    const Handle<cublasLtMatmulPreference_t> preference(
        made, TK_FUNCTION(cublas_lt, cublasLtMatmulPreferenceDestroy));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      TK_CUBLAS(cublasLtMatmulPreferenceSetAttribute, made, name, &value, sizeof value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace);
    // Partial sums stay in float32.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto name :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      prefer(name, std::uint32_t{16});
    }
    std::vector<cublasLtMatmulHeuristicResult_t> results(most);
    int count = 0;
    TK_CUBLAS(cublasLtMatmulAlgoGetHeuristic, handle, operation.get(), left.get(), right.get(),
              addend.get(), output.get(), made, most, results.data(), &count);
    results.resize(count);
    std::erase_if(results, [](const auto& each) { return each.state != CUBLAS_STATUS_SUCCESS; });
    return results;
  }

  Handle<cublasLtMatmulDesc_t> operation;
  Handle<cublasLtMatrixLayout_t> left, right, addend, output;

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) {
    TK_CUBLAS(cublasLtMatmulDescSetAttribute, operation.get(), name, &value, sizeof(T));
  }

  Handle<cublasLtMatrixLayout_t> layout(DType dtype, const Matrix& matrix, const Dim& rows,
                                        const Dim& columns) const {
    const bool by_rows = matrix.column_stride == 1;
    const std::int64_t inner = (by_rows ? columns : rows).at(bindings_);
    const std::int64_t outer = (by_rows ? rows : columns).at(bindings_);
    const std::int64_t pitch = (by_rows ? matrix.row_stride : matrix.column_stride).at(bindings_);
    cublasLtMatrixLayout_t made = nullptr;
    TK_CUBLAS(cublasLtMatrixLayoutCreate, &made, cublas_type(dtype), inner, outer,
              outer == 1 ? std::max(pitch, inner) : pitch);
    Handle<cublasLtMatrixLayout_t> owned(made, TK_FUNCTION(cublas_lt, cublasLtMatrixLayoutDestroy));
    TK_REQUIRE(DeviceError, product_.batch.at(bindings_) <= INT32_MAX,
               "cuBLASLt takes fewer than 2^31 matrices; got {}", product_.batch.at(bindings_));
    const auto batch = static_cast<std::int32_t>(product_.batch.at(bindings_));
    const std::int64_t stride = matrix.batch_stride.at(bindings_);
    TK_CUBLAS(cublasLtMatrixLayoutSetAttribute, made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
              sizeof batch);
    TK_CUBLAS(cublasLtMatrixLayoutSetAttribute, made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
              &stride, sizeof stride);
    return owned;
  }

  const Step& step_;
  MatrixProduct product_;
  const Bindings& bindings_;
};

/// The depth innermost, which is what tensor cores read fastest.
AxisOrder weight_order(const Step& step) {
  AxisOrder order = row_major(step.inputs[1].rank());
  if (step.as<ops::Conv>() == nullptr) std::swap(order.end()[-1], order.end()[-2]);
  return order;
}

class CublasProduct final : public Kernel {
 public:
  CublasProduct(const LibraryStep& form, int rank, bool tf32, std::int64_t workspace_limit,
                Resources& resources, LibraryHandles& handles)
      : gpu_(resources.gpu()),
        operands_(form, weight_order(form.split.core), resources),
        tuned_(resources.plan().tuned),
        rank_(rank),
        tf32_(tf32),
        workspace_limit_(std::min(workspace_limit, kAmpleWorkspace)) {
    choose(Call(operands_, tf32_, tuned_), tuned_, handles);
  }

  std::int64_t workspace_bytes(const Bindings& bindings, LibraryHandles& handles) const override {
    return static_cast<std::int64_t>(
        choose(Call(operands_, tf32_, bindings), bindings, handles).workspaceSize);
  }

  void launch(Frame& frame) const override {
    const Call call(operands_, tf32_, frame.bindings);
    const cublasLtMatmulHeuristicResult_t choice = choose(call, frame.bindings, frame.handles);
    void* residual = operands_.residual(frame);
    const float alpha = 1;
    const float beta = residual != nullptr ? 1 : 0;
    TK_CUBLAS(cublasLtMatmul, cublas_handle(gpu_, frame.handles), call.operation.get(), &alpha,
              operands_.weights(frame), call.left.get(), operands_.input(frame), call.right.get(),
              &beta, residual != nullptr ? residual : operands_.output(frame), call.addend.get(),
              operands_.output(frame), call.output.get(), &choice.algo, frame.library_workspace,
              choice.workspaceSize, frame.stream);
  }

 private:
  static constexpr std::int64_t kAmpleWorkspace = 32 << 20;

  /// Another shape than the tuned one takes cuBLASLt's first suggestion.
  cublasLtMatmulHeuristicResult_t choose(const Call& call, const Bindings& bindings,
                                         LibraryHandles& handles) const {
    const int rank = bindings == tuned_ ? rank_ : 0;
    const auto results = call.suggest(cublas_handle(gpu_, handles), workspace_limit_, rank + 1);
    TK_REQUIRE(DeviceError, rank < std::ssize(results), "cuBLASLt has no such algorithm");
    return results[rank];
  }

  const Gpu& gpu_;
  LibraryOperands operands_;
  Bindings tuned_;
  int rank_;
  bool tf32_;
  std::int64_t workspace_limit_;
};

}  // namespace

Candidates cublas_candidates(const Problem& problem) {
  const Step& step = problem.step;
  const std::optional<MatrixProduct> product = as_matrix_product(step);
  if (!product) return {};
  const auto suits = [&](const Operand& operand) {
    const bool is_input = &operand == step.inputs.data() || &operand == step.inputs.data() + 1;
    const auto matrix =
        &operand == &step.inputs[1] ? product->weights(step) : product->matrix(operand);
    if (!matrix || matrix->row_stride == 0 || matrix->column_stride == 0) return false;
    return matrix->column_stride == 1 || (is_input && matrix->row_stride == 1);
  };
  const int rank = step.output.rank();
  // What the plan keeps in float32, such as attention's scores, may not fit a half type.
  const DType result = step.output.dtype == DType::float32 ? DType::float32 : step.precision;
  const auto forms = library_forms(
      problem, step.as<ops::Conv>() != nullptr ? channels_last(rank) : row_major(rank), result,
      suits);
  const bool tf32 = problem.numerics.tf32;
  const std::int64_t limit = problem.options.workspace;
  return library_candidates(
      "cublas", problem, forms,
      [=](const LibraryStep& form, int index, Resources& resources, LibraryHandles& handles) {
        return std::make_unique<CublasProduct>(form, index, tf32, limit, resources, handles);
      });
}

}  // namespace tensorkiln::cuda
