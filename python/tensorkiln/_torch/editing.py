"""Adds ATen nodes to a lowered program, each with its fake result and the origin that it serves."""

from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Node
from torch.utils import _pytree as pytree

from tensorkiln._torch.nodes import value_of


class Editor:
    """Puts nodes in front of the one that they are to replace."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def call(self, operator: Any, *args: Any, **kwargs: Any) -> Node:
        fake_args, fake_kwargs = pytree.tree_map(value_of, (args, kwargs))
        mode = torch._guards.detect_fake_mode(pytree.tree_leaves(value_of(self.node)))
        assert mode is not None
        with mode, enable_python_dispatcher():
            result = operator(*fake_args, **fake_kwargs)
        return self.call_giving(result, operator, *args, **kwargs)

    def call_giving(self, result: object, operator: Any, *args: Any, **kwargs: Any) -> Node:
        with self.node.graph.inserting_before(self.node):
            added = self.node.graph.call_function(operator, args, kwargs)
        added.meta = {**self.node.meta, "val": result}
        added.meta.pop("unbacked_bindings", None)
        return added

    def replace(self, replacement: Node) -> None:
        self.node.replace_all_uses_with(replacement)
        self.node.graph.erase_node(self.node)
