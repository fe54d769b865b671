"""Nested tensors as a flat list, in torch2trt's order: depth first, and dicts by sorted key."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch


class Flattener:
    """`schema` nests like the value, with a place in the list for each tensor, and else None."""

    def __init__(self, schema: Any, size: int) -> None:
        self.schema = schema
        self.size = size

    @classmethod
    def from_value(
        cls, value: object, condition: Callable[[Any], bool] = torch.is_tensor
    ) -> "Flattener":
        places = itertools.count()

        def describe(part: object) -> Any:
            if condition(part):
                return next(places)
            if isinstance(part, Mapping):
                return {key: describe(part[key]) for key in sorted(part)}
            if isinstance(part, tuple | list):
                return (list if isinstance(part, list) else tuple)(map(describe, part))
            return None

        schema = describe(value)
        return cls(schema, next(places))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Flattener":
        return cls(stored["schema"], stored["size"])

    def flatten(self, value: Any) -> list[Any]:
        found = dict(_leaves(self.schema, value))
        return [found[place] for place in range(self.size)]

    def unflatten(self, flattened: Sequence[Any]) -> Any:
        return _nest(self.schema, flattened)

    def __len__(self) -> int:
        return self.size

    def dict(self) -> dict[str, Any]:
        return {"schema": self.schema, "size": self.size}


def _leaves(schema: Any, value: Any) -> Iterator[tuple[int, Any]]:
    if isinstance(schema, int):
        yield schema, value
    elif schema is not None:
        for key, part in schema.items() if isinstance(schema, dict) else enumerate(schema):
            if part is not None:
                yield from _leaves(part, value[key])


def _nest(schema: Any, leaves: Sequence[Any]) -> Any:
    if isinstance(schema, dict):
        return {key: _nest(part, leaves) for key, part in schema.items()}
    if isinstance(schema, tuple | list):
        return type(schema)(_nest(part, leaves) for part in schema)
    return None if schema is None else leaves[schema]
