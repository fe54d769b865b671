"""Tells state from a cache or a record, by calling a model again."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from tensorkiln._errors import UnsupportedError
from tensorkiln._torch.fakes import refuse_fakes
from tensorkiln._torch.origins import Place
from tensorkiln._torch.source import Source
from tensorkiln._torch.state import buffers_restored, held_tensors, quoted, state_restored

_WRITING_OPERATORS = {
    f"__{name}__"
    for name in (
        "setitem",
        "iadd",
        "isub",
        "imul",
        "itruediv",
        "idiv",
        "ifloordiv",
        "imod",
        "ipow",
        "iand",
        "ior",
        "ixor",
    )
}
# How many more calls may show what a delay line does with the first one's values.
_MOST_DELAY = 8


def refuse_state(source: Source, changed: Sequence[str], outside_too: bool) -> list[str]:
    """Raises if a call depends on the one before. Gives the attributes that keep changing."""
    generator = torch.Generator().manual_seed(0)

    def shifted(tensor: torch.Tensor) -> torch.Tensor:
        noise = torch.rand(tensor.shape, generator=generator, device="cpu")
        return tensor + noise.to(tensor) / 4 if tensor.is_floating_point() else tensor

    # Examples such as zeros would hide a factor, but a model may take nothing far from them.
    moved = list(map(shifted, source.tensors))
    doubled = [each * 2 if each.is_floating_point() else each for each in moved]
    for earlier, later in ((doubled, moved), (source.tensors, source.tensors)):
        with contextlib.suppress(_FirstCallError), buffers_restored(source.original(), outside_too):
            return _compare_calls(source, changed, outside_too, earlier, later)
    return []  # It runs nowhere, as with weights that have no values, which is reported later.


class _FirstCallError(Exception):
    pass


def _compare_calls(
    source: Source,
    changed: Sequence[str],
    outside_too: bool,
    earlier: Sequence[torch.Tensor],
    later: Sequence[torch.Tensor],
) -> list[str]:
    restored = functools.partial(state_restored, source.original(), outside_too)

    def refusal(reason: str) -> UnsupportedError:
        return UnsupportedError(
            f"the model keeps state between calls, and an engine has none: it writes the model's "
            f"{quoted(changed)}, and {reason}"
            "\n  Pass the state as an argument, and return the new one."
        )

    def call(tensors: list[torch.Tensor]) -> tuple[str, list[torch.Tensor]]:
        """With the same random numbers each time."""
        gpus = [] if source.gpu() is None else [source.gpu()]
        with torch.no_grad(), torch.random.fork_rng(gpus):
            signature, flat = source.describe_result(source.call(source.function(), tensors))
        return signature.to_json(), flat.tensors

    def call_again(which: str) -> bool:
        """Gives whether the model still holds values of the first call."""
        descendants.first_read = None
        try:
            with descendants:
                actual = call([each.clone() for each in later])
        except Exception as error:
            place = Place.of_failure(error.__traceback__)
            raise refusal(f"a {which} call fails at {place}\n  {error}") from error
        if descendants.has(actual[1]):
            raise refusal(f"a {which} call reads what the first left, at {descendants.first_read}")
        if actual[0] != expected[0] or not all(map(_is_same, actual[1], expected[1])):
            raise refusal(f"a {which} call gives other results than a first")
        return bool(descendants.has(held_tensors(source.original())))

    with contextlib.ExitStack() as stack:
        try:
            with restored():
                expected = call([each.clone() for each in later])
            stack.enter_context(restored())
            with _Descendants(copies := [each.clone() for each in earlier]) as descendants:
                call(copies)
        except Exception as error:
            raise _FirstCallError from error
        refuse_fakes(expected[1])
        with restored() as changes:
            lingers = call_again("second")
        moving = changes.paths()
        if lingers and moving and not changes.counted:
            is_still_held = all(call_again("later") for _ in range(_MOST_DELAY))
            return moving if is_still_held else []
    return changes.counted


def _is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if not a.is_floating_point() or not a.numel():
        return torch.equal(a, b)
    # A GPU may add in another order each time.
    noise = 8 * torch.finfo(a.dtype).eps * float(b.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(a, b, rtol=0, atol=noise, equal_nan=True)


class _Descendants(TorchFunctionMode):
    """Follows the values of some tensors. It goes by memory, so as to see writes through views."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        super().__init__()
        self._memory = set(_memory_in(tensors))
        self.first_read: Place | None = None

    def has(self, value: object) -> bool:
        return not self._memory.isdisjoint(_memory_in(value))

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if torch.compiler.is_dynamo_compiling():
            return result
        name = getattr(func, "__name__", "")
        sources: object
        # Some take only a type or a shape from an argument, or overwrite all of it.
        if name.endswith("_like") or name.startswith("new"):
            sources = args[1:], {**(kwargs or {}), "input": None}
        elif name in ("copy_", "fill_", "zero_") and args and _spans_its_memory(args[0]):
            sources = args[1:], kwargs
            if not self.has(sources):
                self._memory -= set(_memory_in(args[0]))
        else:
            sources = (args[:1], None) if name.endswith("_as") or name == "to" else (args, kwargs)
        if self.has(sources):
            made = set(_memory_in(result)) - set(_memory_in((args, kwargs)))
            writes = name in _WRITING_OPERATORS or (name.endswith("_") and name[-2:] != "__")
            made.update(_memory_in([args[:1] if writes else (), (kwargs or {}).get("out")]))
            self._memory |= made
            if made and self.first_read is None:
                self.first_read = Place.of_caller()
        return result


def _spans_its_memory(tensor: torch.Tensor) -> bool:
    with contextlib.suppress(RuntimeError):  # As in `_memory_in`.
        return tensor.is_contiguous() and tensor.nbytes == tensor.untyped_storage().nbytes()
    return False


def _memory_in(value: object) -> Iterator[StorageWeakRef]:
    for leaf in pytree.tree_leaves(value):
        if isinstance(leaf, torch.Tensor):
            with contextlib.suppress(RuntimeError):  # Such as a sparse one has none.
                yield StorageWeakRef(leaf.untyped_storage())  # type: ignore[no-untyped-call]
