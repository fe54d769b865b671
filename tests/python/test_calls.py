"""How arguments reach an engine, and how results come back."""

import collections
import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from backends import assert_close, run_pytorch
from torch import nn

import tensorkiln as tk

Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass(frozen=True)
class Scores:
    logits: torch.Tensor
    extra: object = None


def nested(x, pair, table, *, scale=2.0, unused=None):
    total = x * scale + pair[0] - pair[1] * table["w"][0]
    return {"sum": total, "more": [Pair(x, total), None, 3], "scores": Scores(total.exp())}


def nested_arguments(device):
    a, b, c, d = torch.randn(4, 3, device=device)
    return a, (b, c), {"w": [d], "mode": "fast"}


def assert_nested(result, expected):
    assert isinstance(result["scores"], Scores)
    assert result["scores"].extra is None
    assert_close(result.pop("scores").logits, expected.pop("scores").logits)
    assert_close(result, expected)


def test_nested_arguments_and_results(device, tmp_path):
    engine = tk.compile(nested, nested_arguments(device), kwargs={"scale": 3.0})
    assert [port.name for port in engine.inputs] == ["x", "pair.0", "pair.1", "table.w.0"]
    assert [port.name for port in engine.outputs] == [
        "output.sum",
        "output.more.0.low",
        "output.more.0.high",
        "output.scores.logits",
    ]
    engine.save(tmp_path / "nested.kiln")
    x, pair, table = nested_arguments(device)
    reordered = dict(reversed(table.items()))
    for each in (engine, tk.load(tmp_path / "nested.kiln")):
        assert_nested(each(x, pair, table, scale=3.0), nested(x, pair, table, scale=3.0))
        assert_nested(
            each(scale=3.0, table=reordered, x=x, pair=list(pair), unused=None),
            nested(x, pair, table, scale=3.0),
        )


def test_a_result_class_that_is_not_at_hand_becomes_an_output(tmp_path):
    Local = collections.namedtuple("Local", "double negative")
    engine = tk.compile(lambda x: Local(x * 2, -x), torch.randn(3))
    x = torch.randn(3)
    assert isinstance(engine(x), Local)
    engine.save(tmp_path / "local.kiln")
    result = tk.load(tmp_path / "local.kiln")(x)
    assert isinstance(result, tk.Output)
    assert result.negative is result["negative"] is result[1]
    assert_close(list(result), [x * 2, -x])


def test_inputs_and_constants_may_be_unused_or_returned(backend):
    constant = torch.randn(3)
    backend.check(
        lambda x, unused, n: (x, (y := x.exp()), y, constant, n),
        lambda: (torch.randn(3), torch.randn(2), torch.randint(99, (2,))),
    )


def test_a_model_with_no_inputs():
    assert tk.compile(lambda: torch.arange(3) * 2)().tolist() == [0, 2, 4]


def test_one_example_given_twice_is_two_inputs():
    x, y = torch.randn(2, 3)
    assert_close(tk.compile(torch.sub, (x, x))(x, y), x - y)


def test_integer_inputs_are_not_frozen():
    engine = tk.compile(lambda x, n: x * n, (torch.randn(3), torch.tensor(2)))
    x = torch.randn(3)
    assert_close(engine(x, torch.tensor(5)), x * 5)


def test_results_belong_to_the_caller(device):
    engine = tk.compile(lambda x: (x, x + 1), torch.randn(3, device=device))
    x = torch.randn(3, device=device)
    before = x.clone()
    same, first = engine(x)
    engine(x * 9)
    same.zero_()
    assert_close((x, first), (before, before + 1))


VIEWS = {
    "transposed": lambda x: x[:2, :, :, :4].transpose(2, 3),
    "offset": lambda x: x.flatten()[1:97].view(2, 3, 4, 4),
    "stepped": lambda x: x[::2, :, :, ::2],
    "expanded": lambda x: x[:1, :, :1, :4].expand(2, 3, 4, 4),
    "channels_last": lambda x: x[:2, :, :, :4].contiguous(memory_format=torch.channels_last),
    "negated": lambda x: torch.complex(x, x)[:2, :, :, :4].conj().imag,
    "requires_grad": lambda x: x[:2, :, :, :4].clone().requires_grad_(),
    "parameter": lambda x: nn.Parameter(x[:2, :, :, :4]),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_tensors_that_are_not_plain(device, view):
    model = nn.Conv2d(3, 5, 3)
    engine = tk.compile(model, view(torch.randn(4, 3, 4, 8)), target=device)
    for _ in range(2):  # A second call takes the fast path.
        x = view(torch.randn(4, 3, 4, 8, device=device))
        assert_close(engine(x), run_pytorch(model, x.cpu()))


def test_numpy_in_gives_numpy_out(device):
    engine = tk.compile(
        lambda x, s: x.exp() * s, (np.ones((3, 4), "f"), np.ones((), "f")), target=device
    )
    x = np.random.default_rng(0).normal(size=(3, 4)).astype("f")
    read_only = np.broadcast_to(x[0], (3, 4))
    for array in (x, np.asfortranarray(x), x[::-1], x.astype(">f"), read_only):
        result = engine(array, np.float32(2))
        assert type(result) is np.ndarray
        np.testing.assert_allclose(result, np.exp(array) * 2, rtol=1e-5)


def test_writes_reach_the_callers_tensor(device):
    def model(x, y):
        x[1:].add_(y).relu_()
        return x.sum()

    examples = torch.randn(3, 3, device=device), torch.randn(3, device=device)
    before = examples[0].clone()
    engine = tk.compile(model, examples)
    assert torch.equal(examples[0], before)
    assert len(engine.outputs) == 1

    x, y = torch.randn(3, 3, device=device).t(), torch.randn(3, device=device)
    expected = x.clone()
    assert_close((engine(x, y), x), (model(expected, y), expected))
    with pytest.raises(tk.InputError, match="must not share memory with input 'y'"):
        engine(x, x[2])
    with pytest.raises(tk.InputError, match="input 'x' is written"):
        engine(np.broadcast_to(np.float32(1), (3, 3)), np.ones(3, "f"))


def test_run_writes_into_the_callers_buffers(device):
    engine = tk.compile(lambda x: (x.t() + 1, x * 2), torch.randn(3, 3, device=device))
    x = torch.randn(3, 3, device=device)
    expected = {"output.0": x.t() + 1, "output.1": x * 2}
    buffer = torch.zeros(3, 6, device=device)
    results = engine.run({"x": x}, out={"output.1": buffer[:, ::2]})
    assert_close(results, expected)
    assert_close((buffer[:, ::2], buffer[:, 1::2]), (x * 2, x * 0))
    assert_close(engine.run({"x": x}, out={"output.0": x}), expected)


def test_many_threads_share_an_engine(device):
    model = nn.Sequential(nn.Conv2d(8, 16, 3), nn.ReLU(), nn.Conv2d(16, 8, 3), nn.MaxPool2d(2))
    engine = tk.compile(model, torch.randn(2, 8, 24, 24), target=device)
    inputs = torch.randn(64, 2, 8, 24, 24)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(engine, inputs.to(device)))
    assert_close(results, [run_pytorch(model, x) for x in inputs])


def test_benchmark_counts_the_calls_of_every_thread(device):
    x = torch.randn(8, device=device)
    result = tk.benchmark(tk.compile(torch.exp, x), (x,), concurrency=2, seconds=0)
    assert result.calls == 10
    assert 0 < result.median_ms <= result.p90_ms <= result.p99_ms
    with pytest.raises(tk.InputError, match="shape"):
        tk.benchmark(tk.compile(torch.exp, x), x[1:], concurrency=2)
