"""What the native target hands over."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence

Shape = Sequence[int]


@dataclasses.dataclass(frozen=True)
class Job:
    """One partition, and how it is to be built. It serves only for the call that it is given to."""

    write: Callable[[bytes], None]
    #: The name and type of each.
    inputs: Sequence[tuple[str, str]]
    outputs: Sequence[tuple[str, str]]
    #: For each input, its least, tuned and greatest shape.
    profiles: Sequence[tuple[Shape, Shape, Shape]]
    #: The names of the ONNX nodes, in order.
    nodes: Sequence[str]
    #: The names of the nodes whose results are FP32.
    fp32_nodes: Sequence[str]
    fp16: bool
    int8: bool
    tf32: bool
    strict_nan: bool
    workspace: int
    #: Such as "NVIDIA H100 (SM90)", or empty if there is none.
    gpu: str
    log_level: str

    def node_name(self, index: int) -> str:
        return self.nodes[index] if 0 <= index < len(self.nodes) else ""

    @contextlib.contextmanager
    def onnx_file(self) -> Iterator[str]:
        """A file, since weights of more than 2 GB can only lie beside one."""
        with tempfile.TemporaryDirectory(prefix="tensorkiln-") as folder:
            path = os.path.join(folder, "partition.onnx")
            self.write(os.fsencode(path))
            yield path
