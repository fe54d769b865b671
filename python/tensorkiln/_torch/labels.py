"""Names the results of the user's calls, alike in every capture of a model."""

import collections

import torch
from torch.fx import Node

from tensorkiln._torch.conversion import Conversion
from tensorkiln._torch.nodes import value_of
from tensorkiln._torch.origins import Origin, origin_of


def add_labels(conversion: Conversion, origins: list[Origin]) -> dict[Node, str]:
    """What stays inside a call has no label: it depends on how far the call was decomposed."""
    labels: dict[Node, str] = {}
    counts = collections.Counter[int]()
    for node in conversion.program.graph.nodes:
        origin, value = origin_of(node), conversion.converted(node)
        if origin < 0 or value is None or not isinstance(value_of(node), torch.Tensor):
            continue
        if any(user.op == "output" or origin_of(user) != origin for user in node.users):
            labels[node] = f"{origins[origin].call}#{origin}.{counts[origin]}"
            counts[origin] += 1
            conversion.importer.add_label(labels[node], value, origin)
    return labels
