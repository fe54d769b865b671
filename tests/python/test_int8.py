"""Calibration, and what becomes of a calibrated engine."""

import copy

import fashion_mnist
import numpy as np
import onnx
import pytest
import torch
from backends import BACKENDS, Net, relative_error, run_pytorch
from onnx_models import oracle
from test_cli import tensorkiln
from torch import nn
from torch.nn import functional

import tensorkiln as tk
from tensorkiln.torch2trt import ListDataset, torch2trt, trt

CPU, _, PLAN, _, CUDA = BACKENDS
METHODS = ["minmax", "percentile", "entropy"]
# Rounding to 127 steps leaves about 1% at each of a few layers.
BOUND = 0.04


@pytest.fixture(params=[CPU, PLAN, pytest.param(CUDA, marks=pytest.mark.gpu)], ids=lambda b: b.name)
def target(request):
    return request.param


def blocks(net, x):
    x = functional.max_pool2d(net.norm(net.stem(x)).relu(), 2)
    x = (net.main(x) + net.shortcut(x)).relu()
    x = (net.second(net.first(x).relu()) + x).relu()
    x = torch.cat([net.left(x).relu(), net.right(x).clamp(0, 6)], 1)
    return net.head(net.depthwise(x).flatten(1))


def network():
    return Net(
        blocks,
        stem=nn.Conv2d(3, 16, 3, padding=1),
        norm=nn.BatchNorm2d(16),
        main=nn.Conv2d(16, 32, 3, padding=1),
        shortcut=nn.Conv2d(16, 32, 1),
        first=nn.Conv2d(32, 24, 1),
        second=nn.Conv2d(24, 32, 3, padding=1),
        left=nn.Conv2d(32, 16, 1),
        right=nn.Conv2d(32, 16, 3, padding=1),
        depthwise=nn.Conv2d(32, 32, 3, groups=32),
        head=nn.Linear(128, 10),
    )


def images(count=4):
    return torch.randn(count, 3, 8, 8)


def in_int8(model, example, samples, backend=CPU, **options):
    return backend.compile(model, example, precision="int8", calibration=samples, **options)


def exported(engine, folder):
    tk.export_onnx(engine, folder / "int8.onnx")
    return onnx.load(folder / "int8.onnx")


def scales(model, kind):
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    return [weights[node.input[1]] for node in model.graph.node if node.op_type == kind]


def test_a_network_stays_in_integers_from_its_stem_to_its_head(target):
    model, x = network(), images()
    engine = in_int8(model, images(), [images() for _ in range(16)], target)
    assert 1e-3 < relative_error(target.run(engine, x), run_pytorch(model, x)) < BOUND
    stem, *rest = engine.plan.precisions[1:]
    assert stem == ("float32" if target is CPU else "float16")
    assert set(rest) == {"int8"}
    # No step is there only to quantize or to dequantize.
    assert {step.split("+")[0] for step in engine.plan.steps} <= {
        "conv",
        "matmul",
        "pool",
        "pad",
        "copy",
    }


def test_a_saved_engine_is_small_and_its_export_means_the_same(tmp_path):
    model, x = network(), images()
    engine = in_int8(model, images(), images(64))
    engine.save(tmp_path / "int8.kiln")
    CPU.compile(model, images()).save(tmp_path / "fp32.kiln")
    weights = sum(each.numel() for each in model.parameters())
    saved = (tmp_path / "fp32.kiln").stat().st_size - (tmp_path / "int8.kiln").stat().st_size
    assert saved > 2 * weights
    assert torch.equal(tk.load(tmp_path / "int8.kiln")(x), engine(x))

    file = exported(engine, tmp_path)
    onnx.checker.check_model(file, full_check=True)
    (expected,) = oracle(file)({engine.inputs[0].name: x.numpy()})
    # Only a tie that falls the other way tells them apart.
    assert relative_error(engine(x), torch.tensor(expected)) < 2e-3
    assert tk.inspect(file).precisions == engine.plan.precisions
    with pytest.raises(tk.UnsupportedError, match=r"a scale for each channel.*from opset 13"):
        tk.export_onnx(engine, tmp_path / "old.onnx", opset=11)


def test_each_filter_has_its_own_scale(tmp_path):
    model = nn.Linear(64, 4, bias=False).eval().requires_grad_(False)
    model.weight *= torch.tensor([[1e-4], [1], [1e3], [0]])
    x = torch.randn(32, 64)
    engine = in_int8(model, x, torch.randn(512, 64))
    assert all(relative_error(engine(x)[:, k], model(x)[:, k]) < 0.02 for k in range(3))
    assert not engine(x)[:, 3].any()
    by_filter = scales(exported(engine, tmp_path), "DequantizeLinear")[1]
    np.testing.assert_allclose(by_filter[:3], model.weight.abs().amax(1)[:3] / 127, rtol=1e-6)


def test_methods_differ_in_what_they_do_with_outliers(tmp_path):
    model, samples = nn.Linear(500, 4).eval(), torch.randn(2000, 500)
    samples[-1, :3] = -40

    def limit(method, order):
        engine = in_int8(model, samples[:100], order, calibration_method=method)
        return 127 * scales(exported(engine, tmp_path), "QuantizeLinear")[0]

    assert limit("minmax", samples) == pytest.approx(40)
    percentile = np.percentile(samples.abs(), 99.999)
    assert limit("percentile", samples) == pytest.approx(percentile, abs=0.05)
    assert limit("percentile", samples.flip(0)) == limit("percentile", samples)
    assert 3 < limit("entropy", samples) < 8


def test_samples_come_in_any_form():
    model, x, data = nn.Linear(8, 8).eval(), torch.randn(4, 8), torch.randn(11, 8)
    data[-1, 0] = 30  # In the last, short batch.
    labels = torch.arange(11)
    pairs = torch.utils.data.TensorDataset(data, labels)
    program = torch.export.export(model, (x,))
    forms = [
        data,
        (batch.double().numpy() for batch in data.split(3)),
        [(batch,) for batch in data.split(5)],
        [{"input": batch, "label": "text"} for batch in data.split(4)],
        pairs,
        torch.utils.data.DataLoader(pairs, batch_size=6),
        [((data,), labels)],
        [tk.Sample(data, labels)],
    ]
    first, *others = (
        in_int8(program, x, each, calibration_method="minmax")(data[-4:]) for each in forms
    )
    assert relative_error(first, run_pytorch(model, data[-4:])) < BOUND
    assert all(torch.equal(first, other) for other in others)


def test_shapes_may_vary_and_a_model_may_write_its_input(target):
    def body(net, x, gain):
        return net.conv(x.mul_(gain))

    model = Net(body, conv=nn.Conv2d(16, 16, 3))
    samples = [(torch.randn(n, 16, side, 9), torch.tensor(2.0)) for n, side in [(1, 30), (9, 12)]]
    kept = copy.deepcopy(samples)
    shapes = {0: ((1, 4), 16, (5, 30), 9)}
    engine = in_int8(
        model, (torch.randn(2, 16, 8, 9), torch.tensor(1.0)), samples, target, shapes=shapes
    )
    assert all(torch.equal(a[0], b[0]) for a, b in zip(samples, kept, strict=True))
    inputs = torch.randn(3, 16, 17, 9), torch.tensor(2.0)
    assert relative_error(target.run(engine, *inputs), run_pytorch(model, *inputs)) < BOUND


def test_a_layer_can_opt_out(target):
    model = Net(lambda net, x: net.b(net.a(x).relu()), a=nn.Linear(16, 16), b=nn.Linear(16, 16))
    spread = torch.logspace(-2, 2, 16)  # No one scale serves these features.
    model.a.weight.data /= spread
    x, samples = torch.randn(8, 16) * spread, torch.randn(256, 16) * spread
    whole = in_int8(model, x, samples, target)
    partial = in_int8(model, x, samples, target, precision_overrides={"a": "fp32"})
    assert partial.plan.precisions == ["float32", "int8"]
    errors = [relative_error(target.run(e, x), run_pytorch(model, x)) for e in (partial, whole)]
    assert errors[0] < BOUND < errors[1]
    found = in_int8(model, x, samples, target, tolerance=BOUND)
    assert found.plan.pinned == {"a": "fp32"}
    opted_in = target.compile(model, x, calibration=samples, precision_overrides={"b": "int8"})
    assert opted_in.plan.precisions[-1] == "int8"


def test_the_projections_of_attention_are_quantized(target):
    model = nn.TransformerEncoderLayer(64, 4, 96, batch_first=True).eval()
    x = torch.randn(2, 9, 64)
    engine = in_int8(model, torch.randn(2, 9, 64), torch.randn(32, 9, 64), target)
    steps = zip(engine.plan.steps, engine.plan.precisions, strict=True)
    assert sum("matmul" in work and precision == "int8" for work, precision in steps) == 4
    assert relative_error(target.run(engine, x), run_pytorch(model, x)) < BOUND


def test_layers_around_a_branch_and_a_fallback_are_quantized():
    def body(net, x):
        x = torch.cond(x.sum() > 0, net.inner, torch.neg, (net.a(x),))
        return net.b(net.kept(x))

    layers = {name: nn.Linear(16, 16) for name in ("a", "inner", "b")}
    model, x = Net(body, kept=nn.Softsign(), **layers), torch.randn(4, 16)
    engine = in_int8(model, x, torch.randn(256, 16), keep_in_torch="kept", min_partition=0)
    steps = zip(engine.plan.steps, engine.plan.precisions, strict=True)
    assert sorted(p for work, p in steps if "matmul" in work) == ["float32", "int8", "int8"]
    for each in (x, -x):
        assert relative_error(engine(each), run_pytorch(model, each)) < BOUND


def test_a_models_own_int8_matmul_still_wraps_around(target):
    def draw():
        return tuple(torch.randint(-128, 128, (16, 16), dtype=torch.int8) for _ in range(2))

    target.check(torch.matmul, draw)


X = torch.ones(2, 8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration": None}, "int8 needs calibration"),
        ({"calibration": []}, "calibration has no samples"),
        ({"calibration": "images.npz"}, "must be an iterable of samples; got str"),
        (
            {"calibration": [X, torch.ones(2, 9)]},
            r"sample 1: input 'input': expected float32\[2, 8\]",
        ),
        ({"calibration": [X.long()]}, "sample 0: input 'input': expected type float32, got int64"),
        ({"calibration": [X, "text"]}, "sample 1: expected tensors; got str"),
        ({"calibration": [X * torch.nan]}, "sample 0: INT8 has no NaN or infinity, but an input"),
        ({"calibration_method": "best"}, "must be one of minmax, percentile, entropy; got 'best'"),
        ({"precision": "fp16"}, "calibration is for the precision int8, or for a tolerance"),
        ({"strict_nan": True}, "strict_nan cannot hold in int8"),
    ],
)
def test_bad_calibration_is_named(options, message):
    with pytest.raises(tk.InputError, match=message):
        tk.compile(
            nn.Linear(8, 8).eval(), X, **{"precision": "int8", "calibration": [X], **options}
        )


def test_a_relu_does_not_hide_a_samples_nan():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 1)).eval()
    x = torch.randn(2, 3, 9, 9)
    with pytest.raises(tk.InputError, match="sample 1: INT8 has no NaN"):
        in_int8(model, x, [x, x * torch.nan])


def test_an_error_of_the_users_iterable_reaches_them():
    def samples():
        yield X
        raise OSError("the disk is gone")

    with pytest.raises(OSError, match="the disk is gone"):
        in_int8(nn.Linear(8, 8).eval(), X, samples())


def test_torch_compile_refuses_int8():
    with pytest.raises(Exception, match=r"int8 needs calibration, which tk\.compile takes"):
        torch.compile(torch.relu, backend="tensorkiln", options={"precision": "int8"})(X)


def test_a_model_with_nothing_to_quantize_gets_a_warning(capfd):
    in_int8(nn.Conv2d(3, 8, 1).eval(), images(), [images()])
    assert "No layer runs in INT8" in capfd.readouterr().err


def test_torch2trt_calibrates_on_its_data_set_or_else_its_inputs(device):
    model = nn.Conv2d(16, 16, 3).eval().to(device)
    small, large = (torch.randn(2, 16, 8, 8, device=device) * size for size in (1, 50))
    algorithm = trt.CalibrationAlgoType.MINMAX_CALIBRATION
    on_inputs = torch2trt(model, [small], int8_mode=True)
    on_data = torch2trt(
        model,
        [small],
        int8_mode=True,
        int8_calib_dataset=ListDataset([[small], [large]]),
        int8_calib_algorithm=algorithm,
    )
    assert "int8" in on_inputs.network.precisions
    assert relative_error(on_inputs(-small), run_pytorch(model, -small)) < BOUND
    assert relative_error(on_inputs(-large), run_pytorch(model, -large)) > 0.5
    assert relative_error(on_data(-large), run_pytorch(model, -large)) < BOUND


@pytest.mark.parametrize(
    ("steps", "count", "methods", "backends"),
    [
        (100, 3000, ["percentile"], [CPU]),
        pytest.param(400, 10000, METHODS, [CPU, PLAN], marks=pytest.mark.thorough),
    ],
)
def test_fashion_mnist_loses_less_than_a_point(steps, count, methods, backends):
    model, samples = fashion_mnist.trained(steps), fashion_mnist.load("train")[0][:1000]
    data, labels = (each[:count] for each in fashion_mnist.load("test"))

    def accuracy(run):
        guesses = torch.cat([run(batch).argmax(1) for batch in data.split(500)])
        return 100 * (guesses == labels).double().mean().item()

    expected = accuracy(model)
    assert expected > 75
    for backend in backends:
        for method in methods:
            engine = in_int8(model, data[:500], samples, backend, calibration_method=method)
            assert engine.plan.precisions.count("int8") >= 4
            actual = accuracy(engine)
            print(f"{backend.name}, {method}: {actual:.2f}% against {expected:.2f}%")
            assert abs(actual - expected) < 1


def test_the_command_calibrates_pins_and_searches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, x, samples = network(), images(), images(50)
    tk.export_onnx(model, "net.onnx", x)
    np.save("first.npy", samples[:30])
    np.savez(
        "second.npz",
        **{onnx.load("net.onnx").graph.input[0].name: samples[30:]},
        labels=np.arange(20),
    )
    build = ["build", "net.onnx", "-o", "net.kiln", "--target", "cpu", "--precision", "int8"]
    files = ["--calibration", "first.npy", "--calibration", "second.npz"]
    tensorkiln(
        *build, *files, "--calibration-method", "minmax", "--precision-overrides", "head=fp32"
    )
    options = {"calibration_method": "minmax", "precision_overrides": {"head": "fp32"}}
    engine = tk.load("net.kiln")
    assert engine.plan.precisions[-1] == "float32"
    assert torch.equal(engine(x), in_int8("net.onnx", None, samples, **options)(x))

    loose = relative_error(engine(samples[:4]), run_pytorch(model, samples[:4]))
    tensorkiln(*build, "--calibration", "second.npz", "--tolerance", loose / 2)
    assert (
        relative_error(tk.load("net.kiln")(samples[-4:]), run_pytorch(model, samples[-4:]))
        <= loose / 2
    )
    assert "int8 needs calibration" in tensorkiln(*build, status=1).stderr
    assert (
        "must be name=fp32" in tensorkiln(*build, "--precision-overrides", "head", status=2).stderr
    )
