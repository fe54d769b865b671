"""Tensors of any framework, in the form that the native comparisons take."""

import sys
from typing import Any

import numpy as np

from tensorkiln._errors import InputError
from tensorkiln._structure import Flattener


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) or is_torchs(value) or _is_mxnets(value)


def is_torchs(value: object) -> bool:
    # If the program has not imported PyTorch, this is none of its tensors.
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _is_mxnets(value: object) -> bool:
    return hasattr(value, "asnumpy")


def to_host(tensor: Any) -> object:
    """It may share the tensor's memory."""
    if is_torchs(tensor):
        if tensor.is_meta or tensor.is_complex() or tensor.is_sparse:
            raise InputError("expected a dense tensor with real values")
        return sys.modules["torch"].utils.dlpack.to_dlpack(tensor.detach().resolve_neg().cpu())
    if not is_array(tensor):
        raise InputError(f"expected a torch tensor or a NumPy array; got {type(tensor).__name__}")
    array = np.asarray(tensor.asnumpy() if _is_mxnets(tensor) else tensor)
    if array.dtype.kind not in "biuf":
        raise InputError(f"expected an array of booleans or real numbers; got {array.dtype}")
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def copy_of(tensor: Any) -> Any:
    return tensor.detach().clone() if is_torchs(tensor) else tensor.copy()


def arrays_in(result: object) -> list[Any]:
    """Those of a nested result, in the order of an engine's outputs."""
    flat = Flattener(is_array)
    flat.describe(result, "output")
    return list(flat.tensors)
