"""`verify` and `check=True`: planted faults are found and named, and right engines pass."""

import inspect
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from backends import BACKENDS, Net, randomized
from custom_operators import custom
from onnx_models import normal, parse
from test_cli import command
from torch import nn

import tensorkiln as tk

RECORDED = Path(__file__).parents[1] / "mxnet" / "recorded"
HALF = [pytest.param(BACKENDS[2], id="plan"), pytest.param(BACKENDS[4], marks=pytest.mark.gpu)]


class Block(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.conv = nn.Conv2d(8, 8, 3, padding=1)
        self.norm = nn.BatchNorm2d(8)
        self.activation = activation
        self.gain = 1.0

    def forward(self, x):
        y = self.activation(self.norm(self.conv(x)))
        y = y * self.gain
        return torch.tanh(x + F.avg_pool2d(y, 3, 1, 1))


def deep_model(activations=None, depth=12):
    blocks = [Block((activations or {}).get(index, F.silu)) for index in range(depth)]
    head = [nn.Flatten(), nn.Linear(8 * 6 * 7, 5)]
    return randomized(nn.Sequential(*blocks, *head))


def images(batch=2):
    return torch.randn(batch, 8, 6, 7)


def line_with(text):
    lines, first = inspect.getsourcelines(Block)
    return first + next(index for index, line in enumerate(lines) if text in line)


def with_wrong_converter(beta):
    """SiLU, whose converter has a slope that is a little off."""
    key, operator = custom(lambda x: F.silu(x))
    tk.converter(key)(lambda graph, x: graph.mul(x, graph.sigmoid(graph.mul(x, beta))))
    return operator


def test_a_right_deep_model_passes_at_every_kernel(backend):
    model = deep_model()
    engine = backend.compile(model, images(), shapes={0: "1..4,8,6,7"})
    report = tk.verify(engine, model, images(3))
    assert (report.ok, report.first_divergence, report.first_non_finite) == (True, None, None)
    assert (report.reference, report.self_check) == ("PyTorch", False)
    assert len(report.operators) >= 24
    fused = report.operators[0]
    assert "conv+" in fused.kernel
    assert [call.module for call in fused.group][:2] == ["0.conv", "0.norm"]
    assert (fused.inherited, fused.precision) == (0, backend.precision)
    assert all(0 < each.tolerance < 5e-3 for each in report.operators)
    assert report.operators[-1].inherited > 0
    assert json.loads(report.json)["ok"] is True
    assert str(report).endswith(
        f"agrees with PyTorch; {len(report.operators)} values were compared."
    )


def test_a_wrong_converter_is_named_and_what_follows_only_inherits(backend, tmp_path):
    model = deep_model({7: with_wrong_converter(1.2 if backend.precision == "fp16" else 1.002)})
    engine = backend.compile(model, images())
    report = tk.verify(engine, model, images(), reproducer=tmp_path / "piece")
    found = report.first_divergence
    assert not report.ok
    assert (found.cause, found.module) == ("converter", "7")
    assert (found.file, found.line) == (__file__, line_with("self.activation("))
    assert "kiln_test" in found.operator
    assert [call.module for call in found.group][:2] == ["7.conv", "7.norm"]
    assert f"test_verify.py:{found.line}, in forward: y = self.activation(" in str(report)

    (fault,) = [index for index, each in enumerate(report.operators) if each.at_fault]
    after = report.operators[fault + 1]
    assert after.made < after.tolerance
    assert after.inherited > 3 * after.made

    # The reproducer is that one call, and fails by itself.
    piece = tk.load(report.reproducer / "piece.kiln", target="cpu")
    assert not any("conv" in step for step in piece.plan.steps)
    values = np.load(report.reproducer / "values.npz")
    np.testing.assert_allclose(values["output"], F.silu(torch.tensor(values["input0"])), atol=1e-6)
    assert not tk.verify(piece, None, reference=report.reproducer / "values.npz").ok
    onnx.checker.check_model(report.reproducer / "piece.onnx")


def test_every_fault_is_found_and_a_self_check_says_that_it_finds_none_of_them(tmp_path):
    model = deep_model({2: with_wrong_converter(1.1), 4: with_wrong_converter(0.9)}, depth=6)
    tk.compile(model, images(), check=False).save(tmp_path / "net.kiln")
    engine = tk.load(tmp_path / "net.kiln")
    report = tk.verify(engine, model, images())
    assert [each.module for each in report.operators if each.at_fault] == ["2", "4"]

    own = tk.verify(engine, model, images(), "self")
    assert (own.ok, own.self_check) == (True, True)
    assert "Self-check OK" in str(own)

    outputs_only = tk.verify(engine, model, images().requires_grad_() * 1, model)
    assert outputs_only.first_divergence.cause == "unknown"
    assert "Only the outputs were compared" in str(outputs_only)


@pytest.mark.parametrize("fill", [-1e4, -1e9, torch.finfo(torch.float32).min])
def test_a_finite_mask_hides_no_fault(fill, capfd):
    def masked(activation):
        return Net(lambda net, x, mask: activation(net.f(x)) + mask * fill, f=nn.Linear(9, 9))

    inputs = torch.randn(4, 9), (torch.arange(9) > 5).float()
    right, wrong = masked(F.silu), masked(with_wrong_converter(1.1))
    assert tk.verify(tk.compile(right, inputs), right, inputs).ok
    assert "disagree" not in capfd.readouterr().err
    engine = tk.compile(wrong, inputs)
    assert "disagree" in capfd.readouterr().err
    assert tk.verify(engine, wrong, inputs).first_divergence.cause == "converter"
    with pytest.raises(AssertionError, match="is wrong in"):
        tk.testing.assert_close(engine(*inputs), wrong(*inputs))


def test_an_engine_of_other_weights_is_wrong_only_in_its_optimised_graph():
    model = deep_model(depth=4)
    engine = tk.compile(model, images(), check=False)
    model[2].norm.running_mean[3] += 0.1
    found = tk.verify(engine, model, images()).first_divergence
    assert found.cause == "pass"
    assert "2.norm" in [call.module for call in found.group]


@pytest.mark.parametrize("half", HALF)
def test_the_first_overflow_is_named(half, tmp_path):
    """Each layer doubles the values, so the input's size decides which is the first to overflow."""
    model = nn.Sequential(*(nn.Sequential(nn.Linear(8, 8), nn.ReLU()) for _ in range(10))).eval()
    for layer in model:
        layer[0].weight.data = 2 * torch.eye(8)[torch.randperm(8)]
    engine = half.compile(model, torch.randn(4, 8))
    assert tk.verify(engine, model, torch.rand(4, 8)).ok
    report = tk.verify(engine, model, torch.rand(4, 8) + 1500, reproducer=tmp_path)
    found, first = report.first_divergence, report.first_non_finite
    assert (found.cause, found.module) == ("overflow", "5.0")
    assert (first.kind, first.module, first.in_reference) == ("overflow", "5.0", False)
    assert first.largest == pytest.approx(1500 * 2**6, 0.01)
    assert sum(each.at_fault for each in report.operators) == 1
    piece = tk.load(tmp_path / "piece.kiln", target="cpu")
    assert np.isinf(piece(np.load(tmp_path / "values.npz")["input0"])).any()


@pytest.mark.parametrize("half", HALF)
def test_an_underflow_is_named(half):
    model = deep_model(depth=3)
    model[1].gain = 1e-7
    found = tk.verify(half.compile(model, images()), model, images()).first_divergence
    assert (found.cause, found.line) == ("underflow", line_with("y * self.gain"))


def test_a_nan_of_the_models_own_is_reported_and_no_fault():
    def model(x):
        return (x.sum(1).log().cumsum(0) + 1).flip(0)

    x = -torch.rand(3, 4)
    report = tk.verify(tk.compile(model, x), model, x)
    assert report.ok
    assert (report.first_non_finite.kind, report.first_non_finite.in_reference) == ("nan", True)


@pytest.mark.parametrize("half", HALF)
def test_the_tolerance_grows_where_rounding_is_amplified(half):
    def body(net, x):
        y = net.linear(x)
        return y - y.mean(1, keepdim=True), net.scores(x).argmax(1)

    model = Net(body, linear=nn.Linear(16, 16), scores=nn.Linear(16, 200))
    model.linear.bias.data += 100
    report = tk.verify(half.compile(model, torch.randn(4000, 16)), model, torch.randn(4000, 16))
    assert report.ok
    centred, classes = report.outputs
    assert 1e-2 < centred.error < centred.tolerance
    assert 0 < classes.error < classes.tolerance < 0.1


def test_a_half_models_tolerance_counts_pytorchs_own_rounding():
    model = deep_model(depth=2).bfloat16()
    engine = tk.compile(model, images().bfloat16(), check=False)
    measured = tk.verify(engine, model, images().bfloat16())
    assumed = tk.verify(engine, model, images().bfloat16(), "self")
    assert (measured.ok, assumed.ok) == (True, True)
    assert measured.operators[0].tolerance > assumed.operators[0].tolerance == 8 * 2**-8


def test_a_result_that_the_capture_lost_is_blamed_on_it():
    def model(x):
        return x.cos() if torch.compiler.is_exporting() else x.sin()

    x = torch.randn(5)
    assert (
        tk.verify(tk.compile(model, x, check=False), model, x).first_divergence.cause == "capture"
    )


def test_values_are_compared_across_barriers(device):
    _, left_to_pytorch = custom(lambda x: x.cumsum(0))
    wrong = with_wrong_converter(1.5)

    def model(x, *, activation):
        y = left_to_pytorch(x.softmax(1)) - 1
        return activation(y[y > 0]).cumsum(0), x.mul_(2)

    x = torch.randn(9, 4, device=device)
    for activation in (F.silu, wrong):

        def bound(x, activation=activation):
            return model(x, activation=activation)

        engine = tk.compile(bound, x, check=False, log_level="error", min_partition=1)
        before = x.clone()
        report = tk.verify(engine, bound, x)
        assert torch.equal(x, before)
        assert len(report.operators) >= 4
        cause = report.first_divergence and report.first_divergence.cause
        assert cause == (None if activation is F.silu else "converter")


def test_bad_arguments_are_named():
    model = nn.Linear(3, 2).eval()
    x = torch.randn(1, 3)
    engine = tk.compile(model, x, check=False)
    for arguments, message in [
        ((model, model, x), "engine must come from compile or load"),
        ((engine, model, torch.randn(2, 3)), r"expected shape \[1, 3\]"),
        ((engine, model, "x"), "expected a torch tensor or a NumPy array"),
        ((engine, lambda x: (x, x), x), "was not built from this model"),
        ((engine, model, x, {"y": x, "z": x}), "no array for the output 'output'"),
        ((engine, model, x, {"input": x + 1, "output": x}), "'input' differs from that of"),
        ((engine, model, x, "absent.npz"), "absent.npz"),
    ]:
        with pytest.raises(tk.InputError, match=message):
            tk.verify(*arguments)


# ONNX. The fault is a converter for one of ONNX Runtime's own operators.


@tk.converter("com.microsoft::QuickGelu", versions={"opset": "<2"})
def _quick_gelu(graph, x, *, alpha):
    if alpha != 2:
        raise tk.Decline("only the tests of verify have this slope")
    return graph.mul(x, graph.sigmoid(x))  # It forgets alpha.


def onnx_model(wrong_at=None, depth=10):
    nodes = [
        f"p{i} = MatMul(x{i}, w{i}) a{i} = "
        + (f"com.microsoft.QuickGelu<alpha=2.0>(p{i})" if i == wrong_at else f"Tanh(p{i})")
        + f" x{i + 1} = Add(x{i}, a{i})"
        for i in range(depth)
    ]
    weights = {f"w{i}": normal(16, 16) / 4 for i in range(depth)}
    text = f"g (float[n, 16] x0) => (float[n, 16] x{depth}) {{ {' '.join(nodes)} }}"
    return parse(text, domains=["com.microsoft"], **weights)


def test_onnx_runtime_is_the_other_side_for_an_onnx_file(tmp_path):
    path = tmp_path / "wrong.onnx"
    onnx.save(onnx_model(6), path, save_as_external_data=True, size_threshold=0)
    engine = tk.compile(path, shapes={"x0": "1..4,16"}, target="cpu", check=False)
    report = tk.verify(engine, path, normal(3, 16))
    found = report.first_divergence
    assert (report.reference, report.self_check) == ("ONNX Runtime", False)
    assert (found.operator, found.module) == ("com.microsoft::QuickGelu", "a6")
    assert (found.cause, found.file) == ("converter", str(path))

    before = tk.compile(path, normal(3, 16), outputs="x6", target="cpu", check=False)
    report = tk.verify(before, path, {"x0": normal(3, 16)})
    assert (report.ok, len(report.operators)) == (True, 6)


def test_without_onnx_runtime_it_is_a_self_check(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    model = onnx_model(depth=2)
    report = tk.verify(tk.compile(model, normal(3, 16), output_names="y"), model, normal(3, 16))
    assert (report.ok, report.self_check) == (True, True)
    assert "onnxruntime is not installed" in str(report)


def test_check_compares_an_onnx_file_at_the_examples_and_the_ends(capfd):
    options = {"inputs": normal(2, 16), "shapes": {"x0": "n=1..4,16"}}
    tk.compile(onnx_model(), **options)
    tk.compile(onnx_model(6), **options, check=False)
    assert capfd.readouterr().err == ""
    tk.compile(onnx_model(6), **options)
    warnings = capfd.readouterr().err.splitlines()
    for line, where in zip(warnings, ("", " at n=1", " at n=4"), strict=True):
        assert f"ONNX Runtime disagree for the examples{where}: 'x10' has a relative error" in line


# MXNet, with what `record_mxnet.py` wrote for tests/mxnet/record.py.


@pytest.fixture
def mxnet_files(tmp_path, monkeypatch):
    for name in ("gluon-symbol.json", "gluon-0000.params", "gluon-values.npz"):
        shutil.copy(RECORDED / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "gluon-symbol.json"


SHAPES = {"data0": "1..2,3,6,5", "data1": "1..2,4"}
SHAPE_OPTIONS = [part for name in SHAPES for part in ("--shape", f"{name}={SHAPES[name]}")]


def misread_epsilon(symbol):
    """As if the converter of BatchNorm got one attribute wrong."""
    graph = json.loads(symbol.read_text())
    (node,) = [node for node in graph["nodes"] if node["op"] == "BatchNorm"]
    node["attrs"]["eps"] = "0.1"
    symbol.write_text(json.dumps(graph))
    return node["name"]


def test_a_recording_is_the_other_side_for_mxnet(mxnet_files, capfd):
    engine = tk.compile(mxnet_files, shapes=SHAPES, log_level="info")
    assert "checked against the unoptimised model (a self-check)" in capfd.readouterr().err
    report = tk.verify(engine, mxnet_files, reference="gluon-values.npz")
    assert (report.ok, report.self_check, report.notes) == (True, False, [])
    recorded = np.load("gluon-values.npz")
    assert tk.verify(engine, mxnet_files, (recorded["data0"], recorded["data1"])).self_check

    name = misread_epsilon(mxnet_files)
    engine = tk.compile(mxnet_files, shapes=SHAPES)
    found = tk.verify(engine, mxnet_files, reference=recorded).first_divergence
    assert (found.operator, found.module, found.cause) == ("mxnet::BatchNorm", name, "converter")


def test_the_command(mxnet_files):
    recording = ["--reference", "gluon-values.npz"]
    text = command("verify", mxnet_files, *SHAPE_OPTIONS, *recording).stdout
    assert "OK: the engine agrees with the recording gluon-values.npz" in text
    assert "Self-check OK" in command("verify", mxnet_files, *SHAPE_OPTIONS).stdout

    name = misread_epsilon(mxnet_files)
    command("build", mxnet_files, *SHAPE_OPTIONS, "-o", "net.kiln")
    arguments = ["net.kiln", "--model", mxnet_files, *recording, "--reproducer", "piece", "--json"]
    report = json.loads(command("verify", *arguments, status=1).stdout)
    assert (report["ok"], report["first_divergence"]["module"]) == (False, name)
    command("verify", "piece/piece.kiln", "--reference", "piece/values.npz", status=1)
    assert "is an engine" in command("verify", "net.kiln", "--precision", "fp16", status=2).stderr


def test_the_command_checks_what_it_builds(mxnet_files):
    build = ["build", mxnet_files, *SHAPE_OPTIONS, "-o", "net.kiln", "-v"]
    assert "unoptimised model (a self-check) for made-up inputs" in command(*build).stderr
    assert "checked" not in command(*build, "--no-check").stderr


def test_an_int8_engine_is_compared_at_its_integers(device):
    model = deep_model({2: with_wrong_converter(3)}, depth=4).to(device)
    draws = [images().to(device) for _ in range(9)]
    engine = tk.compile(model, draws[0], precision="int8", calibration=draws[1:], check=False)
    report = tk.verify(engine, model, draws[0])
    assert [each.module for each in report.operators if each.at_fault] == ["2"]
    assert report.first_divergence.cause == "converter"
    assert sum(each.precision == "int8" for each in report.operators) >= 4


def test_quantization_is_no_excuse_for_other_weights(device):
    model = deep_model(depth=4).to(device)
    draws = [images().to(device) for _ in range(9)]
    engine = tk.compile(model, draws[0], precision="int8", calibration=draws[1:], check=False)
    report = tk.verify(engine, model, draws[0])
    assert report.ok, report
    with torch.no_grad():
        model[2].conv.weight *= 1 + 0.2 * torch.randn_like(model[2].conv.weight)
    found = tk.verify(engine, model, draws[0]).first_divergence
    assert found.cause == "pass"
    assert "2.conv" in [call.module for call in found.group]


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_onnx_runtime_is_kept_from_saturating_its_integer_sums(tmp_path, dtype):
    """It does so by default, on x86 without VNNI."""
    weights = np.random.default_rng(0).integers(100, 128, (5, 8, 1, 1), np.int8)
    model = parse(
        f"""g ({dtype}[2, 8, 6, 7] x) => ({dtype}[2, 5, 6, 7] y) {{
            y = QLinearConv(x, s, z, w, s, k, t, z)
        }}""",
        w=weights,
        s=np.float32(1),
        t=np.float32(1013),
        z=np.zeros((), dtype),
        k=np.int8(0),
    )
    onnx.save(model, tmp_path / "model.onnx")
    x = np.random.default_rng(1).integers(72, 128, (2, 8, 6, 7), dtype)
    x += 128 * (dtype == "uint8")
    engine = tk.compile(model, (x,), target="cpu", check=False)
    for form in (model, tmp_path / "model.onnx"):
        report = tk.verify(engine, form, (x,))
        assert (report.ok, report.reference) == (True, "ONNX Runtime"), report


def test_a_mean_of_quantized_values_may_round_a_tie_either_way():
    model = parse(
        """g (int8[2, 4, 16, 16] x) => (int8[2, 4, 8, 8] y) {
            a = DequantizeLinear(x, s, z)
            b = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(a)
            y = QuantizeLinear(b, s, z)
        }""",
        opset=19,
        s=np.float32(0.0313),
        z=np.int8(3),
    )
    x = np.random.default_rng(0).integers(-128, 128, (2, 4, 16, 16), np.int8)
    engine = tk.compile(model, (x,), target="cpu", check=False)
    ours = engine(x)
    sums = (x.astype(int) - 3).reshape(2, 4, 8, 2, 8, 2).sum((3, 5))
    other_way = np.where(sums % 4 == 2, sums // 4 * 2 + 7 - ours, ours).astype(np.int8)
    assert (other_way != ours).any()
    assert tk.verify(engine, model, (x,), other_way).ok
    assert not tk.verify(engine, model, (x,), ours // 2).ok
