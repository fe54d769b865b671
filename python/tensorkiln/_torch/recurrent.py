"""Mends PyTorch's decomposition of recurrent layers."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._decomp import decompositions


@contextlib.contextmanager
def true_lstm_states() -> Iterator[None]:
    """While it traces an LSTM, PyTorch leaves an extra axis on the final states."""
    rules: Any = decompositions
    own = rules.one_layer_lstm

    def one_layer(steps: torch.Tensor, first: Any, *args: Any, **kwargs: Any) -> Any:
        outputs, last = own(steps, first, *args, **kwargs)
        return outputs, tuple(new.reshape(old.shape) for new, old in zip(last, first, strict=True))

    rules.one_layer_lstm = one_layer
    try:
        yield
    finally:
        rules.one_layer_lstm = own
