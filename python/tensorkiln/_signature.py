"""The model's own call, mapped to an engine's flat inputs and outputs."""

import dataclasses
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from tensorkiln._errors import FormatError, InputError
from tensorkiln._structure import Classes, Tree, collect, count_tensors, is_same_leaf, rebuild


@dataclasses.dataclass(frozen=True)
class Signature:
    #: The names of the parameters that may be given by position.
    positional: list[str]
    #: What the example call gave, in the order of the flat inputs.
    arguments: dict[str, Tree]
    #: The parameters' defaults, where they are plain values.
    defaults: dict[str, Tree]
    result: Tree
    classes: Classes = dataclasses.field(default_factory=dict)
    #: The flat inputs for which the model would do something else if they were not row-major.
    dense: list[int] = dataclasses.field(default_factory=list)

    @classmethod
    def from_json(cls, text: str, inputs: Sequence[str], output_count: int) -> "Signature":
        """With no text: one argument for each input, and one result or a tuple of them."""
        if not text:
            tensor = {"kind": "tensor"}
            several = {"kind": "tuple", "items": [tensor] * output_count}
            result = tensor if output_count == 1 else several
            return cls(list(inputs), dict.fromkeys(inputs, tensor), {}, result)
        try:
            stored = json.loads(text)
            signature = cls(
                [str(name) for name in stored["positional"]],
                dict(stored["arguments"]),
                dict(stored["defaults"]),
                stored["result"],
                dense=[range(len(inputs)).index(each) for each in stored.get("dense", ())],
            )
            taken = [*signature.arguments.values(), *signature.defaults.values()]
            counts = sum(map(count_tensors, taken)), count_tensors(signature.result)
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise FormatError(f"the engine's call structure is malformed: {error!r}") from error
        if counts != (len(inputs), output_count):
            raise FormatError("the engine's call structure does not match its inputs and outputs")
        return signature

    def to_json(self) -> str:
        stored = ("positional", "arguments", "defaults", "result", "dense")
        return json.dumps({name: getattr(self, name) for name in stored})

    def flat_count(self) -> int | None:
        """The number of arguments, if they are all tensors and can be given by position."""
        names = list(self.arguments)
        all_tensors = all(tree["kind"] == "tensor" for tree in self.arguments.values())
        return len(names) if all_tensors and names == self.positional[: len(names)] else None

    def call_arguments(
        self, inputs: object, kwargs: Mapping[str, Any] | None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A list or a mapping holds the arguments, unless it is itself the only argument."""
        if kwargs is not None and not isinstance(kwargs, Mapping):
            raise InputError(f"kwargs must be a mapping; got {type(kwargs).__name__}")
        trees = list(self.arguments.values())
        takes_container = len(trees) - len(kwargs or ()) == 1 and trees[0]["kind"] != "tensor"
        if isinstance(inputs, Mapping) and not takes_container:
            return (), {**inputs, **(kwargs or {})}
        if isinstance(inputs, list) and not takes_container:
            inputs = tuple(inputs)
        return example_arguments(inputs), dict(kwargs or {})

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        if len(args) > len(self.positional):
            raise InputError(f"{self._expectation()}; got {len(args)} by position")
        given = dict(zip(self.positional, args, strict=False))
        for name, value in kwargs.items():
            if name in given:
                raise InputError(f"{self._expectation()}; got '{name}' twice")
            given[name] = value
        for name, value in given.items():
            if name not in self.arguments and not is_same_leaf(self.defaults.get(name), value):
                raise InputError(f"{self._expectation()}; got '{name}', which it was built without")

        tensors: list[Any] = []
        for name, tree in self.arguments.items():
            if name in given:
                collect(tree, given[name], name, tensors)
            elif repr(self.defaults.get(name)) != repr(tree):
                raise InputError(f"{self._expectation()}; got {len(given)}, without '{name}'")
        return tensors

    def unflatten(self, tensors: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The call that has these flat inputs."""
        remaining = iter(tensors)
        given = {name: rebuild(tree, remaining, {}) for name, tree in self.arguments.items()}
        by_position = itertools.takewhile(given.__contains__, self.positional)
        return tuple(given.pop(name) for name in by_position), given

    def nest(self, results: Sequence[Any]) -> Any:
        return rebuild(self.result, iter(results), self.classes)

    def _expectation(self) -> str:
        count = len(self.arguments)
        return (
            f"the engine takes {count} argument{'s' * (count != 1)} ({', '.join(self.arguments)})"
        )


def example_arguments(inputs: object) -> tuple[Any, ...]:
    """A tuple is the arguments; anything else is the only one."""
    if inputs is None:
        return ()
    return inputs if type(inputs) is tuple else (inputs,)
