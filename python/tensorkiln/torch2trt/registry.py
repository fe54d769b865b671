"""The functions that have a `@tensorrt_converter`, and how their calls are intercepted."""

import contextlib
import dataclasses
import functools
import importlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch

from tensorkiln._errors import UnsupportedError

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class Hook:
    name: str
    owner: object
    attribute: str
    converter: Callable[..., Any]
    is_real: bool

    @contextlib.contextmanager
    def installed(self, handler: Callable[..., Any]) -> Iterator[None]:
        """Inside, a call goes to `handler(hook, original, args, kwargs)`."""
        original = getattr(self.owner, self.attribute)
        own = vars(self.owner).get(self.attribute)

        @functools.wraps(original)
        def intercept(*args: Any, **kwargs: Any) -> Any:
            return handler(self, original, args, kwargs)

        found = inspect.getattr_static(self.owner, self.attribute, None)
        is_static = isinstance(found, staticmethod | classmethod)
        setattr(self.owner, self.attribute, staticmethod(intercept) if is_static else intercept)
        try:
            yield
        finally:
            if own is None:
                delattr(self.owner, self.attribute)
            else:
                setattr(self.owner, self.attribute, own)


CONVERTERS: dict[str, Hook] = {}


def tensorrt_converter(
    method: Any, is_real: bool = True, enabled: bool = True, imports: Sequence[str] = ()
) -> Callable[[_Function], _Function]:
    """Registers `function(ctx)` for a function or a method, or its dotted name, if that exists."""

    def register(converter: _Function) -> _Function:
        if not enabled:
            return converter
        name = method if isinstance(method, str) else _name_of(method)
        owner, attribute = _owner_of(name), name.rpartition(".")[2]
        if hasattr(owner, attribute):
            CONVERTERS[name] = Hook(name, owner, attribute, converter, is_real)
        return converter

    return register


def _name_of(method: Any) -> str:
    name: str = method.__name__
    for prefix, owner in (
        ("torch", torch),
        ("torch.Tensor", torch.Tensor),
        ("torch.nn.functional", torch.nn.functional),
    ):
        if getattr(owner, name, None) is method:
            return f"{prefix}.{name}"
    # A class method, such as an autograd function's `apply`, may be defined by a base class.
    bound_to = getattr(method, "__self__", None)
    named, suffix = (bound_to, f".{name}") if isinstance(bound_to, type) else (method, "")
    if "<locals>" in named.__qualname__:
        raise UnsupportedError(f"{named.__qualname__} is local, so its calls cannot be intercepted")
    return f"{named.__module__}.{named.__qualname__}{suffix}"


def _owner_of(name: str) -> object:
    parts = name.split(".")[:-1]
    for count in range(len(parts), 0, -1):
        with contextlib.suppress(ImportError):
            owner: object = importlib.import_module(".".join(parts[:count]))
            for part in parts[count:]:
                owner = getattr(owner, part, None)
            return owner
    raise RuntimeError(f"no part of '{name}' is a module that can be imported")
