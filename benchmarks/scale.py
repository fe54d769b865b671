"""How the time and memory of a build grow with the nodes of a graph, and with its weights.

Each figure comes from a new process. Those of the graphs are processor time on one thread, with a
stack of 256 kB. Results are held against ONNX Runtime's.
"""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

import tensorkiln as tk

T = TypeVar("T")
WIDTH = 16
SIDE = 4096


class Writer:
    """An ONNX graph with one input "x", whose values are all of one shape."""

    def __init__(self, nodes: int) -> None:
        self._wanted = nodes
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self._random = np.random.default_rng(0)

    def has_room(self, share: float = 1) -> bool:
        return len(self._nodes) < self._wanted * share

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, array: np.ndarray[Any, Any]) -> str:
        self._weights.append(numpy_helper.from_array(array, f"w{len(self._weights)}"))
        return self._weights[-1].name

    def weight(self, *shape: int) -> str:
        return self.constant(self._random.normal(0, 0.15, shape).astype(np.float32))

    def layer(self, x: str) -> str:
        product = self.node("MatMul", x, self.weight(WIDTH, WIDTH))
        return self.node("Tanh", self.node("Add", product, self.weight(WIDTH)))

    def finish(self, *outputs: str) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [4, WIDTH])
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, "g", [x], results, self._weights)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def chain(nodes: int) -> onnx.ModelProto:
    writer, x = Writer(nodes), "x"
    while writer.has_room():
        x = writer.node("Sub", "x", writer.layer(x))
    return writer.finish(x)


def elementwise_chain(nodes: int) -> onnx.ModelProto:
    """Nothing ends a fused group, and every node but the last is of one kind."""
    writer, x = Writer(nodes), "x"
    while writer.has_room():
        x = writer.node("Sub", x, writer.weight(WIDTH))
    return writer.finish(x)


def chain_of_branches(nodes: int) -> onnx.ModelProto:
    """The host decides at every sixth node."""
    writer, x = Writer(nodes), "x"
    zero = writer.constant(np.zeros((), np.float32))
    while writer.has_room(4 / 6):
        total = writer.node("ReduceSum", x, keepdims=0)
        bodies = {
            side: helper.make_graph(
                [helper.make_node(operator, [x], [f"{side}{x}"])],
                side,
                [],
                [helper.make_empty_tensor_value_info(f"{side}{x}")],
            )
            for side, operator in (("then_branch", "Neg"), ("else_branch", "Tanh"))
        }
        chosen = writer.node("If", writer.node("Greater", total, zero), **bodies)
        x = writer.node("Max", chosen, "x")
    return writer.finish(x)


def wide(nodes: int, join: str) -> onnx.ModelProto:
    """Branches that all start at the input, and whose results are all alive at once."""
    writer, ends = Writer(nodes), []
    while writer.has_room():
        ends.append(writer.layer("x"))
    if join == "outputs":
        return writer.finish(*ends)
    if join == "Concat":
        return writer.finish(writer.node("Softmax", writer.node("Concat", *ends, axis=1)))
    return writer.finish(writer.node(join, *ends))


def wide_projections(nodes: int) -> onnx.ModelProto:
    """Matmuls of one input, which are merged into one."""
    writer, ends = Writer(nodes), []
    while writer.has_room():
        ends.append(writer.node("Transpose", writer.node("MatMul", "x", writer.weight(WIDTH, 2))))
    return writer.finish(writer.node("Concat", *ends, axis=0))


GRAPHS: dict[str, Callable[[int], onnx.ModelProto]] = {
    "chain": chain,
    "elementwise chain": elementwise_chain,
    "chain of branches": chain_of_branches,
    "wide, concatenated": functools.partial(wide, join="Concat"),
    "wide, maximum": functools.partial(wide, join="Max"),
    "wide, all outputs": functools.partial(wide, join="outputs"),
    "wide, projections": wide_projections,
}
STAGES = ("Build", "Run", "Save", "Load", "Print the plan", "Export", "Plan for CUDA")


def status_bytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


def on_a_small_stack(function: Callable[..., T], *arguments: object) -> T:
    previous = threading.stack_size(256 * 1024)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function, *arguments).result()
    finally:
        threading.stack_size(previous)


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def through_every_stage(path: Path, x: Any) -> tuple[list[float], int, list[Any]]:
    """The seconds of each of STAGES, the bytes that the build takes, and the results."""
    seconds = []

    def timed(function: Callable[..., T], *arguments: object, **options: object) -> T:
        start = time.process_time()
        result = function(*arguments, **options)
        seconds.append(time.process_time() - start)
        return result

    before = status_bytes("VmRSS")
    engine = timed(tk.compile, path, target="cpu", threads=1, check=False)
    peak = status_bytes("VmHWM") - before
    timed(engine, x)
    timed(engine.save, path.with_suffix(".kiln"))
    loaded = timed(tk.load, path.with_suffix(".kiln"), threads=1)
    timed(str, engine.plan)
    timed(tk.export_onnx, path, path.with_name("exported.onnx"))
    timed(tk.inspect, path, target="cuda", precision="fp16")
    return seconds, peak, list(loaded.run({"x": x}).values())


def run_reference(path: Path, x: Any) -> list[Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    return list(onnxruntime.InferenceSession(path, options).run(None, {"x": x}))


def assert_agree(ours: list[Any], theirs: list[Any]) -> None:
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-4 * np.abs(other).max())


def measure_graphs(names: list[str], sizes: list[int], folder: Path) -> None:
    print_row("Graph", "Nodes", *(f"{stage}, s" for stage in STAGES), "Build, MB")
    print_row(*["---"] * (len(STAGES) + 3))
    x = np.random.default_rng(1).standard_normal((4, WIDTH), np.float32)
    path = folder / "graph.onnx"
    for name in names:
        for nodes in sizes:
            onnx.save(GRAPHS[name](nodes), path)
            seconds, peak, results = in_new_process(on_a_small_stack, through_every_stage, path, x)
            print_row(name, f"{nodes:,}", *(f"{s:.2f}" for s in seconds), f"{peak / 1e6:.0f}")
            assert_agree(results, run_reference(path, x))


def write_large_model(path: Path, gigabytes: float) -> int:
    """Layers of 4096 x 4096, each with a scale to fold into it. Gives the bytes of its weights."""
    random = np.random.default_rng(0)
    nodes, weights, x = [], [], "x"
    with path.with_suffix(".data").open("wb") as data:
        for layer in range(round(gigabytes * 1e9 / (4 * SIDE * SIDE))):
            matrix = onnx.TensorProto(name=f"w{layer}", data_type=1, dims=[SIDE, SIDE])
            matrix.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": Path(data.name).name, "offset": data.tell(), "length": 4 * SIDE**2}
            for key, value in place.items():
                matrix.external_data.add(key=key, value=str(value))
            (random.random((SIDE, SIDE), np.float32) - 0.5).tofile(data)
            factors = random.uniform(0.04, 0.06, SIDE).astype(np.float32)
            weights += [matrix, numpy_helper.from_array(factors, f"s{layer}")]
            nodes += [
                helper.make_node("MatMul", [x, f"w{layer}"], [f"p{layer}"]),
                helper.make_node("Mul", [f"p{layer}", f"s{layer}"], [f"q{layer}"]),
                helper.make_node("Tanh", [f"q{layer}"], [x := f"y{layer}"]),
            ]
        size = data.tell()
    given = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [4, SIDE])
    graph = helper.make_graph(
        nodes, "g", [given], [helper.make_empty_tensor_value_info(x)], weights
    )
    opsets = [helper.make_opsetid("", 18)]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), path)
    return size


def use_large_model(action: str, path: Path, x: Any) -> tuple[float, int, int]:
    """Seconds, the most resident bytes that it adds, and those that no file backs in the end."""
    saved = path.with_suffix(".kiln")
    if action == "Build from PyTorch and run":
        model, example = large_pytorch_model(path, x)
    before, own, start = status_bytes("VmRSS"), status_bytes("RssAnon"), time.perf_counter()
    if action == "Build from ONNX, run and save":
        engine = tk.compile(path, target="cpu", threads=1)
        engine.save(saved)
    elif action == "Build from PyTorch and run":
        engine = tk.compile(model, example, threads=1)
    else:
        engine = tk.load(saved, threads=1)
        assert saved.name in Path("/proc/self/maps").read_text()
    assert_agree([engine(x)], [np.load(path.with_suffix(".npy"))])
    seconds = time.perf_counter() - start
    return seconds, status_bytes("VmHWM") - before, status_bytes("RssAnon") - own


def large_pytorch_model(path: Path, x: Any) -> tuple[Any, Any]:
    """The same layers, and an example."""
    import torch

    layers: list[torch.nn.Module] = []
    weights = onnx.load(path, load_external_data=False).graph.initializer
    with path.with_suffix(".data").open("rb") as data:
        for factors in weights[1::2]:
            linear = torch.nn.Linear(SIDE, SIDE, bias=False)
            linear.weight.data.numpy()[:] = np.fromfile(data, "f", SIDE**2).reshape(SIDE, SIDE).T
            scaling = torch.nn.BatchNorm1d(SIDE)
            scaling.weight.data = torch.tensor(numpy_helper.to_array(factors))
            scaling.weight.data *= (1 + scaling.eps) ** 0.5
            layers += [linear, scaling, torch.nn.Tanh()]
    example = torch.randn(x.shape)
    tk.compile(torch.nn.Tanh().eval(), example)  # So that what PyTorch imports does not count.
    return torch.nn.Sequential(*layers).eval(), example


def measure_large_model(gigabytes: float, folder: Path) -> None:
    path = folder / "large.onnx"
    size = write_large_model(path, gigabytes)
    x = np.random.default_rng(1).standard_normal((4, SIDE), np.float32)
    np.save(path.with_suffix(".npy"), in_new_process(run_reference, path, x)[0])
    print_row(f"{size / 1e9:.2f} GB of weights", "Wall time, s", "Peak", "Not mapped, at the end")
    print_row(*["---"] * 4)
    for action in ("Build from ONNX, run and save", "Load and run", "Build from PyTorch and run"):
        seconds, peak, own = in_new_process(use_large_model, action, path, x)
        print_row(action, f"{seconds:.1f}", f"{peak / size:.2f}x", f"{own / size:.2f}x")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="*", choices=list(GRAPHS), default=list(GRAPHS))
    parser.add_argument("--nodes", nargs="+", type=int, default=[2_000, 20_000])
    parser.add_argument("--gigabytes", type=float, default=3, help="0 leaves the large model out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.graphs:
            measure_graphs(options.graphs, options.nodes, Path(folder))
        if options.gigabytes:
            measure_large_model(options.gigabytes, Path(folder))


if __name__ == "__main__":
    main()
