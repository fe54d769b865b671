"""What a stranger's file can name, and what it cannot make the process do."""

import collections
import dataclasses
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from backends import assert_kernels_compile
from engine_sections import read_sections, write_sections
from onnx_models import normal, parse
from test_cli import tensorkiln

import tensorkiln as tk
from tensorkiln import _allowed_operators, _fallback

# It would end a comment, a string, a line and an element, and climb out of a folder.
HOSTILE = '../MARK*/"\\\n#error MARK\n</script><MARK>'


def program(key, *args):
    call = {"op": key, "args": list(args), "kwargs": {}}
    return json.dumps({"inputs": 0, "calls": [call], "outputs": []})


@pytest.fixture
def split_file(tmp_path):
    """An engine that leaves one call to PyTorch."""
    path = tmp_path / "split.kiln"
    tk.compile(torch.tanh, torch.randn(3), keep_in_torch="aten::tanh", target="cpu").save(path)
    return path


def forge(path, section, old, new):
    sections = read_sections(path)
    assert old.encode() in sections[section]
    sections[section] = sections[section].replace(old.encode(), new.encode())
    write_sections(path, sections)


@pytest.mark.parametrize(
    "key",
    [
        "aten::from_file.default",
        "aten::save.default",
        "aten::_print.default",
        "aten::manual_seed.default",
        "aten::set_grad_enabled.default",
        "aten::add_.Tensor",
        "aten::add.out",
        "aten::_reshape_alias.default",
        "aten::_cufft_clear_plan_cache.default",
        "prim::PythonOp.default",
        "c10d::send.default",
        "debugprims::load_tensor.default",
        "image::read_file.default",
        "higher_order::cond",
    ],
)
def test_a_partition_may_not_call_everything(key):
    for text in (program(key), program(_fallback.ON_COPIES, {"operator": key})):
        with pytest.raises(tk.UnsupportedError, match="which an engine may not"):
            _fallback.load(text.encode(), "cpu")


@pytest.mark.parametrize(
    ("key", "error"),
    [
        ("aten::from_file.default", tk.UnsupportedError),
        ("os::system", tk.UnsupportedError),
        ("load_library::__self__.aten.from_file.default", tk.UnsupportedError),
        ("python::eval", tk.FormatError),
        ("python::attrgetter", tk.FormatError),
    ],
)
def test_a_forged_engine_is_refused_as_it_loads(split_file, key, error):
    forge(split_file, 1, "aten::tanh.default", key)
    with pytest.raises(error):
        tk.load(split_file)


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("pow", (9, 2**40)),
        ("mul", ([0], 2**40)),
        ("mod", ("%9999999d", 1)),
        ("round", (1, -(2**40))),
        ("sym_sum", ([[0], [0]], [])),
    ],
)
def test_arithmetic_on_sizes_cannot_fill_the_memory(name, operands):
    partition = _fallback.load(program(f"python::{name}", *operands).encode(), "cpu")
    with pytest.raises(tk.InputError, match="numbers that fit 64 bits"):
        partition([], 0)


def test_every_namespace_of_pytorch_has_been_judged():
    """A new one would pass for the user's own. This process has other tests' namespaces."""
    code = (
        "import torch, torchvision, torch._dynamo\n"
        "print(*{each.name.partition('::')[0] for each in torch._C._jit_get_all_schemas()})"
    )
    present = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    # Many are registered only by a later import.
    definition = re.compile(r'Library\(\s*"(\w+)",\s*"(?:DEF|FRAGMENT)"|_op\(\s*"(\w+)::')
    for path in Path(torch.__file__).parent.rglob("*.py"):
        if "testing" not in path.parts:
            code = re.sub(r'(?s)""".*?"""|#[^\n]*', "", path.read_text())
            present |= {"".join(names) for names in definition.findall(code)}
    judged = {*_allowed_operators.COMPUTING_NAMESPACES, *_allowed_operators.CLOSED_NAMESPACES}
    assert "aten" in present
    assert present - judged == set()


def forge_result(path, name, key="y"):
    manifest, *rest = read_sections(path)
    manifest = json.loads(manifest)
    structure = json.loads(manifest["call_structure"])
    record = {"kind": "record", "type": name, "keys": [key], "items": [{"kind": "tensor"}]}
    manifest["call_structure"] = json.dumps(structure | {"result": record})
    write_sections(path, [json.dumps(manifest).encode(), *rest])


def result_class(**members):
    return dataclasses.make_dataclass("Result", ["y"], namespace=members)


def nothing(*_):
    return None


@pytest.mark.parametrize(
    ("kind", "key", "is_made"),
    [
        (result_class(), "y", True),
        (collections.namedtuple("Result", "y"), "y", True),
        (collections.OrderedDict, "y", True),
        (result_class(), "__class__", False),
        (result_class(__del__=nothing), "y", False),
        (result_class(__new__=nothing), "y", False),
        (result_class(y=property(nothing, nothing)), "y", False),
        (type("Result", (tuple,), {"__match_args__": ("y",), "__init__": nothing}), "y", False),
        (collections.deque, "y", False),
    ],
)
def test_a_results_class_is_used_only_if_it_runs_nothing(
    split_file, monkeypatch, kind, key, is_made
):
    monkeypatch.setattr(collections, "Named", kind, raising=False)
    forge_result(split_file, "collections:Named", key)
    assert type(tk.load(split_file)(torch.zeros(3))) is (kind if is_made else tk.Output)


def test_loading_unpickles_imports_and_executes_nothing(split_file):
    forge_result(split_file, "this:Zen")
    tk.load(split_file)(torch.zeros(3))  # Python's own imports are over after this.

    events = []
    watched = {"pickle.find_class", "exec", "compile", "import", "os.system", "subprocess.Popen"}
    sys.addaudithook(lambda event, _: event in watched and events.append(event))
    try:
        result = tk.load(split_file)(torch.zeros(3))
        assert events == []
        pickle.loads(pickle.dumps(len))
        assert "pickle.find_class" in events
    finally:
        watched.clear()  # A hook cannot be removed.
    assert isinstance(result, tk.Output)
    assert "this" not in sys.modules


def test_an_array_of_pickled_objects_is_refused(tmp_path):
    tk.compile(torch.neg, torch.randn(1), target="cpu").save(tmp_path / "net.kiln")
    np.save(tmp_path / "x.npy", np.array([len], object))
    assert "pickle" in tensorkiln("run", tmp_path / "net.kiln", tmp_path / "x.npy", status=1).stderr


@pytest.fixture
def hostile_model():
    """Its nodes, values, weight and size all have such names."""
    text = "g (float[n, 8] x) => (y, z) { t = MatMul(x, w) y = Tanh(t) z = Softmax(y) }"
    model = parse(text, w=normal(8, 8))
    graph = model.graph
    for named in (*graph.input, *graph.output, *graph.initializer):
        named.name += HOSTILE
    for node in graph.node:
        node.name = node.op_type + HOSTILE
        node.input[:] = [name + HOSTILE for name in node.input]
        node.output[:] = [name + HOSTILE for name in node.output]
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    return model


def test_no_name_reaches_generated_cuda(hostile_model, tmp_path):
    options = {"target": "cuda", "tune": "none", "check": False, "cache_dir": tmp_path}
    assert_kernels_compile(tk.compile(hostile_model, shapes={0: "1..4,8"}, **options), 90)
    kernels = list((tmp_path / "kernels").iterdir())
    assert kernels
    assert not any(b"MARK" in each.read_bytes() for each in kernels)


def test_names_stay_text_on_pages_and_never_name_files(hostile_model, tmp_path, monkeypatch):
    folder = tmp_path / "inner"
    folder.mkdir()
    monkeypatch.chdir(folder)
    (folder / "net.onnx").write_bytes(hostile_model.SerializeToString())
    np.save("x.npy", normal(2, 8))
    tensorkiln("build", "net.onnx", "--shape", "1..4,8", "--target", "cpu", "-o", "net.kiln")
    tensorkiln("run", "net.kiln", "x.npy", "-o", "results.npz")
    tensorkiln("export", "net.kiln", "-o", "again.onnx")
    tensorkiln("inspect", "net.kiln", "--html", "page.html")

    written = {"inner", "net.onnx", "x.npy", "net.kiln", "results.npz", "again.onnx", "page.html"}
    assert {path.name for path in tmp_path.rglob("*")} == written
    assert list(np.load("results.npz")) == ["y" + HOSTILE, "z" + HOSTILE]
    page = (folder / "page.html").read_text()
    assert "MARK" in page
    assert "<MARK" not in page


def test_a_name_that_an_archive_would_cut_short_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = parse("g (float[2] x) => (y, z) { y = Relu(x) z = Neg(x) }")
    for node, output in zip(model.graph.node, model.graph.output, strict=True):
        output.name = node.output[0] = f"same\0{output.name}"
    tk.compile(model, target="cpu", check=False).save("net.kiln")
    np.save("x.npy", normal(2))
    assert "NUL" in tensorkiln("run", "net.kiln", "x.npy", "-o", "y.npz", status=1).stderr
    assert not Path("y.npz").exists()


def test_names_need_not_be_utf8(tmp_path):
    model = parse("g (float[2] xxxx) => (y) { y = Relu(xxxx) }")
    model.graph.node[0].name = "xxxx"
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString().replace(b"xxxx", b"caf\xe9"))
    name = b"caf\xe9".decode(errors="surrogateescape")
    tk.compile(tmp_path / "net.onnx", target="cpu", check=False).save(tmp_path / name)
    engine = tk.load(tmp_path / name)
    assert name in str(engine.plan)
    assert engine.run({name: np.float32([-1, 2])})["y"].tolist() == [0, 2]
