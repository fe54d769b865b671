"""Tells export the truth about calls whose results it would get wrong.

It follows a recurrent layer step by step, which fixes the length. It believes that `nms` keeps at
least two boxes, that `masked_select` does not broadcast, and that `unique` and `bincount` count in
their input's type. `batched_nms` branches on the number of boxes.
A stand-in is an operator that only says what shapes it gives.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._subclasses import fake_impls
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from tensorkiln._errors import UnsupportedError
from tensorkiln._torch.nodes import STANDS_FOR
from tensorkiln._torch.origins import Place

_LIBRARY: Any = torch.library.Library("tensorkiln", "FRAGMENT")  # type: ignore[no-untyped-call]


def define(schema: str, results: Callable[..., Any], real: str | None = None) -> Any:
    name = schema.partition("(")[0]
    _LIBRARY.define(schema)
    torch.library.register_fake(f"tensorkiln::{name}", results, lib=_LIBRARY)
    if real is not None:
        STANDS_FOR[f"tensorkiln::{name}.default"] = real
    return getattr(torch.ops.tensorkiln, name).default


def _recurrent_results(
    steps: torch.Tensor, state: Any, weights: Sequence[torch.Tensor], *options: Any
) -> tuple[torch.Tensor, ...]:
    states = [state] if isinstance(state, torch.Tensor) else state
    *_, bidirectional, batch_first = options
    shape = [steps.shape[1], steps.shape[0]] if batch_first else list(steps.shape[:2])
    outputs = steps.new_empty(*shape, states[0].shape[2] * (2 if bidirectional else 1))
    outputs = outputs.transpose(0, 1) if batch_first else outputs
    return outputs, *(each.new_empty(each.shape) for each in states)


def _kept_boxes(boxes: torch.Tensor, *rest: Any) -> torch.Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def _selected(x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return x.new_empty(torch.library.get_ctx().new_dynamic_size())


def _bins(x: torch.Tensor, weights: torch.Tensor | None = None, minlength: int = 0) -> torch.Tensor:
    dtype = torch.int64 if weights is None else weights.dtype
    if weights is not None and dtype != torch.float32:
        dtype = torch.float64
    return x.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=dtype)


_RECURRENT = {
    name: define(
        str(getattr(torch.ops.aten, name).input._schema).replace(f"aten::{name}.input", name),
        _recurrent_results,
        f"aten::{name}.input",
    )
    for name in ("lstm", "gru", "rnn_tanh", "rnn_relu")
}
_NMS = define(
    "nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
    _kept_boxes,
    "torchvision::nms.default",
)
define(
    "batched_nms(Tensor dets, Tensor scores, Tensor groups, float iou_threshold) -> Tensor",
    _kept_boxes,
)

_COUNTING = {
    name: define(
        str(getattr(torch.ops.aten, name).default._schema).removeprefix("aten::"),
        results,
        f"aten::{name}.default",
    )
    for name, results in (("bincount", _bins), ("masked_select", _selected))
}


def _rrelu(
    x: torch.Tensor,
    noise: torch.Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: object = None,
) -> Any:
    if training:
        return NotImplemented
    return torch.nn.functional.leaky_relu(x, (lower + upper) / 2), noise


#: Ours, which go before PyTorch's. Stand-ins are for programs that were exported without us.
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.rrelu_with_noise_functional.default: _rrelu,
    **{getattr(torch.ops.aten, name).input: op for name, op in _RECURRENT.items()},
    **{getattr(torch.ops.aten, name).default: op for name, op in _COUNTING.items()},
}


def needs_retracing(target: object) -> bool:
    """Whether such a program may have wrong types for the operator's results."""
    return target in DECOMPOSITIONS or "unique" in getattr(target, "__name__", "")


def stand_in_for(function: Callable[..., Any], args: Sequence[Any]) -> Callable[..., Any]:
    name = getattr(function, "__name__", "")
    if function is torch._pack_padded_sequence:
        raise UnsupportedError(
            f"export cannot follow packed sequences, at {Place.of_caller()}\n"
            "  Run each sequence at its own length, with a range of lengths in `shapes`."
        )
    # The form for packed sequences has their lengths where this one has its state.
    if name in _RECURRENT and function is getattr(torch, name) and isinstance(args[3], bool):
        function = _RECURRENT[name]
    if (
        name in _COUNTING
        and function in (getattr(torch, name), getattr(torch.Tensor, name))
        and args
    ):
        function = _COUNTING[name]
    if getattr(function, "_qualified_op_name", "") == "torchvision::nms":
        function = _NMS
    if function is torch.nn.functional.batch_norm and args and free_unbacked_symbols(args[0]):
        function = _batch_norm
    return function


def _batch_norm(x: torch.Tensor, mean: Any, variance: Any, **options: Any) -> Any:
    """PyTorch's own asks whether `x` is empty, which only data can tell."""
    if options["training"]:
        return torch.nn.functional.batch_norm(x, mean, variance, **options)
    return torch.ops.aten._native_batch_norm_legit_no_training(
        x, options["weight"], options["bias"], mean, variance, 0.0, options["eps"]
    )[0]


def _batched_nms(boxes: Any, scores: Any, idxs: Any, iou_threshold: float) -> Any:
    """Runs with torchvision's globals, and on other threads too."""
    if torch.fx.experimental.proxy_tensor.get_proxy_mode() is None:
        return globals()["_batched_nms_vanilla"](boxes, scores, idxs, iou_threshold)
    return torch.ops.tensorkiln.batched_nms(boxes, scores, idxs, iou_threshold)


@contextlib.contextmanager
def true_results() -> Iterator[None]:
    """For as long as PyTorch traces."""
    rules: Any = fake_impls
    unique = rules._unique

    def counts_in_int64(*args: Any, **kwargs: Any) -> tuple[torch.Tensor, ...]:
        values, *rest = unique(*args, **kwargs)
        return values, *(each.new_empty(each.shape, dtype=torch.int64) for each in rest)

    with contextlib.ExitStack() as stack:

        def replace(owner: object, name: str, value: object) -> None:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        replace(rules, "_unique", counts_in_int64)
        # Users import this function by name, so only its code can be replaced.
        if boxes := sys.modules.get("torchvision.ops.boxes"):
            replace(boxes.batched_nms, "__code__", _batched_nms.__code__)
        yield
