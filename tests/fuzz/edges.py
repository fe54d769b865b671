"""Each seed with one number at an edge of its range, which random changes are slow to reach."""

import copy
import json
import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import onnx

PART_SEPARATOR = b"\n#part\n"
EDGES_32 = (-(2**31), -1, 0, 2**31 - 1)
EDGES_64 = (-(2**63), -1, 0, 2**31, 2**62, 2**63 - 1)
EDGES_REAL = (np.nan, np.inf, -1.0, 0.0, 1e18)

#: What kind of number was changed, and the input.
Edge = tuple[object, bytes]


def onnx_edges(seed: bytes) -> Iterator[Edge]:
    model = onnx.load_from_string(seed)
    graph = model.graph
    kind = (*(node.op_type for node in graph.node), model.opset_import[0].version)

    def each_of(place: object, items: list, edges: Iterable) -> Iterator[Edge]:
        for index in sorted({0, len(items) - 1}) if items else ():
            old = items[index]
            for edge in edges:
                items[index] = edge
                yield (kind, place, index, edge), model.SerializeToString()
            items[index] = old

    def each_value(place: object, owner: object, field: str, edges: Iterable) -> Iterator[Edge]:
        old = getattr(owner, field)
        for edge in edges:
            setattr(owner, field, edge)
            yield (kind, place, edge), model.SerializeToString()
        setattr(owner, field, old)

    for attribute in (each for node in graph.node for each in node.attribute):
        yield from each_of(attribute.name, attribute.ints, EDGES_32)
        yield from each_of(attribute.name, attribute.floats, EDGES_REAL)
        for field, edges in (("i", EDGES_32), ("f", EDGES_REAL)):
            if attribute.HasField(field):
                yield from each_value(attribute.name, attribute, field, edges)
    for number, weight in enumerate(graph.initializer):
        if weight.data_type in (weight.INT64, weight.FLOAT) and 0 < len(weight.raw_data) <= 64:
            values = onnx.numpy_helper.to_array(weight).ravel()
            edges = EDGES_64 if weight.data_type == weight.INT64 else EDGES_REAL
            stored = [np.append(values[:-1], values.dtype.type(edge)).tobytes() for edge in edges]
            yield from each_value(number, weight, "raw_data", stored)
    for number, port in enumerate(graph.input):
        sizes = port.type.tensor_type.shape.dim
        for axis, size in enumerate(sizes):
            if size.HasField("dim_value"):
                yield from each_value((number, axis), size, "dim_value", (0, 2**40))
        whole = copy.deepcopy(port)
        while sizes:
            del sizes[-1]
            yield (kind, number, "rank", len(sizes)), model.SerializeToString()
        port.CopyFrom(whole)


def text_edges(seed: bytes, part: int, field: bytes, edges: Iterable[int]) -> Iterator[Edge]:
    """Changes each number in the JSON that matches `field`, whose first group is its key."""
    parts = seed.split(PART_SEPARATOR)
    text = parts[part] if part < len(parts) else b""
    nodes = json.loads(text or "{}")
    operators = {each.get("op") for each in nodes.get("nodes", nodes.get("definitions", ()))}
    for found in re.finditer(field, text):
        for index, number in enumerate(re.finditer(rb"-?\d+", found[0])):
            start, end = (found.start() + at for at in number.span())
            for edge in edges:
                parts[part] = b"%b%d%b" % (text[:start], edge, text[end:])
                yield (frozenset(operators), found[1], index, edge), PART_SEPARATOR.join(parts)


EDGES: dict[str, Callable[[bytes], Iterator[Edge]]] = {
    "onnx": onnx_edges,
    "mxnet": lambda seed: text_edges(seed, 0, rb'"(\w+)":"[-(\[\d][^"]*"', EDGES_32),
    "engine": lambda seed: text_edges(seed, 1, rb'\["(\w+)","ints?",(\[[^]]*|-?\d+)', EDGES_64),
}


def at_edges(reader: str, seeds: Iterable[bytes]) -> list[bytes]:
    """One input for each kind."""
    change = EDGES.get(reader, lambda seed: iter(()))
    return list(dict(edge for seed in seeds for edge in change(seed)).values())
