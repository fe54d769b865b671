"""The options that refine a precision: overrides, calibration and a tolerance."""

import contextlib
import dataclasses
import numbers
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from tensorkiln import _native
from tensorkiln._errors import InputError
from tensorkiln._host import is_array, to_host
from tensorkiln._options import expect_choice
from tensorkiln._signature import Signature

#: Gives a name for what the user wrote, and the origins of the calls that it stands for.
CallFinder = Callable[[object], tuple[str, Collection[int]]]


@dataclasses.dataclass(frozen=True)
class Refinements:
    overrides: Mapping[Any, str] | None = None
    calibration: Iterable[Any] | None = None
    method: str | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.overrides is not None and not isinstance(self.overrides, Mapping):
            raise InputError(
                f"precision_overrides must map submodules or operators to precisions; "
                f"got {type(self.overrides).__name__}"
            )
        for precision in (self.overrides or {}).values():
            expect_choice("an override's precision", precision, "fp32", "fp16", "bf16", "int8")
        if self.method is not None:
            expect_choice("calibration_method", self.method, "minmax", "percentile", "entropy")
        if self.tolerance is not None and not isinstance(self.tolerance, numbers.Real):
            raise InputError(f"tolerance must be a number; got {self.tolerance!r}")

    def coarsest(self, precision: str | None) -> str | None:
        """Of the model's precision and the overrides', the one with the fewest digits."""
        order = [None, "fp32", "tf32", "fp16", "bf16", "int8"]
        return max([precision, *(self.overrides or {}).values()], key=order.index)

    def native(
        self, signature: Signature | None = None, find_calls: CallFinder | None = None
    ) -> "_native.Refinements":
        """A PyTorch model has both arguments, and a file neither."""
        result = _native.Refinements(self.method, self.tolerance)
        for number, (key, precision) in enumerate((self.overrides or {}).items()):
            if isinstance(key, str) and (find_calls is None or "::" not in key or "@" in key):
                result.add_override(key, precision, None)
            elif find_calls is None:
                raise InputError(
                    f"precision_overrides names a file's nodes by strings; got {key!r}"
                )
            else:
                name, origins = find_calls(key)
                if not origins:
                    raise InputError(
                        f"precision_overrides names {name}, which the model does not call"
                    )
                result.add_override(f"{name} ({number})", precision, sorted(origins))
        if self.calibration is not None:
            samples = _samples(_items(self.calibration), signature)
            result.set_calibration(lambda: next(samples, None))
        return result


def _items(calibration: Any) -> Iterator[Any]:
    """An array, or a mapping of them, is one large batch."""
    if is_array(calibration) or isinstance(calibration, Mapping):
        return iter([calibration])
    if not isinstance(calibration, str | bytes | os.PathLike):
        with contextlib.suppress(TypeError):
            items: Iterator[Any] = iter(calibration)
            return items
    raise InputError(
        f"calibration must be an iterable of samples; got {type(calibration).__name__}"
    )


def _samples(items: Iterator[Any], signature: Signature | None) -> Iterator[dict[str, object]]:
    for number, item in enumerate(items):
        inputs = item if isinstance(item, Mapping) else getattr(item, "inputs", item)
        kwargs = {} if isinstance(item, Mapping) else getattr(item, "kwargs", None) or {}
        try:
            if signature is None:
                named = {**({} if inputs is None else _of_file(inputs)), **kwargs}
            elif kwargs:
                named = dict(
                    enumerate(signature.flatten(*signature.call_arguments(inputs, kwargs)))
                )
            else:
                named = dict(_of_call(inputs, signature))
            # This name keeps the arrays alive until the next sample is asked for.
            arrays = {str(key): to_host(value) for key, value in named.items()}
        except InputError as error:
            raise InputError(f"calibration sample {number}: {error}") from None
        yield arrays


def _of_file(item: Any) -> Mapping[Any, Any]:
    """What no input asks for, such as a label, is left unread."""
    if not isinstance(item, Mapping | tuple | list):
        return {0: item}
    if not isinstance(item, Mapping) and item and isinstance(item[0], Mapping | tuple | list):
        return _of_file(item[0])
    named = item if isinstance(item, Mapping) else dict(enumerate(item))
    return {key: value for key, value in named.items() if is_array(value)}


def _of_call(item: Any, signature: Signature) -> Mapping[Any, Any]:
    errors = []
    for args, kwargs in _readings(item, signature):
        try:
            tensors = signature.flatten(args, kwargs)
        except InputError as error:
            errors.append(error)
            continue
        if all(map(is_array, tensors)):
            return dict(enumerate(tensors))
    raise errors[0] if errors else InputError(f"expected tensors; got {type(item).__name__}")


def _readings(item: Any, signature: Signature) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """The calls that an item may stand for: the arguments, perhaps with a label."""
    if isinstance(item, Mapping):
        yield (), {name: item[name] for name in signature.arguments if name in item}
    if isinstance(item, tuple | list):
        yield item, {}
        yield item[:-1], {}
    yield (item,), {}
    if isinstance(item, tuple | list) and len(item) == 2:
        yield from _readings(item[0], signature)
