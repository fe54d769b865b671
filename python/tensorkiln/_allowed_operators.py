"""Which operators a PyTorch partition may call, and so an engine file may name."""

from typing import Any


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


#: Where PyTorch and its libraries keep operators that compute on tensors.
COMPUTING_NAMESPACES = _words("aten prims torchvision torchaudio onnx quantized_decomposed")

#: The rest of PyTorch's own: files, the network, the state of the process, and its internals. Any
#: other namespace exists only because the user's program, or a library of it, registered it.
CLOSED_NAMESPACES = _words("""
    _c10d_functional _c10d_functional_autograd _dtensor _inductor_debug _inductor_test _native
    _native_aot _quantized _test ao bucketing c10d c10d_functional coor cplib cuda debug_mode_ops
    debugprims device_mesh export flex_gemm flex_lib fsdp higher_order image inductor inductor_prims
    mempool mkl mkldnn mkldnn_prepacked onednn onnx_symbolic prepacked prim profiler pt2e_quant
    quantization quantized rngprims semi_structured sparse static_runtime streams symm_mem
    torch_attn torch_nn torch_vendor_quack torchaudio_sox torchcodec_ns triton video_reader
""")

# The beginnings of the private names that public functions are decomposed into.
_PRIVATE_NAMES = _words("""
    __and__ __lshift__ __or__ __rshift__ __xor__ _adaptive_avg_pool _addmm_activation _aminmax
    _assert_ _batch_norm_no_update _cdist_forward _cholesky_solve_helper _coalesce _conj
    _convolution _ctc_loss _embedding_bag _euclidean_dist _fake_quantize_ _fft_
    _flash_attention_forward _functional_assert_ _functional_sym_constrain_range _fused_rms_norm
    _grouped_mm _histogramdd_ _indices _int_mm _is_all_true _is_any_true _linalg_
    _local_scalar_dense _log_softmax _logcumsumexp _lu_with_info _masked_softmax
    _native_batch_norm_legit _native_multi_head_attention _neg_view _pack_padded_sequence _pad_
    _pdist_forward _prelu_kernel _safe_softmax _sample_dirichlet _scaled_ _shape_as_tensor _softmax
    _sparse_addmm _sparse_coo_tensor_with_dims _sparse_log_softmax _sparse_mm _sparse_softmax
    _sparse_sparse_matmul _sparse_sum _standard_gamma _thnn_fused_ _to_copy _to_dense _to_sparse
    _transformer_encoder_layer_fwd _trilinear _unique _unsafe_view _upsample_ _values _weight_int
    _weight_norm
""")

# Any other operator with no result is called for what it does to the world.
_CHECKS = ("_assert_", "_linalg_check_errors", "sym_constrain_range")

_PLAIN_TYPES = _words("Tensor bool int float complex number Device Generator")

# Text may choose a method, and may never name a file, a process group or a function.
_TEXT_PARAMETERS = _words("""
    UPLO api_name approximate assert_msg driver equation indexing interpolation mode norm ord p
    pad_mode padding padding_side reduce rounding_mode side
""")


def find_operator(torch: Any, key: str) -> Any:
    """The operator of a key such as "aten::add.Tensor", or None."""
    namespace, _, name = key.partition("::")
    packet, _, overload = name.partition(".")
    found = torch.ops
    for part in (namespace, packet, overload):
        found = getattr(found, part, None)
    is_operator = isinstance(found, torch._ops.OpOverload)
    return found if is_operator and found._schema.name == f"{namespace}::{packet}" else None


def is_allowed(torch: Any, key: str) -> bool:
    """PyTorch's operators must be listed, write no operand and take plain values only."""
    namespace, _, name = key.partition("::")
    if namespace not in COMPUTING_NAMESPACES:
        return namespace not in CLOSED_NAMESPACES
    found = find_operator(torch, key)
    is_private = namespace in ("aten", "prims") and name.startswith("_")
    if found is None or (is_private and not name.startswith(_PRIVATE_NAMES)):
        return False
    schema = found._schema
    return (
        # TorchScript's builtins, such as aten::save, are operators too, but have no kernels.
        torch._C._dispatch_has_kernel(found.name())
        and not schema.is_mutable
        and (bool(schema.returns) or name.startswith(_CHECKS))
        and all(_is_plain(parameter) for parameter in schema.arguments)
    )


def _is_plain(parameter: Any) -> bool:
    kind = str(parameter.type).rpartition("[")[2].rstrip("]")  # Inside Optional[] and List[].
    return kind in _PLAIN_TYPES or (kind == "str" and parameter.name in _TEXT_PARAMETERS)
