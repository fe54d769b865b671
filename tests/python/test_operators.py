import pytest
import torch
import torch.nn.functional as F
from backends import assert_close, randomized, run_pytorch
from operator_cases import CASES
from torch import nn

import tensorkiln as tk
from tensorkiln import _native
from tensorkiln._torch.conversion import Conversion


@pytest.fixture
def converted(monkeypatch):
    """The keys that converters were asked for, with and without their overloads."""
    keys = set()
    convert = Conversion._convert

    def spy(self, node, key):
        name = key.removeprefix("aten::")
        keys.update([name, name.partition(".")[0]])
        return convert(self, node, key)

    monkeypatch.setattr(Conversion, "_convert", spy)
    return keys


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_operator(case, backend, converted):
    backend.check(case.make_model(), case.inputs)
    assert set(case.covers) <= converted


def test_every_converter_has_a_row():
    covered = {f"aten::{key}" for case in CASES for key in case.covers}
    assert set(_native.converter_keys()) == covered


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float16, 5e-3), (torch.bfloat16, 4e-2)])
@pytest.mark.parametrize(
    "make_model",
    [
        lambda: nn.Sequential(nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        lambda: nn.Sequential(nn.Linear(6, 6), nn.GELU()),
        lambda: nn.LayerNorm(6),
        lambda: nn.Softmax(1),
    ],
    ids=["conv", "linear", "layer_norm", "softmax"],
)
def test_half_model(make_model, dtype, bound, fp32_backend):
    """Against FP32 on the same weights. BF16 has three bits fewer, so eight times FP16's bound."""
    model = randomized(make_model()).to(dtype)
    engine = fp32_backend.compile(model, torch.randn(2, 8, 6, 6).to(dtype), precision=None)
    x = torch.randn(2, 8, 6, 6).to(dtype)
    result = fp32_backend.run(engine, x)
    assert result.dtype == dtype
    assert_close(result.float(), run_pytorch(model.float(), x.float()), bound)


def test_half_tensors_meet_scalars_as_in_pytorch(fp32_backend):
    def model(x):
        return x * 1e5, x > 0.1, x == 0.1, F.layer_norm(x * 3000, (4,))

    engine = fp32_backend.compile(model, torch.rand(4).half(), precision=None)
    x = torch.tensor([0.1, 0.001, -0.3, 0.5]).half()
    assert_close(fp32_backend.run(engine, x), model(x), 5e-3)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda x: x.clone().index_put_((x > 0,), x[0, 0, 0]), "with a mask"),
        (lambda x: F.max_pool2d(x, 2, return_indices=True), "result 1"),
        (lambda x: x.long() ** x.long(), "'exponent'"),
        (lambda x: x * 1j, "complex64"),
        (lambda x: x.view(torch.int32), "aten::view.dtype"),
        (lambda x: x.round(decimals=1), "argument 'decimals'"),
        (lambda x: x * x.max().item(), "item|_local_scalar_dense"),
        (lambda x: x[x > 0], "aten::index"),
        (lambda x: x + torch.rand(4), "aten::rand"),
    ],
)
def test_what_is_not_converted_is_refused_by_name(model, reason):
    with pytest.raises(tk.UnsupportedError, match=reason):
        tk.compile(model, torch.randn(1, 2, 4, 4))
