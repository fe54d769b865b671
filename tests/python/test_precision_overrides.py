"""Pinning calls to another precision, by name or by a search."""

import pytest
import torch
from backends import BACKENDS, Net, relative_error, run_pytorch
from torch import nn
from torch.nn import functional

import tensorkiln as tk

PLAN = BACKENDS[2]


def overflowing():
    """What passes from `wide.up` to `wide.down` is beyond FP16's range."""
    wide = Net(lambda net, x: net.down(net.up(x)), up=nn.Linear(16, 16), down=nn.Linear(16, 16))
    wide.up.weight.data *= 3e4
    wide.down.weight.data /= 1e3

    def body(net, x):
        x = net.wide(net.before(x).tanh() * 30)
        return net.after(functional.layer_norm(x, [16]))

    return Net(body, before=nn.Linear(16, 16), wide=wide, after=nn.Linear(16, 16))


def products(plan):
    steps = zip(plan.steps, plan.precisions, strict=True)
    return [int(precision[-2:]) for work, precision in steps if "matmul" in work]


def test_pinning_a_submodule_mends_an_overflow(half_backend):
    model, x = overflowing(), torch.randn(8, 16)
    assert not half_backend.run(half_backend.compile(model, x), x).isfinite().all()
    engine = half_backend.compile(
        model, torch.randn(8, 16), precision_overrides={model.wide: "fp32"}
    )
    assert products(engine.plan) == [16, 32, 32, 16]
    half_backend.compare(engine, model, (x,))


@pytest.mark.parametrize(
    ("overrides", "bits"),
    [
        ({"wide.up": "fp32"}, [16, 32, 16, 16]),
        ({"wide.down": "fp16", "wide": "fp32"}, [16, 32, 16, 16]),
        ({nn.Linear: "fp32", "after": "fp16"}, [32, 32, 32, 16]),
        ({"aten::linear": "fp32"}, [32] * 4),
        ({torch.ops.aten.linear: "fp32"}, [32] * 4),
        ({"before@torch.nn.Linear.forward": "fp32"}, [32, 16, 16, 16]),
    ],
    ids=str,
)
def test_the_narrowest_override_decides(overrides, bits):
    options = {"target": "cuda", "precision": "fp16", "precision_overrides": overrides}
    assert products(tk.inspect(overflowing(), torch.randn(8, 16), **options)) == bits


def test_a_files_nodes_and_operators_can_be_pinned(tmp_path):
    tk.export_onnx(overflowing(), tmp_path / "net.onnx", torch.randn(8, 16))
    options = {"target": "cuda", "precision": "fp16"}
    for overrides, bits in [({"after": "fp32"}, [16, 16, 16, 32]), ({"Gemm": "fp32"}, [32] * 4)]:
        plan = tk.inspect(tmp_path / "net.onnx", precision_overrides=overrides, **options)
        assert products(plan) == bits


def test_a_tolerance_finds_the_calls_to_pin(half_backend):
    model, x = overflowing(), torch.randn(8, 16)
    engine = half_backend.compile(model, x, calibration=torch.randn(32, 16), tolerance=5e-3)
    assert engine.plan.pinned == {"wide.up": "fp32", "wide.down": "fp32"}
    assert relative_error(half_backend.run(engine, x), run_pytorch(model, x)) < 5e-3
    again = half_backend.compile(model, x, precision_overrides=engine.plan.pinned)
    assert again.plan.precisions == engine.plan.precisions


def test_a_tolerance_holds_beside_a_mask_that_a_sample_gives_by_keyword():
    model = Net(lambda net, x, mask: net.f(x).masked_fill(mask, -1e9), f=nn.Linear(16, 16))
    x, mask = torch.randn(8, 16), torch.arange(16) > 11
    keywords = {"mask": mask}
    samples = [tk.Sample(torch.randn(8, 16), None, keywords)]
    options = {"precision": "int8", "calibration": samples, "tolerance": 1e-5, "target": "cpu"}
    engine = tk.compile(lambda x, mask: model(x, mask), x, kwargs=keywords, **options)
    assert relative_error(engine(x, mask=mask)[:, :12], run_pytorch(model, x, mask)[:, :12]) < 1e-5


def test_a_tolerance_that_is_met_pins_nothing():
    x = torch.randn(8, 16)
    assert not PLAN.compile(
        nn.Linear(16, 16).eval(), x, calibration=[x], tolerance=0.01
    ).plan.pinned


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision_overrides": {"wid": "fp32"}}, "names 'wid', which is no module"),
        ({"precision_overrides": {nn.Conv2d: "fp32"}}, "Conv2d, which the model does not call"),
        ({"precision_overrides": {3: "fp32"}}, "precision_overrides takes operators"),
        ({"precision_overrides": {"wide": "fp64"}}, "must be one of fp32, fp16, bf16, int8"),
        ({"precision_overrides": ["wide"]}, "must map submodules or operators"),
        ({"tolerance": 0.01}, "tolerance needs calibration"),
        ({"tolerance": -1, "calibration": torch.ones(8, 16)}, "tolerance must be more than 0"),
        (
            {
                "tolerance": 0.01,
                "calibration": torch.ones(8, 16),
                "precision_overrides": {"wide": "fp16"},
            },
            "the tolerance 0.01 cannot be met",
        ),
    ],
)
def test_bad_overrides_are_named(options, message):
    with pytest.raises(tk.InputError, match=message):
        PLAN.compile(overflowing(), torch.randn(8, 16), **options)
