"""How requests are read and joined into batches. cluster_ray.py has what needs a running Ray."""

import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_models import assert_same, normal, oracle, parse

import tensorkiln as tk
from tensorkiln.ray import _messages
from tensorkiln.ray._arrays import as_type
from tensorkiln.ray._batcher import Batcher

# Padding would change the mean.
MODEL = parse(
    """g (int64[N, T] x) => (float[N, 3] y) {
        rows = Gather(table, x)
        y = ReduceMean<keepdims = 0>(rows, axis)
    }""",
    table=normal(10, 3),
    axis=np.int64([1]),
)


@pytest.fixture(scope="module", params=["1..4,1..5", "3,1..5"])
def batcher(request):
    return Batcher(tk.compile(MODEL, shapes={"x": request.param}, target="cpu"))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(0, 11)), max_size=9))
def test_a_call_gets_what_it_would_get_alone(batcher, requests):
    calls = [[(np.arange(n * t).reshape(n, t) % 3 + last - 2).clip(0)] for n, t, last in requests]
    reference = oracle(MODEL)
    for (x,), (result, together) in zip(calls, batcher.run(calls), strict=True):
        alike = [other for (other,) in calls if other.shape[1] == x.shape[1]]
        if x.max() >= 10:
            assert isinstance(result, tk.InputError)
            continue
        assert_same(result[0], reference({"x": x})[0])
        assert together == (len(alike) if all(each.max() < 10 for each in alike) else 1)


@pytest.mark.parametrize(
    ("nodes", "shape", "reason"),
    [
        ("y = Softmax<axis = 0>(x)", "N, 3", "depends on the other rows"),
        ("y = CumSum(x, zero)", "N, 3", "depends on the other rows"),
        ("y = Transpose(x)", "3, N", "has no row for each sample"),
        (
            "n = Shape<end = 1>(x) p = Slice(places, start, n) y = Add(x, p)",
            "N, 3",
            "depends on its place",
        ),
        ("n = Size(x) f = Cast<to = 1>(n) y = Div(x, f)", "N, 3", "depends on the number of rows"),
        (
            "n = Shape<end = 1>(x) late = Pad(x, pads) p = Slice(late, start, n) y = Add(x, p)",
            "N, 3",
            "depends on the other rows",
        ),
    ],
)
def test_rows_that_depend_on_each_other_are_never_joined(nodes, shape, reason):
    model = parse(
        f"g (float[N, 3] x) => (float[{shape}] y) {{ {nodes} }}",
        zero=np.int64(0),
        start=np.int64([0]),
        pads=np.int64([2, 0, 0, 0]),
        places=normal(8, 3),
    )
    batcher = Batcher(tk.compile(model, shapes={"x": "1..8,3"}, target="cpu"))
    assert reason in batcher.obstacle
    calls = [[normal(2, 3)], [normal(2, 3)]]
    for (x,), (result, _) in zip(calls, batcher.run(calls), strict=True):
        assert_same(result[0], oracle(model)({"x": x})[0])


@pytest.mark.parametrize(
    ("value", "dtype", "reason"),
    [
        ([[1], [2, 3]], "float32", "must be rectangular"),
        (["1"], "float32", "only numbers"),
        ([None], "float32", "only numbers"),
        ({"a": 1}, "float32", "only numbers"),
        ([10**30], "int64", "only numbers"),
        ([1.5], "int64", "cannot hold 1.5"),
        ([float("nan")], "int32", "cannot hold nan"),
        ([256], "uint8", "cannot hold 256"),
        ([2**63], "int64", "cannot hold"),
        ([2], "bool", "cannot hold 2"),
        ([1e5], "float16", "cannot hold 100000"),
    ],
)
def test_a_value_that_its_type_would_change_is_refused(value, dtype, reason):
    with pytest.raises(tk.InputError, match=reason):
        as_type(value, tk.TensorInfo("x", dtype, ()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_in_any_of_its_encodings(encoding):
    assert _messages.read_json(' {"名": [1, 2.5]}\r\n'.encode(encoding)) == {"名": [1, 2.5]}


def test_answers_are_strict_json_or_npz():
    arrays = {"file": np.float32([1, np.nan, np.inf, -np.inf]), "n": np.int64(3)[...]}
    assert json.loads(_messages.write_json(arrays)) == {
        "file": [1, "NaN", "Infinity", "-Infinity"],
        "n": 3,
    }
    np.testing.assert_equal(dict(np.load(io.BytesIO(_messages.write_npz(arrays)))), arrays)


def test_a_bad_body_gives_its_reason():
    for body in (b"", b"\xff\xfe\xfd", b"[" * 100_000, b'{"x": 1, "x": 2}'):
        with pytest.raises(tk.InputError, match="the body"):
            _messages.read_json(body)
    pickled, large = io.BytesIO(), io.BytesIO()
    np.savez(pickled, x=np.array([{}]))
    np.savez_compressed(large, x=np.zeros(10_000))
    for body, reason in [
        (pickled.getvalue(), "Object arrays"),
        (large.getvalue(), "unpacks to more than 1000 bytes"),
        (large.getvalue()[:-30], "damaged"),
    ]:
        with pytest.raises(tk.InputError, match=reason):
            _messages.read_npz(body, 1000)
