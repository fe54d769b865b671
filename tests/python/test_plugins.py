"""Shared libraries that supply kernels and converters."""

import math
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from backends import Backend, assert_close
from custom_operators import (
    ROOT,
    build_plugin,
    compile_whole,
    control_operator,
    custom,
    onnx_model,
    tour_operator,
)
from test_cli import tensorkiln

import tensorkiln as tk

STRICT = ["-fPIC", "-Wall", "-Wextra", "-pedantic", "-Werror"]
EXAMPLE = ROOT / "examples/custom_kernel"
FLOAT16, BFLOAT16, FLOAT32 = 9, 10, 11  # These numbers must never change.


def build_kernels(library, *flags):
    return build_plugin(ROOT / "tests/plugins/kernels.c", library, "cc", "-std=c99", *flags)


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    return build_kernels(tmp_path_factory.mktemp("plugins") / "kernels.so", *STRICT)


@pytest.fixture(scope="module")
def converters(tmp_path_factory):
    library = tmp_path_factory.mktemp("plugins") / "converters.so"
    return build_plugin(
        ROOT / "tests/plugins/converters.cpp", library, "c++", "-std=c++20", *STRICT
    )


def scale_and_sum(key=None):
    return custom(
        lambda x, scale: (x * scale, x.sum(1)),
        "(Tensor x, float scale) -> (Tensor, Tensor)",
        key=key,
    )


@pytest.fixture(scope="module")
def model():
    key, operator = scale_and_sum()

    @tk.converter(key)
    def convert(graph, x, scale):
        outputs = [x, (x.dtype, x.shape[:1])]
        return graph.custom("c::scale_and_sum", [x], {"scale": scale}, outputs)

    def model(x):
        scaled, sums = operator(x.t().sin(), 3)
        return operator(scaled + 1, 0.5)[0], sums * 2

    return model


def test_a_kernel_with_several_results_serves_every_shape_and_thread(model, kernels):
    engine = compile_whole(model, torch.randn(3, 4), shapes={0: "2..40,2..40"}, plugins=[kernels])
    assert list(engine.requires) == ["c::scale_and_sum"]
    inputs = [torch.randn(2 + i, 40 - i) for i in range(32)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(engine, inputs)), list(map(model, inputs)))


def test_an_engine_file_names_its_kernel_and_loads_no_library(model, kernels, tmp_path):
    path = tmp_path / "net.kiln"
    compile_whole(model, torch.randn(3, 4), plugins=kernels).save(path)
    assert b"kernels.so" not in path.read_bytes()
    script = f"""
import pytest, numpy as np, tensorkiln as tk
with pytest.raises(tk.UnsupportedError, match="kernel 'c::scale_and_sum' for cpu.*plugins"):
    tk.load({str(path)!r})
engine = tk.load({str(path)!r}, plugins=["kernels.so"])
x = np.random.randn(3, 4).astype("float32")
np.testing.assert_allclose(engine(x)[1], np.sin(x).sum(0) * 2, atol=1e-5)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=kernels.parent)
    assert "--plugin" in tensorkiln("bench", path, status=1).stderr
    assert "c::scale_and_sum" in tensorkiln("inspect", path).stdout


def test_attributes_reach_the_kernel_through_the_engine_file(kernels, tmp_path):
    key, echo = custom(lambda x: x.new_zeros(20, dtype=torch.float64))
    it = [None, True, -(2**40), 0.1, [-math.inf, math.nan], 'é"\0']
    tk.converter(key)(
        lambda graph, x: graph.custom("c::echo", [x], {"it": it}, [("float64", [20])])
    )
    compile_whole(lambda x: echo(x), torch.randn(1), plugins=kernels, check=False).save(
        tmp_path / "e"
    )
    flat = [5, 0, 1, 1, 2, -(2**40), 3, 0.1, 5, 3, -math.inf, 3, math.nan, 4, *it[-1].encode()]
    np.testing.assert_array_equal(tk.load(tmp_path / "e")(np.zeros(1, "float32")), [*flat, 0, 0])


@pytest.mark.parametrize(
    ("dtype", "precision", "asked", "seen"),
    [
        (torch.float32, "fp16", None, FLOAT32),
        (torch.float16, None, None, FLOAT32),
        (torch.float16, None, "float16", FLOAT16),
        (torch.bfloat16, "fp32", torch.bfloat16, BFLOAT16),
    ],
)
def test_a_kernel_sees_float32_unless_it_asks_for_a_half_type(
    kernels, dtype, precision, asked, seen
):
    key, copy = custom(
        lambda x: (x.clone(), x.new_empty(3, dtype=torch.int64)), "(Tensor x) -> (Tensor, Tensor)"
    )

    @tk.converter(key)
    def convert(graph, x):
        outputs = [(asked or x.dtype, x.shape), ("int64", [3])]
        types = asked and [asked, "int64"]
        return graph.custom("c::copy", [x, x.shape[0]], None, outputs, input_dtypes=types)

    options = {"shapes": {0: "2..9"}, "plugins": kernels, "fallback": False}
    backend = Backend("plan", "cuda", precision, "cpu")
    engine = backend.compile(lambda x: copy(-x), torch.randn(3).to(dtype), **options)
    x = torch.randn(5).half().to(dtype)
    assert_close(engine(x), (-x, torch.tensor([seen, seen, 5])), 0)


def test_a_kernel_reports_errors(kernels):
    key, guard = custom(torch.clone)
    tk.converter(key)(lambda graph, x: graph.custom("c::fail_if_negative", [x], {}, [x]))
    engine = compile_whole(lambda x: guard(x), torch.ones(1), plugins=kernels)
    with pytest.raises(tk.InputError, match=r"it is \{negative\} %s\n.*test_plugins\.py"):
        engine(torch.tensor([-0.5]))
    with pytest.raises(tk.DeviceError, match="'c::fail_if_negative' failed: it gave no reason"):
        engine(torch.tensor([-2.0]))
    assert engine(torch.tensor([2.0])) == 2


def test_what_is_no_usable_plugin_is_refused(tmp_path):
    (tmp_path / "text.so").write_text("not a library")
    (tmp_path / "empty.c").write_text("int nothing;")
    cases = [
        (tmp_path / "absent.so", tk.InputError, "absent.so.*No such file"),
        ("libm.so.6", tk.InputError, "No such file"),  # The system's folders are not searched.
        (3, tk.InputError, "must be a path"),
        (tmp_path / "text.so", tk.FormatError, "cannot load the plugin.*text.so"),
        (build_plugin(tmp_path / "empty.c", tmp_path / "a.so", "cc"), tk.FormatError, "not a Tens"),
        (build_kernels(tmp_path / "b.so", "-fPIC", "-DVERSION=99"), tk.FormatError, "version 99"),
        (build_kernels(tmp_path / "c.so", "-fPIC", "-DBAD_TARGET"), tk.Error, "start.*got 'tpu'"),
    ]
    for plugin, error, message in cases * 2:
        with pytest.raises(error, match=message):
            tk.load(tmp_path / "unread.kiln", plugins=[plugin])


def test_a_converter_in_cpp_takes_arguments_or_declines(converters):
    _, swish = custom(
        lambda x, beta=1.0, twist=False, *, shift=0: x * torch.sigmoid(beta * x) + shift,
        "(Tensor x, float beta=1.0, bool twist=False, *, int shift=0) -> Tensor",
        key="kiln_plugin::swish",
    )
    options = {"plugins": [converters], "fallback": False}
    engine = compile_whole(lambda x: swish(x) * swish(x, 2.0, shift=3), torch.randn(3), **options)
    x = torch.randn(3)
    assert_close(engine(x), swish(x) * swish(x, 2.0, shift=3))
    with pytest.raises(tk.UnsupportedError, match="does not read the argument 'twist'"):
        tk.inspect(lambda x: swish(x, twist=True), x, **options)
    with pytest.raises(tk.UnsupportedError, match="its converter declined: too many axes"):
        tk.inspect(lambda x: swish(x), torch.randn(1, 2, 3), **options)


def test_a_converter_in_cpp_wins_over_ours(converters):
    def draw():
        return torch.randn(7, 13), torch.randn(3)

    engine = compile_whole(
        lambda x, y: (x.asinh(), y.asinh()), draw(), plugins=converters, check=False
    )
    x, y = draw()
    assert_close(engine(x, y), (-x, y.asinh()))


def test_a_converter_in_cpp_serves_the_command(converters, tmp_path):
    model, path = tmp_path / "net.onnx", tmp_path / "net.kiln"
    model.write_bytes(onnx_model("PluginScale", factor=2.5).SerializeToString())
    assert "com.example::PluginScale" in tensorkiln("build", model, "-o", path, status=1).stderr
    tensorkiln("build", model, "-o", path, "--target", "cpu", "--plugin", converters)
    x = torch.randn(3)
    assert_close(tk.load(path)(x), x * 2.5)
    assert "kiln_plugin::old (torch<2.3)" in tensorkiln("ops", "--plugin", converters).stdout


def test_the_graph_in_cpp_has_every_method(converters, kernels):
    _, tour = tour_operator("kiln_plugin::tour")
    _, control = control_operator("kiln_plugin::control")
    _, scaled = scale_and_sum("kiln_plugin::scale_and_sum")

    def model(x):
        return tour(x, [5, 7], torch.int32), control(x[:, 0, 0, 0]), scaled(x.flatten(1), 1.5)

    options = {"plugins": [converters, kernels], "fallback": False, "check": False}
    engine = compile_whole(model, torch.randn(3, 2, 4, 4), shapes={0: "2..5,2,4,4"}, **options)
    for x in torch.randn(4, 2, 4, 4) + 1, torch.randn(2, 2, 4, 4) - 2:
        assert_close(engine(x), model(x))


def test_a_converter_in_cpp_that_fails_is_reported(converters):
    schema = "(Tensor x, str how) -> Tensor"
    _, misbehave = custom(lambda x, how: x.clone(), schema, key="kiln_plugin::misbehave")
    _, old = custom(lambda x: x * 2, key="kiln_plugin::old")
    messages = {
        "throw": "its converter failed: out of ideas",
        "kind": "is read as a tensor",
        "axis": "graph.softmax: axis 7 is out of range",
        "compare": "with 3, and the answer varies",
        "count": "gives 2 results",
        "escape": "a block that has ended",
    }

    def model(x):
        return old(x), *(misbehave(x, how) for how in messages)

    with pytest.raises(tk.UnsupportedError) as caught:
        tk.inspect(model, torch.randn(3), shapes={0: "2..5"}, plugins=converters, fallback=False)
    for message in [*messages.values(), "only for torch<2.3 or for target cuda, torch>=2.3"]:
        assert message in str(caught.value)


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLE / "envelope.py"))


def test_the_example_runs_from_python_the_command_line_and_cpp(example, device, tmp_path):
    compiler = ["c++", *STRICT]
    if device == "cuda":
        nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
        compiler = [nvcc, "-x", "cu", "-arch=native", "-Xcompiler", "-fPIC"]
    plugin = build_plugin(EXAMPLE / "envelope.cpp", tmp_path / "libenvelope.so", *compiler)
    path = tmp_path / "net.kiln"
    example["main"](str(plugin), str(path), device)

    x = torch.randn(5, 70)
    np.save(tmp_path / "x.npy", x.numpy())
    tensorkiln("run", path, "--plugin", plugin, tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    assert_close(torch.from_numpy(np.load(tmp_path / "y.npy")), example["compress"](x))

    printed = tensorkiln(path, plugin, program="run_engine").stdout.split()[1:]
    expected = example["compress"](torch.arange(200.0).reshape(2, 100) / 200)[0, :10]
    assert_close(torch.tensor(list(map(float, printed))), expected)
