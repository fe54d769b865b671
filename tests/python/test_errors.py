"""Bad input gets an error that names what was expected and what came."""

import re

import numpy as np
import pytest
import torch
from backends import Net
from torch import nn

import tensorkiln as tk

X = torch.ones(2, 3)


@pytest.fixture(scope="module")
def engine():
    return tk.compile(lambda x, more, n=1: x * more["y"] * n, (X, {"y": X}, 2))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((X.t(), {"y": X}, 2), r"input 'x'.*\[2, 3\].*\[3, 2\]"),
        ((X, {"y": X[0]}, 2), r"input 'more.y'.*\[2, 3\].*\[3\]"),
        ((X.double(), {"y": X}, 2), "input 'x'.*float32.*float64"),
        ((X.numpy().astype("i4"), {"y": X}, 2), "input 'x'.*float32.*int32"),
        ((X.cfloat(), {"y": X}, 2), "input 'x' must be float32"),
        ((np.full((2, 3), "a"), {"y": X}, 2), "input 'x'.*numbers; got <U1"),
        ((X.to("meta"), {"y": X}, 2), "input 'x' must be on cpu; got a tensor on meta"),
        ((X.to_sparse(), {"y": X}, 2), "input 'x' must be a dense tensor"),
        ((X.tolist(), {"y": X}, 2), "input 'x' must be a torch tensor or a NumPy array; got list"),
        ((X,), r"takes 3 arguments \(x, more, n\); got 1, without 'more'"),
        ((X, {"y": X}), "without 'n'"),
        ((X, {"y": X}, 2, X), "takes 3 arguments.*got 4"),
        ((X, {"y": X}, 3), "'n' must be 2.*got 3"),
        ((X, {"y": X}, 2.0), "'n' must be 2.*got 2.0"),
        ((X, {"z": X}, 2), r"'more' must have the keys \['y'\]; got dict with \['z'\]"),
    ],
)
def test_a_bad_call(engine, args, message):
    for _ in range(2):
        with pytest.raises(tk.InputError, match=message):
            engine(*args)
        assert torch.equal(engine(X, {"y": X}, 2), X * 2)


def test_bad_names(engine):
    flat = {"x": X, "more.y": X}
    with pytest.raises(tk.InputError, match="got 'x' twice"):
        engine(X, {"y": X}, 2, x=X)
    with pytest.raises(tk.InputError, match="got 'z'"):
        engine(X, {"y": X}, 2, z=None)
    with pytest.raises(tk.InputError, match=r"\['x', 'more.y'\]; got \['x'\]"):
        engine.run({"x": X})
    with pytest.raises(tk.InputError, match=r"\['output'\]; got \['y'\]"):
        engine.run(flat, out={"y": X})
    with pytest.raises(tk.InputError, match=r"output 'output'.*\[2, 3\].*\[3, 3\]"):
        engine.run(flat, out={"output": torch.ones(3, 3)})
    with pytest.raises(tk.InputError, match="stream"):
        engine.run(flat, stream=1)


@pytest.mark.gpu
def test_a_tensor_on_the_wrong_device():
    for own, other in (("cpu", "cuda:0"), ("cuda:0", "cpu")):
        engine = tk.compile(torch.exp, X.to(own))
        with pytest.raises(tk.InputError, match=f"must be on {own}; got a tensor on {other}"):
            engine(X.to(other))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "tpu"}, "target must be one of auto, cpu, cuda, tensorrt; got 'tpu'"),
        ({"precision": "fp8"}, "precision must be one of fp32, tf32, fp16, bf16, int8; got 'fp8'"),
        ({"tune": True}, "tune must be one of none, auto, full; got True"),
        ({"log_level": "loud"}, "log_level must be one of .*; got 'loud'"),
        ({"threads": -1}, "threads must be an integer .*; got -1"),
        ({"device": "cuda"}, "device must be an integer .*; got 'cuda'"),
        ({"workspace": 1.5}, "workspace must be an integer .*; got 1.5"),
        ({"cache_dir": 3}, "cache_dir must be a path; got int"),
        ({"metadata": {"a": 1}}, "metadata must map strings to strings"),
        ({"kwargs": [1]}, "kwargs must be a mapping; got list"),
        ({"kwargs": {"y": X}}, "do not fit the model's parameters"),
    ],
)
def test_a_bad_option(options, message):
    with pytest.raises(tk.InputError, match=message):
        tk.compile(lambda x: x + 1, X, **options)


def test_a_bad_model(tmp_path):
    with pytest.raises(tk.InputError, match=r"must be an nn.Module.*got int"):
        tk.compile(3, X)
    with pytest.raises(tk.InputError, match="missing a required argument: 'input'"):
        tk.compile(nn.ReLU())
    with pytest.raises(tk.InputError, match=r"fails on the example inputs.*x @ x"):
        tk.compile(lambda x: x @ x, X)
    with pytest.raises(tk.UnsupportedError, match="'options' has the type object"):
        tk.compile(lambda x, options: x, (X, object()))
    with pytest.raises(tk.UnsupportedError, match="gives no tensor"):
        tk.compile(lambda x: None, X)
    with pytest.raises(tk.InputError, match="no file"):
        tk.compile(tmp_path / "absent.pt2")
    (tmp_path / "damaged.pt2").write_bytes(b"not a program")
    with pytest.raises(tk.FormatError, match="cannot read"):
        tk.compile(tmp_path / "damaged.pt2")


def test_a_bad_engine_file(engine, tmp_path):
    path = tmp_path / "model.kiln"
    with pytest.raises(tk.InputError, match=r"model\.kiln"):
        tk.load(path)
    engine.save(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(tk.FormatError):
        tk.load(path)


def test_one_error_lists_every_missing_operator_with_its_line():
    def helper(x):
        return torch.special.bessel_j0(x)

    def model(x):
        y = torch.special.bessel_j1(helper(x)).abs()
        return y.digamma() + torch.i0(y) + x.digamma()

    with pytest.raises(tk.UnsupportedError) as caught:
        tk.compile(model, X, fallback=False)
    found = re.findall(r"^  (\S+) at (.+):(\d+), in (\w+): ", str(caught.value), re.M)
    first = helper.__code__.co_firstlineno
    assert [(call, int(line) - first, function) for call, _, line, function in found] == [
        ("torch.special.bessel_j0", 1, "helper"),
        ("torch.special.bessel_j1", 4, "model"),
        ("torch.Tensor.digamma", 5, "model"),
        ("torch.i0", 5, "model"),
    ]
    assert {file for _, file, _, _ in found} == {__file__}


def test_a_branch_on_values_is_refused_with_its_line(capfd):
    def model(x):
        return x if x.sum() > 0 else -x

    with pytest.raises(
        tk.UnsupportedError, match=r"depends on a tensor's values.*if x.sum\(\) > 0"
    ):
        tk.compile(model, X)
    assert "def forward" not in capfd.readouterr().err


def test_packed_sequences_are_refused_with_their_line():
    def body(net, x):
        packed = nn.utils.rnn.pack_padded_sequence(x, [4, 2])
        return net.layer(packed)[1]

    with pytest.raises(tk.UnsupportedError, match=r"packed sequences, at .*\(x, \[4, 2\]\)"):
        tk.compile(Net(body, layer=nn.GRU(3, 5)), torch.ones(4, 2, 3))


@pytest.mark.parametrize(
    "require", [lambda x: torch._assert_async(x.all()), lambda x: torch._check_tensor_all(x)]
)
def test_an_assertion_that_is_left_out_gets_a_warning(require, capfd):
    tk.inspect(lambda x: (require(x < 9), x + 1)[1], X)
    assert re.search(r"no assertion.*\n.*test_errors.py:\d+", capfd.readouterr().err)


def test_a_detour_through_numpy_is_refused_with_its_line():
    with pytest.raises(tk.UnsupportedError, match=r"x\.numpy\(\)"):
        tk.compile(lambda x: x + torch.from_numpy(x.numpy() * 2), X)


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(3)], ids=["dropout", "norm"])
def test_training_mode_is_refused_with_its_line(layer):
    model = Net(lambda net, x: net.layer(x) + 1, layer=layer).train()
    with pytest.raises(tk.UnsupportedError, match=r"(?s)net.layer\(x\) \+ 1.*eval"):
        tk.compile(model, X, fallback=False)


def add_in_place(net, x):
    net.total[0].add_(x[0])
    return x + 1


def assign(net, x):
    net.total = net.total + x
    return x + net.total


@pytest.mark.parametrize("is_buffer", [True, False], ids=["buffer", "attribute"])
@pytest.mark.parametrize("body", [add_in_place, assign])
def test_a_model_that_writes_its_own_state_is_refused(body, is_buffer):
    model = Net(body)
    total = torch.zeros(2, 3)
    model.total = nn.Buffer(total) if is_buffer else total
    before = model.total
    with pytest.raises(tk.UnsupportedError, match=r"(?s)net\.total.*writes the model's 'total'"):
        tk.compile(model, X)
    assert model.total is before
    assert not model.total.any()


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_torchscript_submodule_is_refused_by_name():
    model = Net(lambda net, x: net.part(x), part=torch.jit.trace(nn.Linear(3, 4), X))
    with pytest.raises(tk.UnsupportedError, match="the model's 'part' is TorchScript"):
        tk.compile(model, X)


@torch.library.custom_op("errors::scaled", mutates_args=())
def scaled(x: torch.Tensor, factor: float = 2.0, *, shift: float = 0.0) -> torch.Tensor:
    return x * factor + shift


@pytest.mark.parametrize("name", ["factor", "shift"])
def test_an_argument_that_a_converter_leaves_out_is_named(name):
    scaled.register_fake(lambda x, *args, **kwargs: torch.empty_like(x))
    tk.converter("errors::scaled")(lambda graph, x: graph.mul(x, 2))
    with pytest.raises(tk.UnsupportedError, match=f"the call sets '{name}', for which"):
        tk.compile(lambda x: scaled(x, **{name: 3.0}), X, fallback=False)
