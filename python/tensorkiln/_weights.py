"""A model's tensors, as the native refit takes them."""

import sys
from typing import Any

from tensorkiln._errors import InputError
from tensorkiln._host import is_torchs, to_host


def type_text(tensor: Any) -> str:
    """Such as "float32[64, 3]", for a torch tensor and a NumPy array alike."""
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"


def host_weight(name: str, tensor: Any) -> object:
    """It may share the tensor's memory. Complex numbers become pairs, as in the graph."""
    if is_torchs(tensor) and tensor.is_complex():
        tensor = sys.modules["torch"].view_as_real(tensor.detach().resolve_conj())
    try:
        return to_host(tensor)
    except (InputError, RuntimeError, BufferError) as error:
        raise InputError(f"'{name}' cannot be read: {error}") from error
