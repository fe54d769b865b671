"""An engine's inputs and outputs by torch2trt's names, and in its order."""

import dataclasses
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

from tensorkiln._engine import Engine, TensorInfo
from tensorkiln._errors import InputError
from tensorkiln._structure import Tree
from tensorkiln.torch2trt.flattener import Flattener

_METADATA_KEY = "torch2trt.names"


@dataclasses.dataclass(frozen=True)
class Bindings:
    """The inputs or the outputs. Both lists are in the flattener's order."""

    names: list[str]
    #: The engine's own name for each.
    ports: list[str]
    flattener: Flattener

    def chosen(
        self, kind: str, names: Sequence[str] | None, nesting: Flattener | None
    ) -> "Bindings":
        """Names that the engine knows choose its tensors. Others are labels, in its order."""
        ports = dict(zip(self.names, self.ports, strict=True))
        if names is None:
            choice = self
        elif not isinstance(names, str) and set(names) <= ports.keys():
            if kind == "input" and sorted(names) != sorted(self.names):
                raise InputError(f"input_names must name each of {self.names} once; got {names!r}")
            flat = list(range(len(names)))
            schema = flat if kind == "input" else 0 if len(flat) == 1 else tuple(flat)
            choice = Bindings(list(names), [ports[x] for x in names], Flattener(schema, len(flat)))
        else:
            choice = dataclasses.replace(self, names=checked_names(kind, names, len(self.names)))
        if nesting is not None and nesting.size != len(choice.ports):
            raise InputError(
                f"a flattener must hold {len(choice.ports)} tensors; got {nesting.size}"
            )
        return choice if nesting is None else dataclasses.replace(choice, flattener=nesting)

    def is_laid_out_like(self, other: "Bindings") -> bool:
        return (self.ports, self.flattener.schema) == (other.ports, other.flattener.schema)


def names_as_metadata(
    inputs: Sequence[str] | None, outputs: Sequence[str] | None
) -> dict[str, str]:
    """So that an engine knows its names when it is saved apart from its module."""
    return {_METADATA_KEY: json.dumps([inputs, outputs], default=list)}


def bindings_of(engine: Engine) -> tuple[Bindings, Bindings]:
    stored = engine.metadata.get(_METADATA_KEY)
    names = json.loads(stored) if stored else (None, None)

    def side(kind: str, given: Any, tree: Tree, infos: Sequence[TensorInfo]) -> Bindings:
        nested = _numbered(tree, itertools.count())
        flattener = Flattener.from_value(nested, lambda x: isinstance(x, int))
        ports = [infos[place].name for place in flattener.flatten(nested)]
        return Bindings(
            checked_names(kind, given, len(ports)) if stored else ports, ports, flattener
        )

    arguments = {"kind": "list", "items": list(engine._signature.arguments.values())}
    return (
        side("input", names[0], arguments, engine.inputs),
        side("output", names[1], engine._signature.result, engine.outputs),
    )


def checked_names(kind: str, names: Sequence[str] | None, count: int) -> list[str]:
    if names is None:
        return [f"{kind}_{index}" for index in range(count)]
    if isinstance(names, str) or len(names) != count:
        raise InputError(
            f"{kind}_names must be a list of {count}, one for each tensor; got {names!r}"
        )
    return [str(name) for name in names]


def _numbered(tree: Tree, places: Iterator[int]) -> Any:
    """Plain containers that nest like the tree, with each tensor's place in the engine's order."""
    if "items" not in tree:
        return next(places) if tree["kind"] == "tensor" else None
    items = [_numbered(item, places) for item in tree["items"]]
    if "keys" in tree:
        return dict(zip(tree["keys"], items, strict=True))
    return items if tree["kind"] == "list" else tuple(items)
