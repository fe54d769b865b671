"""Small files that ask for huge things. Each is refused under a cap on memory and CPU time."""

import io
import json
import struct
import subprocess
import zipfile
from itertools import pairwise

import numpy as np
import onnx
import pytest
from engine_sections import read_sections, write_sections
from onnx_models import ints, parse
from test_cli import PROGRAMS

import tensorkiln as tk

MOST_BYTES = 1 << 30
MOST_SECONDS = 10
NODES = 1_000_000


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(*arguments, status=1):
    """The command's message. Past either cap it would say "out of memory", or be killed."""
    caps = f"ulimit -v {MOST_BYTES >> 10} -t {MOST_SECONDS}"
    command = ["bash", "-c", f'{caps}; exec "$@"', "-", PROGRAMS / "tensorkiln", *arguments]
    result = subprocess.run(
        [*command, "--target", "cpu"], capture_output=True, text=True, check=False
    )
    assert result.returncode == status, result.stderr
    return result.stderr


def graph(body, x="float[2]", **weights):
    return parse(f"g ({x} x) => (y) {{ {body} }}", **weights).SerializeToString()


def chain(step, count, x="float[2]", **weights):
    """`step` gives {b} from {a}."""
    names = ["x", *(f"v{i}" for i in range(count - 1)), "y"]
    return graph(" ".join(step.format(a=a, b=b) for a, b in pairwise(names)), x, **weights)


def functions(bodies):
    header = '<domain: "my", opset_import: ["" : 18, "my" : 1]>'
    text = " ".join(f"{header} F{i}(a) => (b) {{ {body} }}" for i, body in enumerate(bodies))
    model = parse(f"g (float[2] x) => (y) {{ y = my.F0(x) }} {text}", domains=["my"])
    return model.SerializeToString()


def field(number, content):
    """Of Protocol Buffers, whose own writer refuses deep messages."""
    length, rest = b"", len(content)
    while rest >= 128:
        length, rest = length + bytes([rest & 127 | 128]), rest >> 7
    return bytes([number << 3 | 2]) + length + bytes([rest]) + content


def nested_graphs(depth):
    inner = b""
    for _ in range(depth):
        inner = field(1, field(5, field(6, inner)))
    return graph("y = Relu(x)") + field(7, inner)


def sparse_weight():
    model = onnx.load_from_string(graph("y = Add(x, s)"))
    values = onnx.numpy_helper.from_array(np.float32([1]), "s")
    places = onnx.numpy_helper.from_array(ints(0))
    model.graph.sparse_initializer.append(
        onnx.helper.make_sparse_tensor(values, places, [2**30, 2])
    )
    return model.SerializeToString()


def folded(steps, **weights):
    """`steps` give c from constants alone."""
    return graph(f"{steps} t = ReduceSum<keepdims = 0>(c) y = Add(x, t)", **weights)


def doubling(count):
    steps = " ".join(f"c{i + 1} = Concat<axis = 0>(c{i}, c{i})" for i in range(count))
    return folded(f"{steps} c = Relu(c{count})", c0=np.ones(2, np.float32))


def costly_product():
    steps = "m = Expand(w, size) a = MatMul(m, m) c = MatMul(a, m)"
    return folded(steps, w=np.ones((1, 1), np.float32), size=ints(4096, 4096))


ONNX_FILES = {
    "axes of an input": (lambda: graph("y = Relu(x)", f"float{[1] * 33}"), "more than 32 axes"),
    "axes of a value": (
        lambda: chain("{b} = Unsqueeze({a}, zero)", 70, zero=ints(0)),
        "65 axes, and the limit is 64",
    ),
    "nodes": (
        lambda: graph("y = Relu(x)") + field(7, field(1, b"") * NODES),
        f"more than {NODES} nodes",
    ),
    "parts": (
        lambda: graph("y = Relu(x)") + field(7, field(13, b"") * 10 * NODES),
        "more than 10000000 names",
    ),
    "nested graphs": (lambda: nested_graphs(5000), "nested"),
    "recursion": (lambda: functions(["b = my.F0(a)"]), "call themselves"),
    "doubling functions": (
        lambda: functions(
            [*(f"t = my.F{i}(a) b = my.F{i}(t)" for i in range(1, 50)), "b = Identity(a)"]
        ),
        "more than 300000 nodes when written out",
    ),
    "overflow": (lambda: graph("y = Relu(x)", f"float{[2**31] * 3}"), "overflows 64 bits"),
    "sparse weight": (sparse_weight, "too large to be made dense"),
    "folded bytes": (lambda: doubling(40), "the constants that the model computes come to"),
    "folding steps": (costly_product, "the constants that the model computes take"),
    "split": (
        lambda: graph("s = SplitToSequence(x) y = SequenceLength(s)", f"float[{2**40}]"),
        "pieces, and the limit is 16384",
    ),
}


@pytest.mark.parametrize("name", ONNX_FILES)
def test_an_onnx_file(name, tmp_path):
    make, cause = ONNX_FILES[name]
    (tmp_path / "net.onnx").write_bytes(make())
    assert cause in refusal("build", "net.onnx", "-o", "net.kiln")


def test_the_formula_of_a_size(tmp_path):
    step = """{b}_ = MaxPool<kernel_shape = [1], strides = [2]>({a})
              {b} = Concat<axis = 2>({a}, {b}_)"""
    (tmp_path / "net.onnx").write_bytes(chain(step, 50, "float[1, 1, n]"))
    message = refusal("build", "net.onnx", "-o", "net.kiln", "--shape", "1,1,1..100")
    assert "the formula of a size grows beyond the limit" in message


def symbol(nodes):
    return b'{"heads": [[0, 0]], "nodes": [%b]}' % nodes


VARIABLE = b'{"op": "null", "name": "x", "inputs": []}'


def params(shape, count=1):
    array = struct.pack(f"<Iii{len(shape)}qiii", 0xF993FACA, 0, len(shape), *shape, 1, 0, 0)
    return struct.pack("<3Q", 0x112, 0, count) + array + bytes(64)


MXNET_FILES = {
    "nodes": (lambda: (symbol(b",".join([VARIABLE] * (NODES + 1))), b""), f"more than {NODES}"),
    "nesting": (lambda: (b'{"a":' * 100_000, b""), "nested too deeply"),
    "axes": (lambda: (symbol(VARIABLE), params([1] * 33)), "impossible number of axes"),
    "size": (lambda: (symbol(VARIABLE), params([2**40])), "cut short"),
    "overflow": (lambda: (symbol(VARIABLE), params([2**32] * 2)), "impossible shape"),
    "count": (lambda: (symbol(VARIABLE), params([16], 2**60)), "cut short"),
}


@pytest.mark.parametrize("name", MXNET_FILES)
def test_mxnet_files(name, tmp_path):
    make, cause = MXNET_FILES[name]
    for file, content in zip(("net-symbol.json", "net-0000.params"), make(), strict=True):
        (tmp_path / file).write_bytes(content)
    assert cause in refusal("build", "net-symbol.json", "--shape", "2", "-o", "net.kiln")


@pytest.fixture
def engine_file(tmp_path):
    tk.compile(parse("g (float[2] x) => (y) { y = Relu(x) }"), target="cpu").save("net.kiln")
    return tmp_path / "net.kiln"


def npy(shape):
    file = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_2_0(file, header)
    return file.getvalue() + bytes(8)


def npz(member, padding=0):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", member + bytes(padding))
    return file.getvalue()


ARRAY_FILES = {
    "axes": (lambda: npy((1,) * 65), "more than 64 axes"),
    "size": (lambda: npy((2**40,)), "truncated"),
    "overflow": (lambda: npy((2**32, 2**32)), "impossible shape"),
    "header": (lambda: b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "its header claims"),
    "packed size": (lambda: npz(npy((2**40,))), "truncated"),
    "packed padding": (lambda: npz(npy((2,)), 1 << 24), "bytes follow its array"),
}


@pytest.mark.parametrize("name", ARRAY_FILES)
def test_an_array_file(name, engine_file, tmp_path):
    make, cause = ARRAY_FILES[name]
    (tmp_path / "x.npy").write_bytes(make())
    assert cause in refusal("run", engine_file, "x.npy")


def with_input_shape(text, shape):
    content = json.loads(text)
    content["definitions"][0]["shape"] = [[0, size] for size in shape]
    return json.dumps(content).encode()


ENGINE_GRAPHS = {
    "axes": (lambda text: with_input_shape(text, [1] * 65), "65 axes, and the limit is 64"),
    "overflow": (lambda text: with_input_shape(text, [2**32] * 2), "overflows 64 bits"),
    "nesting": (lambda text: b"[" * 1_000_000, "nested more than"),
}


@pytest.mark.parametrize("name", ENGINE_GRAPHS)
def test_an_engine_file(name, engine_file):
    forge, cause = ENGINE_GRAPHS[name]
    manifest, text, *weights = read_sections(engine_file)
    write_sections(engine_file, [manifest, forge(text), *weights])
    assert cause in refusal("inspect", engine_file)


def test_a_shape_string(tmp_path):
    (tmp_path / "net.onnx").write_bytes(graph("y = Relu(x)", "float[n, m]"))
    build = ("build", "net.onnx", "-o", "net.kiln", "--shape")
    assert "overflows 64 bits" in refusal(*build, f"1..{2**40},1..{2**40}")
    assert "33 axes, and the limit is 32" in refusal(*build, ",".join("1" * 33), status=2)
