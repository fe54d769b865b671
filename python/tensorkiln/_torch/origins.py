"""The user's calls, and how a node of the graph refers to the one that it came from."""

import contextlib
import contextvars
import dataclasses
import inspect
import linecache
import os
import re
import traceback
from types import TracebackType

import torch
from torch.fx import Graph, GraphModule, Node

import tensorkiln
from tensorkiln._sources import remember_running_file

_INTERNAL = tuple(os.path.dirname(str(each.__file__)) + os.sep for each in (torch, tensorkiln))
_FRAME = re.compile(r'File "(.+)", line (\d+), in (\S+)(?:\n +(?!File ")(\S.*))?')
_LABEL = "tensorkiln_origin"


def is_users(file: str) -> bool:
    return not file.startswith((*_INTERNAL, contextlib.__file__, "<eval_with_key>"))


@dataclasses.dataclass(frozen=True)
class Place:
    file: str = ""
    line: int = 0
    function: str = ""
    source: str = ""

    @classmethod
    def at(cls, file: str, line: int, function: str) -> "Place":
        remember_running_file(file)
        return cls(file, line, function, linecache.getline(file, line).strip())

    @classmethod
    def of_caller(cls) -> "Place":
        """The user's innermost line on this thread's stack."""
        for frame, line in traceback.walk_stack(inspect.currentframe()):
            if is_users(frame.f_code.co_filename):
                return cls.at(frame.f_code.co_filename, line, frame.f_code.co_name)
        return cls()

    @classmethod
    def of_node(cls, node: Node) -> "Place":
        """The user's innermost line among those that PyTorch stored with a node."""
        frames = _FRAME.findall(node.meta.get("stack_trace") or "")
        frames = [frame for frame in frames if is_users(frame[0])] or frames
        if not frames:
            return cls()
        file, line, function, source = frames[-1]
        return cls(file, int(line), function, source.strip())

    @classmethod
    def of_failure(cls, trace: TracebackType | None) -> "Place | None":
        """The user's innermost line in a traceback."""
        for frame in reversed(traceback.extract_tb(trace)):
            is_exports_wrapper = (frame.filename, frame.name) == ("<string>", "<lambda>")
            if is_users(frame.filename) and not is_exports_wrapper:
                return cls.at(frame.filename, frame.lineno or 0, frame.name)
        return None

    def __str__(self) -> str:
        if not self.file:
            return "an unknown line"
        return f"{self.file}:{self.line}, in {self.function}" + f": {self.source}" * bool(
            self.source
        )


#: The user's line, while a graph that was traced from it is run in place of their code.
TRACED_PLACE = contextvars.ContextVar[Place | None]("traced_place", default=None)


@dataclasses.dataclass(frozen=True)
class Origin:
    #: As the user knows it: "torch.nn.Conv2d.forward".
    call: str
    #: The path of the module that was running.
    module: str
    place: Place

    def record(self, supported: bool) -> str:
        """The call's record in the trace."""
        place = self.place
        status = "converter available" if supported else "no converter available"
        lines = [
            "",
            f"Found '{self.call}' ({status}) in function '{place.function or '<unknown>'}:'",
            f"{place.file or '<unknown>'}: {place.line}",
        ]
        return "\n".join([*lines, f">   {place.source}"] if place.source else lines)


def label(node: Node, origin: int) -> None:
    # PyTorch copies "custom" to the nodes that this one is decomposed into.
    node.meta["custom"] = {**node.meta.get("custom", {}), _LABEL: origin}


def origin_of(node: Node) -> int:
    """An index of the capture's origins, or -1."""
    return int(node.meta.get("custom", {}).get(_LABEL, -1))


def origin_being_traced() -> int:
    """That of the node which PyTorch is decomposing."""
    return int(torch.fx.traceback.get_current_meta().get("custom", {}).get(_LABEL, -1))


def label_bodies(graph: Graph, origin: int | None = None) -> None:
    """The nodes of a branch or a loop get the origin of the call that runs them."""
    for node in graph.nodes:
        if origin is not None:
            label(node, origin)
        for operand in node.all_input_nodes:
            body = operand.op == "get_attr" and getattr(graph.owning_module, str(operand.target))
            if isinstance(body, GraphModule):
                label_bodies(body.graph, origin_of(node))
